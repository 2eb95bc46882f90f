//! The review loop, one scripted conversation at a time.
#![cfg(test)]

use hopgate_workflows::{
    Answer, Ask, Change, Checks, Command, Effect, Event, Evidence, LoopSettings, Pull, Role, Standing, State,
    branch_name, rehearse,
};
use serde_json::{Value, json};

use crate::step;

pub(crate) const CLOSEOUT: &str = "## Closeout\nVerified: tests\nAttempted-blocked (cause): none\nDeferred (tracked in): none\nNot claimed: speed";
pub(crate) const APPROVE: &str = "## Briefing\nMind the lock.\n\nMERGE_DECISION: APPROVE";
pub(crate) const REJECT: &str = "It leaks.\n\nMERGE_DECISION: REQUEST_CHANGES";
const PLAN: &str = "# Plan\n## Steps\n- DECISION: keep v1\n## Risks";

pub(crate) fn settings(json: Value) -> LoopSettings {
    serde_json::from_value(json).unwrap()
}

/// A loop, with its last command and all that it has logged.
struct Talk {
    state: State,
    wants: Command,
    log: String,
}

impl Talk {
    fn start(options: Value) -> Self {
        let state = State::review_loop(settings(options), "Add a cache").unwrap();
        let mut talk = Self { state, wants: Command::Log(String::new()), log: String::new() };
        talk.tell(Event::Start).prepared("c0");
        talk
    }

    /// One whose plan is settled.
    fn planned(mut options: Value) -> Self {
        (options["plan"], options["skip_plan_review"]) = (json!(PLAN), json!(true));
        Self::start(options)
    }

    fn tell(&mut self, event: Event) -> &mut Self {
        for command in step(&mut self.state, event) {
            match command {
                Command::Log(line) => self.log += &format!("{line}\n"),
                Command::Save { .. } => {}
                command @ (Command::Ask(_)
                | Command::Do(_)
                | Command::Question(_)
                | Command::Finish { .. }
                | _) => self.wants = command,
            }
        }
        self
    }

    fn prepared(&mut self, head: &str) -> &mut Self {
        assert_eq!(self.wants, Command::Do(Effect::Prepare));
        self.tell(Event::Prepared { branch: "work".into(), base: "main".into(), head: head.into() })
    }

    fn resume(&mut self, overrides: Value, note: &str, head: &str) -> &mut Self {
        self.tell(Event::Resume { overrides: Box::new(settings(overrides)), note: note.into() })
            .prepared(head)
    }

    #[track_caller]
    fn ask(&self, name: &str) -> Ask {
        if let Command::Ask(ask) = &self.wants
            && ask.name == name
        {
            return ask.clone();
        }
        panic!("expected the step {name}, not {:?}", self.wants)
    }

    #[track_caller]
    fn says(&mut self, name: &str, text: &str) -> &mut Self {
        let ask = self.ask(name);
        assert_eq!(ask.read_only, name != "implement" && !name.starts_with("fix"));
        self.tell(Event::Answered(ask.id, Answer::said(ask.agent, text)))
    }

    fn at(&mut self, head: &str) -> &mut Self {
        self.tell(Event::Inspected(Change::new(head.into(), "c0".into(), "+cache".into())))
    }

    fn opened(&mut self) -> &mut Self {
        self.tell(Event::Published(Some(Pull::new(7, "pulls/7".into()))))
    }

    #[track_caller]
    fn shows(&mut self, text: &str) -> &mut Self {
        assert!(format!("{:?}", self.wants).contains(text), "no {text:?} in {:?}", self.wants);
        self
    }
}

#[test]
fn a_rejected_round_is_fixed_and_only_then_published_and_merged() {
    let mut talk = Talk::start(json!({ "merge": true, "models": { "Codex": "m1" } }));
    assert_eq!(talk.ask("plan").agent, "claude");
    talk.says("plan", PLAN)
        .says("improve-plan-1", "It is fine.")
        .says("plan-review-1", "PLAN_STATUS: approved");
    assert_eq!(
        (talk.ask("implement").agent, talk.ask("implement").model),
        ("codex".into(), Some("m1".into()))
    );
    talk.shows("runnable").says("implement", &format!("COMMIT_SUBJECT: Cache reads\n{CLOSEOUT}")).at("c1");
    talk.shows("Overclaiming is a fault").says("review-1", REJECT).shows("It leaks.");
    talk.shows("may be broken:\\n```\\nDECISION: keep v1")
        .says("fix-2", "Fixed.")
        .at("c2")
        .says("review-2", APPROVE);
    talk.shows("Publish { head: \"c2\", title: \"Cache reads\"").shows("> Mind the lock.");
    talk.shows("## Constraints acknowledged\\n\\n- DECISION: keep v1")
        .shows("## Closeout\\n\\nVerified: tests");
    talk.opened()
        .shows("Merge { pull: 7, head: \"c2\"")
        .tell(Event::Merged("alice".into()))
        .shows("failure: None");
}

