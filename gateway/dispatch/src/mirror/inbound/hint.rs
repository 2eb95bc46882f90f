//! Tells a person, once in a thread, why words that look like a summons started nothing.
//!
//! Invariant: a hint shows `@name` only where that is the agent's own account. Anywhere else it may be a stranger's.

use hopgate_forge_mirror::{NearMiss, near_miss, slash_form};
use hopgate_ledger::Tx;
use hopgate_tasks::{Result, lifecycle::GATEWAY, rights};

use super::requester::Requester;
use crate::mirror::summons::listed;

const MOST_LISTED: usize = 20;

/// `text` has summoned nobody, given no command and answered no question.
pub(super) fn give(person: &Requester<'_>, tx: &mut Tx, text: &str) -> Result<()> {
    let Some(problem) = problem(person, text) else { return Ok(()) };
    if !tx.mark_processed(&format!("hint:{}", person.here.id), "")? {
        return Ok(());
    }
    person.tell(
        tx,
        &format!(
            "Nothing was started. {problem} To ask an agent, begin a new comment with `/hopgate AGENT TEXT`."
        ),
    )
}

/// What the answer to a `line` that is no command says of agents.
pub(super) fn on_agents(person: &Requester<'_>, line: &str) -> String {
    let more = problem(person, line).unwrap_or_else(|| format!("The agents are {}.", all(person, line)));
    format!("\n\n`/hopgate AGENT TEXT` asks an agent. {more}")
}

fn problem(person: &Requester<'_>, text: &str) -> Option<String> {
    let mut names = usable(person);
    names.extend(person.roster.accounts().map(|(_, login)| login.clone()));
    let own = [GATEWAY, person.roster.system_login().trim_end_matches("[bot]").trim_end_matches("[bot]")];
    let form = |agent| form(person, text, agent);
    Some(match near_miss(text, &names, &own, |name| person.roster.is_person(name))? {
        NearMiss::Misspelled(agent) => format!("No agent has that name. Did you mean {}?", form(agent)),
        NearMiss::MidLine(agent) => format!("{} summons only at the start of a line.", form(agent)),
        NearMiss::NoTask(agent) => format!("{} needs a space and a task after it.", form(agent)),
        NearMiss::Gateway => format!("That name is the gateway's. Its agents are {}.", all(person, text)),
        _ => return None,
    })
}

fn usable(person: &Requester<'_>) -> Vec<String> {
    let mut agents = listed(person.config);
    agents.retain(|agent| rights::may_use_agent(person.caller, agent));
    agents
}

fn all(person: &Requester<'_>, text: &str) -> String {
    Vec::from_iter(usable(person).iter().take(MOST_LISTED).map(|agent| form(person, text, agent))).join(", ")
}

/// How to summon an agent, as near to the person's own `text` as is safe.
fn form(person: &Requester<'_>, text: &str, agent: &str) -> String {
    let is_account = person.roster.accounts().any(|(_, login)| login.eq_ignore_ascii_case(agent));
    if is_account && text.contains('@') { format!("`@{agent}`") } else { format!("`{}`", slash_form(agent)) }
}
