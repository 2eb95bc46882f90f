//! `hopgate tasks list`: its filters, and the pages that it fetches.

use std::{num::NonZeroUsize, time::Duration};

use clap::Args;
use hopgate_agent_cards::v1::{ListTasksResponse, Task};
use hopgate_dispatch::Dispatcher;
use hopgate_launchers::remote::RemoteError;
use reqwest::Method;
use serde_json::Value;

use super::{connect::Target, send::repository};

const STATES: [&str; 8] = [
    "submitted",
    "working",
    "input-required",
    "auth-required",
    "completed",
    "failed",
    "canceled",
    "rejected",
];
const PAGE_SIZE: usize = 100;
const INDEX_PAUSE: Duration = Duration::from_millis(250);

#[derive(Args)]
pub(super) struct List {
    /// Only those with all of these words in the request or the answer
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    search: Option<String>,
    /// Only this repository's
    #[arg(long, value_name = "OWNER/NAME")]
    repo: Option<String>,
    /// Only this client's, with the tasks that they led to
    #[arg(long, value_name = "NAME")]
    client: Option<String>,
    /// Only this agent's
    #[arg(long)]
    agent: Option<String>,
    /// Only this thread's
    #[arg(long, value_name = "ID")]
    context: Option<String>,
    /// Only those in this state
    #[arg(long, value_parser = STATES, ignore_case = true)]
    state: Option<String>,
    /// Only those with this outcome, such as ok, error, quota or timeout
    #[arg(long)]
    outcome: Option<String>,
    /// Only those that last changed then or later: an age such as 7d, a date in UTC, or an RFC 3339 time
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Only those that last changed before then. A date includes its day
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    /// The most to show
    #[arg(long, default_value = "50", value_name = "N")]
    limit: NonZeroUsize,
}

#[derive(Default)]
pub(super) struct Listed {
    pub(super) tasks: Vec<Task>,
    pub(super) total: i32,
    pub(super) is_total_capped: bool,
    pub(super) has_more: bool,
}

impl List {
    pub(super) async fn fetch(&self, target: &Target) -> anyhow::Result<Listed> {
        if self
            .search
            .as_ref()
            .is_some_and(|text| !text.trim().is_empty() && !text.contains(char::is_alphanumeric))
        {
            eprintln!("· only letters and digits are searched, and --search has none");
        }
        let ((path, filters), limit) = (self.request(), self.limit.get());
        let (mut listed, mut token) = (Listed::default(), String::new());
        loop {
            let size = (limit - listed.tasks.len()).min(PAGE_SIZE).to_string();
            let mut query = vec![("pageSize", size.as_str()), ("pageToken", token.as_str())];
            query.extend(filters.iter().filter_map(|(key, value)| Some((*key, value.as_deref()?))));
            let page = get_when_indexed(target, &path, &query).await?;
            listed.is_total_capped = page.get("isTotalCapped") == Some(&Value::Bool(true));
            let page: ListTasksResponse = serde_json::from_value(page)?;
            listed.tasks.extend(page.tasks);
            token = page.next_page_token;
            if token.is_empty() || listed.tasks.len() >= limit {
                return Ok(Listed { total: page.total_size, has_more: !token.is_empty(), ..listed });
            }
        }
    }

    /// A2A's own list serves the filters that it has: its total is exact, and an older gateway has it too.
    fn request(&self) -> (Vec<&str>, Vec<(&'static str, Option<String>)>) {
        let Self { search, repo, client, agent, context, state, outcome, since, until, .. } = self;
        let mut filters = vec![
            ("search", search.clone()),
            ("repo", repo.as_deref().map(repository)),
            ("client", client.clone()),
            ("outcome", outcome.clone()),
            ("since", since.clone()),
            ("until", until.clone()),
        ];
        if filters.iter().any(|(_, value)| value.is_some()) {
            filters.extend([
                ("agent", agent.clone()),
                ("context", context.clone()),
                ("state", state.clone()),
            ]);
            return (vec!["tasks:search"], filters);
        }
        let status =
            state.as_ref().map(|state| format!("TASK_STATE_{}", state.to_uppercase().replace('-', "_")));
        let path = agent.as_deref().map_or(vec!["tasks"], |agent| vec!["agents", agent, "tasks"]);
        (path, vec![("contextId", context.clone()), ("status", status)])
    }
}

/// Each refused search has had the gateway index more, so asking again comes to an end.
async fn get_when_indexed(target: &Target, path: &[&str], query: &[(&str, &str)]) -> anyhow::Result<Value> {
    let is_behind = |error: &anyhow::Error| matches!(error.downcast_ref(), Some(RemoteError::Refused { message, .. }) if message == Dispatcher::INDEX_IS_BEHIND);
    let mut has_told = false;
    loop {
        match target.call(Method::GET, path, query).await {
            Err(error) if is_behind(&error) => {
                if !std::mem::replace(&mut has_told, true) {
                    eprintln!("· waiting for the search index, which is built after an upgrade or a copy");
                }
                tokio::time::sleep(INDEX_PAUSE).await;
            }
            answer => return answer,
        }
    }
}
