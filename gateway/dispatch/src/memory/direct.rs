//! Memory as a client uses it itself, with no task in between.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{
    Access, Call, IndexProgress, MemoryAnswer, MemoryEntry,
    access::{client_scope, repo_scope},
    embedding,
    input::Id,
};
use crate::{
    Caller, CallerKind, Dispatcher, Error, Scope,
    core::{Core, not_found},
    error::Result,
    policy::Decision,
    request::repo_name,
    rights::{is_admin, require, require_repo},
};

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
    fn checked(&self, caller: &Caller) -> Result<(String, Option<String>)> {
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
}

impl Dispatcher {
    /// Calls one of the agents' memory tools, such as `memory_add`, in the caller's own name.
    pub async fn memory(
        &self,
        caller: &Caller,
        scope: &MemoryScope,
        tool: &str,
        arguments: &Map<String, Value>,
    ) -> Result<MemoryAnswer> {
        let call: Call = tool.parse().map_err(|_| not_found("the tool", tool))?;
        require(caller, if call.writes() { Scope::Write } else { Scope::Read })?;
        let (own, repo) = scope.checked(caller)?;
        let access = Access::of_client(&self.core, caller, own);
        // That there is no fleet's scope is the more useful refusal.
        access.written_scope(Some(is_for_fleet(arguments)))?;
        permit(&self.core, caller, repo.as_deref(), call, arguments)?;
        call.run(&access, arguments).await
    }

    /// The next notes and then facts. Pass `None` first, then the last entry's id, until none come.
    /// An admin that names no scope gets every scope.
    pub async fn export_memory(
        &self,
        caller: &Caller,
        scope: &MemoryScope,
        after: Option<&str>,
    ) -> Result<Vec<MemoryEntry>> {
        require(caller, Scope::Read)?;
        let (own, repo) = scope.checked(caller)?;
        permit(&self.core, caller, repo.as_deref(), Call::Search, &Map::new())?;
        let everything = is_admin(caller) && scope.repo.is_none() && scope.client.is_none();
        let (scope, after) = ((!everything).then_some(own), after.map_or(Ok(Id::Note(0)), str::parse)?);
        let page = self.core.read(move |tx| {
            let (notes, after_fact) = match after {
                Id::Note(after) => (tx.notes_after(scope.as_deref(), after, ENTRIES_PER_PAGE)?, 0),
                Id::Fact(after) => (Vec::new(), after),
            };
            Ok(if notes.is_empty() {
                tx.facts_after(scope.as_deref(), after_fact, ENTRIES_PER_PAGE)?
                    .into_iter()
                    .map(Into::into)
                    .collect()
            } else {
                notes.into_iter().map(Into::into).collect()
            })
        });
        page.await
    }

    /// Fetches the model and embeds what lacks a vector. Call it until it is ready; the work goes on between calls.
    /// `afresh` tries again what has failed.
    pub async fn index_memory(&self, caller: &Caller, afresh: bool) -> Result<IndexProgress> {
        require(caller, Scope::Admin)?;
        embedding::progress(&self.core, afresh).await
    }
}

fn is_for_fleet(arguments: &Map<String, Value>) -> bool {
    arguments.get("fleet") == Some(&Value::Bool(true))
}

/// Policy judges a client's call as it would an agent's, so the route is no way round it. With no task to wait
/// in, "ask" passes only for those who would be asked. An admin answers to it for the fleet's scope alone.
fn permit(
    core: &Core,
    caller: &Caller,
    repo: Option<&str>,
    call: Call,
    arguments: &Map<String, Value>,
) -> Result<()> {
    if is_admin(caller) && !is_for_fleet(arguments) {
        return Ok(());
    }
    let input = json!({
        "action": "tool", "agent": null, "client": caller.client, "repo": repo, "issue": null, "hop": 0,
        "untrusted": false, "detail": { "tool": call.to_string(), "arguments": arguments },
    });
    match core.policy.decide(&input) {
        (Decision::Allow, _) => Ok(()),
        (Decision::Ask, _) if is_admin(caller) && caller.kind == CallerKind::Person => Ok(()),
        (Decision::Ask, reason) => Err(Error::Forbidden(format!(
            "Policy leaves this to a person. {reason} Use a `person` client with the scope `agent:admin`."
        ))),
        (Decision::Deny, reason) => Err(Error::Forbidden(format!("Policy denies this. {reason}"))),
    }
}