#[test]
fn an_update_cannot_drop_a_heading_or_lift_a_constraint() {
    let mut talk = Talk::start(json!({ "plan": PLAN }));
    talk.says("improve-plan-1", "# Plan\n## Steps")
        .shows("drops the heading “Risks”")
        .shows("DECISION: keep v1");
    talk.says("plan-review-1", "Too thin.").says("improve-plan-2", "# Plan\n## Steps\nMore.\n## Risks");
    talk.says("plan-review-2", "PLAN_STATUS: approved").shows("More.").shows("DECISION: keep v1");
}

#[test]
fn a_round_that_changes_nothing_asks_a_person() {
    let mut talk = Talk::planned(json!({}));
    talk.says("implement", CLOSEOUT).at("c1").says("review-1", "Looks good to me, I approve.");
    talk.says("fix-2", &CLOSEOUT.replace("tests", "the tests"))
        .at("c1")
        .shows("Question(\"Round 2 changed nothing");
    talk.resume(json!({}), "Use an LRU.", "c1")
        .shows("Use an LRU.")
        .says("fix-2", "")
        .at("c1")
        .ask("review-2");

    let mut talk = Talk::start(json!({ "plan": PLAN }));
    talk.says("improve-plan-1", PLAN)
        .says("plan-review-1", "No.")
        .says("improve-plan-2", PLAN)
        .shows("Question");
}

#[test]
fn a_failed_check_or_a_missing_closeout_blocks_an_approval() {
    let mut talk = Talk::planned(json!({ "check": "make test" }));
    let checked = |passed| Event::Checked(Evidence::new(passed, "3 failures".into()));
    talk.says("implement", "Done.")
        .at("c1")
        .tell(checked(false))
        .shows("3 failures")
        .says("review-1", APPROVE);
    talk.shows("The check failed").says("fix-2", "").at("c2").tell(checked(true)).says("review-2", APPROVE);
    talk.shows("no complete `## Closeout`").says("fix-3", CLOSEOUT).at("c2").tell(checked(true));
    talk.says("review-3", APPROVE).shows("Publish");
}

#[test]
fn a_corrected_check_runs_at_once_on_the_same_commit() {
    let checked = |passed| Event::Checked(Evidence::new(passed, String::new()));
    let failed = |max_rounds: u32| {
        let mut talk = Talk::planned(json!({ "check": "mkae test", "max_rounds": max_rounds }));
        talk.says("implement", CLOSEOUT).at("c1").tell(checked(false)).says("review-1", APPROVE);
        talk
    };
    let (mut out_of_rounds, mut stalled) = (failed(1), failed(5));
    out_of_rounds
        .resume(json!({ "check": "mkae test" }), "", "c1")
        .shows("not approved after 1 round(s)")
        .shows("corrected `--check`");
    stalled.says("fix-2", "The check has a typo.").at("c1").shows("Question");
    for mut talk in [out_of_rounds, stalled] {
        talk.resume(json!({ "check": "make test" }), "", "c1").shows("Do(Inspect)").at("c1");
        talk.shows("command: \"make test\"").tell(checked(true)).says("review-2", APPROVE).shows("Publish");
    }
    failed(1).resume(json!({ "check": "make test" }), "Rename it too.", "c1").ask("fix-2");
}

#[test]
fn a_merge_that_could_only_be_refused_stops_the_loop_before_any_turn() {
    let mut talk = Talk::start(json!({ "merge": true, "implementer": "Claude" }));
    talk.shows("The merge cannot be made").resume(json!({ "merge": false }), "", "c0").ask("plan");

    let mut talk = Talk::planned(json!({ "max_rounds": 1 }));
    talk.says("implement", CLOSEOUT).at("c1").says("review-1", REJECT);
    let swapped = json!({ "merge": true, "max_rounds": 1, "implementer": "claude", "reviewer": "codex" });
    talk.resume(swapped, "", "c1").shows("The merge cannot be made");
}

