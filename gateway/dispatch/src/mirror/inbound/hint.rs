//! Tells a person, once in a thread, why words that look like a summons started nothing.

use hopgate_forge_mirror::{NearMiss, near_miss};
use hopgate_ledger::Tx;
use hopgate_tasks::{Result, lifecycle::GATEWAY, rights};

use super::requester::Requester;
use crate::mirror::summons::listed;

/// `text` has summoned nobody, given no command and answered no question.
pub(super) fn give(person: &Requester<'_>, tx: &mut Tx, text: &str) -> Result<()> {
    let mut agents = listed(person.config);
    agents.retain(|agent| rights::may_use_agent(person.caller, agent));
    let mut names = agents.clone();
    names.extend(person.roster.accounts().map(|(_, login)| login.clone()));
    let own = [GATEWAY, person.roster.system_login()];
    let problem = match near_miss(text, &names, &own, |name| person.roster.is_person(name)) {
        Some(NearMiss::Misspelled(agent)) => format!("No agent has that name. Did you mean `@{agent}`?"),
        Some(NearMiss::MidLine(agent)) => format!("`@{agent}` summons only at the start of a line."),
        Some(NearMiss::NoTask(agent)) => format!("`@{agent}` needs a space and a task after it."),
        Some(NearMiss::Gateway) => {
            let names = Vec::from_iter(agents.iter().take(20).map(|agent| format!("`@{agent}`")));
            format!("That name is the gateway's. Its agents are {}.", names.join(", "))
        }
        _ => return Ok(()),
    };
    if !tx.mark_processed(&format!("hint:{}", person.here.id), "")? {
        return Ok(());
    }
    person.tell(
        tx,
        &format!(
            "Nothing was started. {problem} To ask an agent, begin a new comment with its name and the task."
        ),
    )
}
