//! `/hopgate apply`: settles which suggested changes a person means, and asks for the task that commits them.

use hopgate_ledger::Tx;
use hopgate_tasks::{Error, Result, rows::load_thread};

use super::{requester::Requester, update::ask_last_editor};
use crate::findings::{ReviewLog, reviewed_thread};

/// No `numbers` means all. A suggestion that was made after the person spoke is never among them.
pub(super) fn request_apply(person: &Requester<'_>, tx: &mut Tx, numbers: &[u32]) -> Result<()> {
    let mut origin = person.origin(tx)?;
    let pull = reviewed_thread(tx, &load_thread(tx, person.thread)?)?;
    let Some(pull) = pull.filter(|pull| !person.here.is_pull || *pull == person.here.id) else {
        return Err(Error::WrongState("there is no open pull request here to apply suggestions to".into()));
    };
    let log = ReviewLog::load(tx, &pull)?;
    let offered =
        log.open().filter(|it| it.suggestion.is_some() && person.said_at.is_none_or(|time| it.at <= time));
    let mut offered = Vec::from_iter(offered.map(|finding| finding.number));
    let listed = |numbers: &[u32]| Vec::from_iter(numbers.iter().map(u32::to_string)).join(", ");
    if offered.is_empty() {
        return Err(Error::WrongState(
            "no open finding has a suggested change; ask an agent for a review".into(),
        ));
    }
    if let Some(unknown) = numbers.iter().find(|number| !offered.contains(number)) {
        let message =
            format!("finding {unknown} has no open suggestion; these have one: {}", listed(&offered));
        return Err(Error::Invalid(message));
    }
    offered.retain(|number| numbers.is_empty() || numbers.contains(number));
    let request = format!("Commit the suggested changes of these findings: {}.", listed(&offered));
    (origin.step.apply, origin.step.reviewed) = (offered, Some(pull));
    ask_last_editor(person, tx, &request, origin)
}
