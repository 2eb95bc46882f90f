//! Evaluates the Rego policy. An error or no decision is a denial.

use std::{
    num::NonZeroU32,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use hopgate_ledger::{Caller, Repository, Task, Thread, Tx};
use regorus::{Engine, utils::limits::ExecutionTimerConfig};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    error::{Result, StartError},
    text,
};

const BUILT_IN: &str = include_str!("../../../examples/policy.rego");
/// The task that proposes an action waits for its decision.
const LONGEST_EVALUATION: Duration = Duration::from_secs(1);
const LACKS_CHECK: &str =
    "The check has not passed on this head, and the policy has no rule on `input.detail.check`.";

/// A loaded Rego module.
#[derive(Clone)]
pub struct Policy {
    /// Each decision is made by a copy, so that none waits for another.
    engine: Arc<Mutex<Engine>>,
    /// Tells its decisions from those of the policy that a reload brings.
    number: u64,
    is_built_in: bool,
    /// Whether its code names `detail.check`. One that does not has said nothing of a failed check.
    reads_check: bool,
}

/// What the policy says of an action.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Decision {
    /// It may go ahead.
    Allow,
    /// A person must approve it.
    Ask,
    /// It is refused.
    Deny,
}

/// Something that a task is about to do.
#[derive(Debug, Clone)]
pub struct Proposal {
    /// The kind of action, such as `tool` or `push`.
    pub action: &'static str,
    /// The particulars. An approval holds for exactly these.
    pub detail: Value,
    /// What would happen, for the person who is asked.
    pub summary: String,
    /// Why a person is asked even where the policy allows it.
    pub must_ask: Option<&'static str>,
}

impl Proposal {
    pub(crate) const TASK: &str = "task";

    /// A proposal that the policy alone decides.
    pub fn new(action: &'static str, detail: Value, summary: String) -> Self {
        Self { action, detail, summary, must_ask: None }
    }

    pub(crate) fn task(tx: &Tx, task: &Task) -> Result<Self> {
        let request = tx.requests(&task.id)?.into_iter().next().unwrap_or_default().text;
        let (terms, door) = (&task.terms, task.door.to_string());
        let summary = format!(
            "Run `{}` for {} with this request:\n{}",
            task.worker,
            task.author,
            text::cut(&request, 4000)
        );
        let author = author_id(&task.author, &terms.caller);
        let mut detail = json!({
            "text": request, "author": author, "door": door, "model": terms.model, "effort": terms.effort,
            "skill": terms.skill,
        });
        // Left out and not null, which Rego takes for true.

        if let (Some(fields), Some(trigger)) = (detail.as_object_mut(), &terms.trigger) {
            fields.insert("trigger".into(), trigger.as_str().into());
        }
        Ok(Self::new(Self::TASK, detail, summary))
    }

    /// What the policy is shown when this task proposes it.
    pub fn input<'a>(&'a self, task: &'a Task, thread: &Thread) -> Input<'a> {
        Input {
            action: self.action,
            agent: Some(&task.worker),
            client: &task.terms.caller.client,
            repo: thread.repository(),
            issue: thread.item().map(|item| item.number),
            hop: task.hop,
            untrusted: task.terms.untrusted || thread.untrusted,
            detail: &self.detail,
        }
    }
}

/// What a policy reads as `input`.
#[derive(Debug, Clone, Serialize)]
pub struct Input<'a> {
    /// The kind of action, such as `task`, `tool` or `push`.
    pub action: &'a str,
    /// The agent that would act. `None` is a client that acts by itself.
    pub agent: Option<&'a str>,
    /// The client whose rights apply.
    pub client: &'a str,
    /// The thread's repository.
    pub repo: Option<Repository>,
    /// The number of the thread's issue.
    pub issue: Option<u64>,
    /// Which hop the task is.
    pub hop: u32,
    /// Whether a stranger's words have reached the task.
    pub untrusted: bool,
    /// The particulars, whose shape depends on the action.
    pub detail: &'a Value,
}

impl Policy {
    /// Loads a module. `name` is what errors call it, such as its path.
    pub fn new(name: &str, rego: &str) -> Result<Self, StartError> {
        let wrong = |cause: String| {
            StartError::Settings(format!("the policy {name} cannot be used: {}", cause.trim()))
        };
        let mut engine = Engine::new();
        let check_interval = NonZeroU32::new(256).unwrap_or(NonZeroU32::MIN);
        engine.set_execution_timer_config(ExecutionTimerConfig { limit: LONGEST_EVALUATION, check_interval });
        let rego = rego.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let reads_check =
            rego.lines().filter_map(|line| line.split('#').next()).any(|code| code.contains("detail.check"));
        let package = engine.add_policy(name.into(), rego).map_err(|error| wrong(error.to_string()))?;
        if package != "data.hopgate" {
            return Err(wrong("it must begin with `package hopgate`".into()));
        }
        engine.compile_with_entrypoint(&"data.hopgate.decision".into()).map_err(|error| {
            wrong(format!("{error}\nIt must define `decision` as \"allow\", \"deny\" or \"ask\"."))
        })?;
        static LOADED: AtomicU64 = AtomicU64::new(0);
        let number = LOADED.fetch_add(1, Ordering::Relaxed);
        Ok(Self { engine: Arc::new(Mutex::new(engine)), number, is_built_in: false, reads_check })
    }

