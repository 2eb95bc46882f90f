//! What a caller may do and see.

pub use crate::patterns::{matches, matches_repo};
use hopgate_ledger::{Caller, Repository, Scope, Task, Thread, Tx};

use crate::{
    error::{Error, Result},
    rows::not_found,
    rules::AgentRules,
    settings::Skill,
    text,
};

/// Whether a caller may send tasks to an agent.
pub fn may_use_agent(caller: &Caller, agent: &str) -> bool {
    allows(caller.agents.as_deref(), agent)
}

/// Whether a caller may ask for a skill.
pub fn may_use_skill(caller: &Caller, skill: &str) -> bool {
    allows(caller.skills.as_deref(), skill)
}

fn allows(patterns: Option<&[String]>, name: &str) -> bool {
    patterns.is_none_or(|patterns| patterns.iter().any(|pattern| matches(pattern, name)))
}

fn lists_repo(caller: &Caller, repo: &str) -> bool {
    caller.repos.iter().any(|pattern| matches_repo(pattern, repo))
}

/// Whether a caller has the scope `agent:admin`.
pub fn is_admin(caller: &Caller) -> bool {
    caller.scopes.contains(&Scope::Admin)
}

/// Refuses a caller that lacks this scope.
pub fn require(caller: &Caller, scope: Scope) -> Result<()> {
    if caller.scopes.contains(&scope) { Ok(()) } else { Err(Error::MissingScope(scope)) }
}

/// The skill that the task runs with. A caller that is limited to skills cannot go without one.
pub fn skill_for<'a>(
    caller: &Caller,
    agent: &'a AgentRules,
    asked: Option<&str>,
) -> Result<Option<&'a Skill>> {
    let (client, name) = (&caller.client, &agent.name);
    if !may_use_agent(caller, name) {
        return Err(Error::Forbidden(format!(
            "the client `{client}` may not use the agent `{name}`; add it to the client's `agents`"
        )));
    }
    let mut allowed = agent.skills.iter().filter(|skill| may_use_skill(caller, &skill.name));
    let Some(asked) = asked else {
        return match (&caller.skills, allowed.next(), allowed.next()) {
            (None, ..) => Ok(None),
            (_, Some(only), None) => Ok(Some(only)),
            _ => Err(Error::Forbidden(format!(
                "the client `{client}` may use only its `skills`; name one that `{name}` has as `metadata.hopgate.skill`"
            ))),
        };
    };
    let asked = text::line(asked, 80);
    match agent.skill(&asked) {
        Some(skill) if may_use_skill(caller, &skill.name) => Ok(Some(skill)),
        Some(_) => Err(Error::Forbidden(format!(
            "the client `{client}` may not use the skill `{asked}`; add it to the client's `skills`"
        ))),
        None => {
            Err(Error::Invalid(format!("`{name}` has no skill named `{asked}`; its card lists its skills")))
        }
    }
}

/// Refuses a caller that may not work on this repository.
pub fn require_repo(caller: &Caller, repository: &Repository) -> Result<()> {
    match repository {
        Repository::Local(_) if is_admin(caller) => Ok(()),
        Repository::Local(_) => Err(Error::Forbidden(
            "only a client with the scope `agent:admin` may name a local repository".into(),
        )),
        Repository::Forge(repo) if lists_repo(caller, &repo.to_string()) => Ok(()),
        Repository::Forge(repo) => Err(Error::Forbidden(format!(
            "the client `{}` may not use the repository `{repo}`; add it to the client's `repos`",
            caller.client
        ))),
    }
}

/// Refuses a caller that may not work on this thread's repository.
pub fn require_thread(caller: &Caller, thread: &Thread) -> Result<()> {
    thread.repository().map_or(Ok(()), |repository| require_repo(caller, &repository))
}

/// Whether a caller may read a thread's tasks.
pub fn sees(tx: &Tx, caller: &Caller, thread: &str) -> Result<bool> {
    Ok(is_admin(caller) || tx.is_member(thread, &caller.id)?)
}

/// Another client's task looks exactly like one that does not exist.
pub fn visible_task(tx: &Tx, caller: &Caller, id: &str) -> Result<Task> {
    match tx.task(id)? {
        Some(task) if opened_thread(caller, &task) || sees(tx, caller, &task.thread)? => Ok(task),
        _ => Err(not_found("task", id)),
    }
}

/// Whether the caller began the thread with this task, and so is a member. Knowing that saves a read.
fn opened_thread(caller: &Caller, task: &Task) -> bool {
    task.audit_seq == 1 && task.door == hopgate_ledger::Door::A2a && task.author == caller.id
}
