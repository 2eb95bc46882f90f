//! Lists the newest notes and facts for a client.

use hopgate_ledger::{Caller, Scope};
use hopgate_tasks::{
    Error, Result,
    rights::{is_admin, require},
};
use serde_json::Map;

use super::{
    access::Access,
    answer::{MemoryAnswer, MemoryEntry},
    call::Call,
    direct::{MemoryScope, permit, require_known},
    notes,
    service::Memory,
};

const USUAL_LIMIT: u32 = 50;
const HIGHEST_LIMIT: u32 = 1000;

/// At most `limit` notes and as many facts, newest first. A `topic` leaves the facts out.
pub(crate) async fn list(
    memory: &Memory,
    caller: &Caller,
    scope: &MemoryScope,
    topic: Option<&str>,
    limit: Option<u32>,
) -> Result<MemoryAnswer> {
    require(caller, Scope::Read)?;
    let limit = limit.unwrap_or(USUAL_LIMIT);
    if !(1..=HIGHEST_LIMIT).contains(&limit) {
        return Err(Error::Invalid(format!(
            "the limit must be from 1 to {HIGHEST_LIMIT}; `hopgate memory export` writes all"
        )));
    }
    let (own, repo) = scope.checked(caller)?;
    let access = Access::of_client(memory, caller, own).following_clone(caller, repo.as_ref()).await;
    permit(&access.config.rules.policy, caller, repo.as_ref(), Call::Search, &Map::new())?;
    require_known(memory, repo.as_ref(), false).await?;
    let scopes = match is_admin(caller) && scope.is_default() {
        true => vec![None],
        false => access.read_scopes().into_iter().map(Some).collect(),
    };
    let topic = notes::topic(&access, topic)?;
    let read = memory.store.read(move |tx| {
        let (mut notes, mut facts) = (Vec::new(), Vec::new());
        for scope in scopes.iter().map(Option::as_deref) {
            notes.extend(tx.latest_notes(scope, topic.as_deref(), limit + 1)?);
            if topic.is_none() {
                facts.extend(tx.latest_facts(scope, limit + 1)?);
            }
        }
        Ok((notes, facts))
    });
    let ((mut notes, mut facts), limit) = (read.await?, limit as usize);
    notes.sort_by_key(|note| std::cmp::Reverse(note.id));
    facts.sort_by_key(|fact| std::cmp::Reverse(fact.id));
    let has_more = notes.len().max(facts.len()) > limit;
    let notes = notes.into_iter().take(limit).map(|mut note| {
        // A secret may have been configured since the note was written.
        note.text = access.masker().mask(&note.text);
        MemoryEntry::from(note)
    });
    let entries = notes.chain(facts.into_iter().take(limit).map(Into::into)).collect();
    let answer = MemoryAnswer::listing(entries, "Nothing is stored.");
    Ok(if has_more {
        answer.with_notice("There are older ones; see more with --limit.".into())
    } else {
        answer
    })
}