#[test]
fn a_resume_adds_a_batch_of_rounds_and_prints_its_overrides() {
    let mut talk = Talk::planned(json!({ "max_rounds": 1, "models": { "claude": "m1" } }));
    talk.says("implement", CLOSEOUT).at("c1").says("review-1", REJECT).shows("not approved after 1 round(s)");
    talk.resume(json!({}), "", "c1").shows("not approved after 1 round(s)");
    talk.resume(json!({ "max_rounds": 1, "reviewer": "gemini" }), "", "c1").says("fix-2", "").at("c2");
    assert_eq!((talk.ask("review-2").agent, talk.ask("review-2").model), ("gemini".into(), None));
    talk.says("review-2", REJECT).shows("not approved after 2 round(s)");
    assert!(
        talk.log.contains("`max_rounds` adds 1 round(s)")
            && talk.log.contains("`reviewer` is now \"gemini\"")
    );
}

#[test]
fn a_branch_that_moved_after_its_approval_is_reviewed_anew() {
    let mut talk = Talk::planned(json!({ "max_rounds": 1 }));
    talk.says("implement", CLOSEOUT).at("c1").says("review-1", APPROVE).opened().shows("failure: None");
    talk.resume(json!({ "merge": true }), "", "c1").shows("Merge").tell(Event::Failed("moved".into()));
    talk.resume(json!({}), "", "c2")
        .at("c2")
        .says("review-2", APPROVE)
        .opened()
        .shows("Merge { pull: 7, head: \"c2\"");
}

#[test]
fn an_agent_cannot_merge_its_own_work_even_as_a_fallback() {
    let mut talk = Talk::planned(json!({ "merge": true }));
    let id = talk.ask("implement").id;
    talk.tell(Event::Answered(id, Answer::said("Claude", CLOSEOUT))).at("c1").says("review-1", APPROVE);
    talk.opened().shows("the same agent");
}

#[test]
fn an_approval_by_a_reviewer_that_was_refused_tools_is_flagged() {
    let mut talk = Talk::planned(json!({}));
    let id = talk.says("implement", CLOSEOUT).at("c1").ask("review-1").id;
    let answer = Answer::Said { by: "claude".into(), text: APPROVE.into(), refusals: 3 };
    talk.tell(Event::Answered(id, answer)).shows("flagged: the reviewer was refused 3 time(s)");
}

#[test]
fn only_passing_checks_on_the_reviewed_head_allow_a_merge() {
    let refusal = |head: &str, checks| Standing::new(head.into(), checks, false).refusal("c1");
    assert_eq!(refusal("c1", Checks::Passing), None);
    assert!(refusal("c2", Checks::Passing).unwrap().contains("has moved"));
    assert!(refusal("c1", Checks::Absent).unwrap().contains("no checks"));
    assert!(refusal("c1", Checks::Pending(vec!["ci".into()])).unwrap().contains("pending (ci)"));
    assert!(refusal("c1", Checks::Failing(vec!["ci".into()])).unwrap().contains("failing (ci)"));
}

#[test]
fn settings_that_cannot_work_are_refused() {
    for wrong in [
        json!({ "max_rounds": 0 }),
        json!({ "branch": "--force" }),
        json!({ "base": "a..b" }),
        json!({ "branch": "a:b" }),
        json!({ "plan": " \n" }),
        json!({ "check": "" }),
        json!({ "models": { "cluade": "m" } }),
    ] {
        assert!(settings(wrong.clone()).validate().is_err(), "{wrong}");
    }
    let saved = settings(json!({ "models": { "reviewer": "old", "claude": "old" } }));
    assert_eq!(
        saved.overlaid(settings(json!({ "models": { "Claude": "new" } }))).model(Role::Reviewer),
        Some("new")
    );
    assert_eq!(branch_name("修复", "20260131"), "hopgate/change-20260131");
}

#[test]
fn a_rehearsal_shows_every_step() {
    let steps = rehearse(settings(json!({})), "Add a cache", "work").unwrap();
    let names: Vec<_> = steps
        .iter()
        .filter_map(|it| if let Command::Ask(ask) = it { Some(&*ask.name) } else { None })
        .collect();
    assert_eq!(
        names,
        ["plan", "improve-plan-1", "plan-review-1", "implement", "review-1", "fix-2", "review-2"]
    );
}

#[test]
fn a_note_after_the_approval_goes_to_the_implementer_before_anything_is_merged() {
    let mut talk = Talk::planned(json!({ "merge": true, "max_rounds": 1 }));
    talk.says("implement", CLOSEOUT)
        .at("c1")
        .says("review-1", APPROVE)
        .opened()
        .tell(Event::Failed("no checks".into()));
    talk.resume(json!({}), "Rename it first.", "c1").shows("Rename it first.").ask("fix-2");
}
