//! Memory as a client uses it itself, with no task in between.

use hopgate_forge_mirror::ForgeError;
use hopgate_ledger::{Caller, CallerKind, Repository, Scope, Tx};
use hopgate_tasks::{
    Error, Policy, Result,
    policy::Decision,
    request::repo_name,
    rights::{is_admin, require, require_repo},
    rows::not_found,
};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{
    access::{Access, client_scope, repo_scope},
    answer::{MemoryAnswer, MemoryEntry},
    call::Call,
    input::Id,
    service::Memory,
};
use crate::forge::Fault;

const ENTRIES_PER_PAGE: u32 = 500;

/// Whose memory a client means. The default is its own.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct MemoryScope {
    /// A repository that the client may name.
    pub repo: Option<String>,
    /// Another client, which only an admin may name.
    pub client: Option<String>,
}

impl MemoryScope {
    /// The scope's name, and its repository.
    pub(super) fn checked(&self, caller: &Caller) -> Result<(String, Option<Repository>)> {
        match (&self.repo, self.client.as_deref().map(str::trim)) {
            (Some(_), Some(_)) => Err(Error::Invalid("name a repository or a client, not both".into())),
            (Some(repo), None) => {
                let repo = repo_name(repo)?;
                require_repo(caller, &repo)?;
                Ok((repo_scope(&repo), Some(repo)))
            }
            (None, Some(client)) if client != caller.id => {
                require(caller, Scope::Admin)?;
                if client.is_empty() || client.len() > 1000 || client.contains(char::is_control) {
                    return Err(Error::Invalid(
                        "`client` is not a client's id; the export shows those in use".into(),
                    ));
                }
                Ok((client_scope(client), None))
            }
            (None, _) => Ok((client_scope(&caller.id), None)),
        }
    }

    /// Whether it names none. To an admin who reads, that means every scope.
    pub(super) fn is_default(&self) -> bool {
        self.repo.is_none() && self.client.is_none()
    }
}

/// Refuses a repository that the forge does not know, as no agent would ever read its notes.
///
/// What a deleted one has left can still be read and forgotten. While the forge is away, the name is trusted.
pub(super) async fn require_known(memory: &Memory, repo: Option<&Repository>, adds: bool) -> Result<()> {
    let config = memory.store.config();
    let Some(repo @ Repository::Forge(name)) = repo else { return Ok(()) };
    if config.forges.is_empty() && name.forge().is_default() && !name.is_nested() {
        return Ok(());
    }
    let scope = repo_scope(repo);
    let is_used = move |tx: &Tx| Ok(tx.count_notes(&scope)? > 0 || tx.count_facts(&scope)? > 0);
    if !adds && memory.store.read(is_used).await? {
        return Ok(());
    }
    match config.forges.of_repo(name)?.repo(name).await {
        Err(Fault::Forge(ForgeError::NotFound)) => Err(Error::Invalid(format!(
            "the forge has no repository `{name}`; check the name, and that the system account may see it"
        ))),
        _ => Ok(()),
    }
}

/// Runs one of the agents' tools in the caller's own name, if its scopes and policy allow that.
pub(crate) async fn call_as_client(
    memory: &Memory,
    caller: &Caller,
    scope: &MemoryScope,
    tool: &str,
    arguments: &Map<String, Value>,
) -> Result<MemoryAnswer> {
    let call: Call = tool.parse().map_err(|_| not_found("the tool", tool))?;
    require(caller, if call.writes() { Scope::Write } else { Scope::Read })?;
    let (own, repo) = scope.checked(caller)?;
    let access = Access::of_client(memory, caller, own).following_clone(caller, repo.as_ref()).await;
    // That there is no fleet's scope is the more useful refusal.
    access.written_scope(Some(is_for_fleet(arguments)))?;
    permit(&access.config.rules.policy, caller, repo.as_ref(), call, arguments)?;
    require_known(memory, repo.as_ref(), matches!(call, Call::Add | Call::AddFact)).await?;
    call.run(&access, arguments).await
}

/// The page of notes, or else of facts, that follows the entry `after`.
pub(crate) async fn export(
    memory: &Memory,
    caller: &Caller,
    scope: &MemoryScope,
    after: Option<&str>,
) -> Result<Vec<MemoryEntry>> {
    require(caller, Scope::Read)?;
    let (own, repo) = scope.checked(caller)?;
    permit(&memory.store.config().rules.policy, caller, repo.as_ref(), Call::Search, &Map::new())?;
    require_known(memory, repo.as_ref(), false).await?;
    let everything = is_admin(caller) && scope.is_default();
    let own =
        Access::of_client(memory, caller, own).following_clone(caller, repo.as_ref()).await.own_scopes();
    let scopes = if everything { vec![None] } else { own.into_iter().map(Some).collect() };
    let after = after.map_or(Ok(Id::Note(0)), str::parse)?;
    let page = memory.store.read(move |tx| {
        let (mut notes, mut facts) = (Vec::new(), Vec::new());
        for scope in scopes.iter().map(Option::as_deref) {
            if let Id::Note(after) = after {
                notes.extend(tx.notes_after(scope, after, ENTRIES_PER_PAGE)?);
            }
            if notes.is_empty() {
                let after = if let Id::Fact(after) = after { after } else { 0 };
                facts.extend(tx.facts_after(scope, after, ENTRIES_PER_PAGE)?);
            }
        }
        notes.sort_by_key(|note| note.id);
        facts.sort_by_key(|fact| fact.id);
        let most = ENTRIES_PER_PAGE as usize;
        Ok(if notes.is_empty() {
            facts.into_iter().take(most).map(Into::into).collect()
        } else {
            notes.into_iter().take(most).map(Into::into).collect()
        })
    });
    page.await
}

fn is_for_fleet(arguments: &Map<String, Value>) -> bool {
    arguments.get("fleet") == Some(&Value::Bool(true))
}

/// Policy judges a client's call as it would an agent's, so a direct call cannot bypass it. With no task to wait
/// in, "ask" passes only for those who would be asked. An admin is checked only for the fleet's scope.
pub(super) fn permit(
    policy: &Policy,
    caller: &Caller,
    repo: Option<&Repository>,
    call: Call,
    arguments: &Map<String, Value>,
) -> Result<()> {
    if is_admin(caller) && !is_for_fleet(arguments) {
        return Ok(());
    }
    let input = json!({
        "action": "tool", "agent": null, "client": caller.client, "repo": repo.map(ToString::to_string),
        "issue": null, "hop": 0, "untrusted": false,
        "detail": { "tool": call.to_string(), "arguments": arguments },
    });
    match policy.decide(&input) {
        (Decision::Allow, _) => Ok(()),
        (Decision::Ask, _) if is_admin(caller) && caller.kind == CallerKind::Person => Ok(()),
        (Decision::Ask, reason) => Err(Error::Forbidden(format!(
            "Policy leaves this to a person. {reason} Use a `person` client with the scope `agent:admin`."
        ))),
        (Decision::Deny, reason) => Err(Error::Forbidden(format!("Policy denies this. {reason}"))),
    }
}
