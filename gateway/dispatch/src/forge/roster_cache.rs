//! Fetches the roster, and caches it for as long as it is unlikely to change.

use std::{
    collections::HashSet,
    sync::Arc,
    time::{Duration, Instant},
};

use arc_swap::ArcSwapOption;
use futures::future::join_all;
use hopgate_forge_mirror::{Forge, ForgeError};
use moka::{Expiry, sync::Cache};

use super::{
    fault::{Fallible, promptly},
    roster::Roster,
};
use crate::settings::ForgeSettings;

/// How long a roster is cached if it has a team's members, or lacks an account whose token was refused.
const SHORT_TIME_TO_LIVE: Duration = Duration::from_secs(5);
/// How long it is cached otherwise, when only a renamed account can change it.
const LONG_TIME_TO_LIVE: Duration = Duration::from_mins(10);

#[derive(Clone)]
struct Entry {
    roster: Arc<Roster>,
    time_to_live: Duration,
}

struct PerEntry;

impl Expiry<(), Entry> for PerEntry {
    fn expire_after_create(&self, _: &(), entry: &Entry, _: Instant) -> Option<Duration> {
        Some(entry.time_to_live)
    }

    fn expire_after_update(
        &self,
        _: &(),
        entry: &Entry,
        _: Instant,
        _: Option<Duration>,
    ) -> Option<Duration> {
        Some(entry.time_to_live)
    }
}

pub(super) struct RosterCache {
    recent: Cache<(), Entry>,
    /// Does not expire. It is used while the forge does not answer.
    last: ArcSwapOption<Roster>,
    /// Callers that arrive together share one fetch.
    fetching: tokio::sync::Mutex<()>,
}

impl RosterCache {
    pub(super) fn new() -> Self {
        let recent = Cache::builder().expire_after(PerEntry).build();
        Self { recent, last: ArcSwapOption::empty(), fetching: tokio::sync::Mutex::new(()) }
    }

    pub(super) async fn get(&self, client: &dyn Forge, settings: &ForgeSettings) -> Fallible<Arc<Roster>> {
        let refreshed = promptly(async {
            let _fetching = self.fetching.lock().await;
            if let Some(entry) = self.recent.get(&()) {
                return Ok(entry.roster);
            }
            let roster = Arc::new(fetch(client, settings).await?);
            let is_stable =
                settings.teams().next().is_none() && roster.accounts().count() == settings.agent_tokens.len();
            let time_to_live = if is_stable { LONG_TIME_TO_LIVE } else { SHORT_TIME_TO_LIVE };
            self.recent.insert((), Entry { roster: Arc::clone(&roster), time_to_live });
            self.last.store(Some(Arc::clone(&roster)));
            Ok(roster)
        });
        refreshed.await.or_else(|fault| self.last().ok_or(fault))
    }

    pub(super) fn last(&self) -> Option<Arc<Roster>> {
        self.last.load_full()
    }
}

async fn fetch(client: &dyn Forge, settings: &ForgeSettings) -> Result<Roster, ForgeError> {
    let system = client.whoami().await?.login.to_lowercase();
    let accounts = settings.agent_tokens.iter().map(|(agent, token)| {
        let account = client.as_account(token.clone());
        async move { (agent, account.whoami().await) }
    });
    let mut agents = Vec::new();
    for (agent, account) in join_all(accounts).await {
        match account {
            Ok(user) if user.login.eq_ignore_ascii_case(&system) => {}
            Ok(user) => agents.push((agent.clone(), user.login.to_lowercase())),
            Err(error) if error.is_temporary() => return Err(error),
            Err(error) => {
                tracing::warn!(agent, %error, "`forge_token` is of no use; the system account posts instead")
            }
        }
    }
    let mut people: HashSet<_> = settings.people.iter().cloned().collect();
    for (org, team) in settings.teams() {
        match client.team_members(org, team).await {
            Ok(members) => {
                let logins = members.iter().map(|member| member.login.to_lowercase());
                // The system account is in a team only to be allowed to read it.
                people.extend(logins.filter(|login| *login != system));
            }
            Err(error) if error.is_temporary() => return Err(error),
            Err(error) => {
                tracing::warn!(org, team, %error, "a team cannot be read; add the system account to it")
            }
        }
    }
    Ok(Roster::new(system, agents, people))
}