    /// The policy in `examples/policy.rego`.
    pub fn built_in() -> Result<Self, StartError> {
        Ok(Self { is_built_in: true, ..Self::new("built into hopgate", BUILT_IN)? })
    }

    /// `"allow"`, `"deny"` or `"ask"` for an `input`, and the reason for any but the first.
    pub fn evaluate(&self, input: &Value) -> (String, String) {
        let (decision, reason) = self.decide(input);
        (decision.to_string(), reason)
    }

    /// Whether this is [`Policy::built_in`].
    pub fn is_built_in(&self) -> bool {
        self.is_built_in
    }

    /// Like [`Policy::decide`], for a write. Rego runs outside it, and the write is then run again.
    pub(crate) fn decide_in(&self, tx: &Tx, input: &Input) -> (Decision, String) {
        let (policy, input) = (self.clone(), json!(input));
        let name = format!("policy {} {input}", self.number);
        // The guess is never committed. This one goes furthest, and so finds the write's other questions too.
        tx.outside(name, move || policy.decide(&input)).unwrap_or((Decision::Allow, String::new()))
    }

    /// The decision for an [`Input`], and the reason for any but [`Decision::Allow`].
    pub fn decide(&self, input: &impl Serialize) -> (Decision, String) {
        if !self.reads_check && merges_failed_check(input) {
            return (Decision::Deny, LACKS_CHECK.into());
        }
        let mut engine = self.engine.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let evaluated = serde_json::to_string(input)
            .map_err(Into::into)
            .and_then(|input| engine.set_input_json(&input))
            .and_then(|()| engine.eval_rule("data.hopgate.decision".into()));
        let word = |value: regorus::Value| value.as_string().ok().map(|word| word.to_string());
        match evaluated.map(|value| word(value)?.parse().ok()) {
            Ok(Some(Decision::Allow)) => (Decision::Allow, String::new()),
            Ok(Some(decision)) => {
                let reason = engine.eval_rule("data.hopgate.reason".into()).ok().and_then(word);
                (
                    decision,
                    reason.map_or_else(
                        || "The policy gives no reason.".into(),
                        |reason| text::line(&reason, 1000),
                    ),
                )
            }
            Ok(None) => (Decision::Deny, "The policy made no decision, which is a denial.".into()),
            Err(error) => {
                tracing::error!(%error, "the policy failed");
                (
                    Decision::Deny,
                    "The policy failed, which is a denial; the gateway's log has the error.".into(),
                )
            }
        }
    }
}

fn merges_failed_check(input: &impl Serialize) -> bool {
    let input = serde_json::to_value(input).unwrap_or_default();
    input.get("action").is_some_and(|action| action == "merge")
        && input.pointer("/detail/check/head").is_some_and(|head| head != "passed")
}

/// An author as a policy sees it: without the name, which a person may be able to change.
pub(crate) fn author_id<'a>(author: &'a str, caller: &'a Caller) -> &'a str {
    if caller.name.is_some() && author == caller.actor() { &caller.id } else { author }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decision(rules: &str) -> Decision {
        Policy::new("test", &format!("\u{feff}package hopgate\r\n{rules}"))
            .unwrap()
            .decide(&json!({ "hop": 1 }))
            .0
    }

    #[test]
    fn anything_but_a_clear_decision_is_a_denial() {
        assert_eq!(decision(r#"decision := "allow" if input.hop == 1"#), Decision::Allow);
        assert_eq!(decision(r#"decision := "allow" if input.hop == 2"#), Decision::Deny);
        assert_eq!(decision("decision := true"), Decision::Deny);
        assert_eq!(decision(r#"decision := "yes""#), Decision::Deny);
        assert_eq!(
            decision("decision := \"allow\" if input.hop\ndecision := \"ask\" if input.hop"),
            Decision::Deny
        );
    }

    /// Admission relies on this, and does not ask.
    #[test]
    fn the_built_in_policy_allows_every_task() {
        assert!(!BUILT_IN.contains("\"task\""));
        for untrusted in [false, true] {
            let input =
                json!({ "action": Proposal::TASK, "untrusted": untrusted, "detail": { "text": "merge" } });
            assert_eq!(Policy::built_in().unwrap().decide(&input).0, Decision::Allow);
        }
    }

    #[test]
    fn a_module_that_could_never_decide_is_refused_at_start() {
        for rego in
            ["package other\ndecision := \"allow\"", "package hopgate\nallow := true", "package hopgate\n{"]
        {
            assert!(Policy::new("test", rego).is_err(), "{rego}");
        }
    }
}
