//! Sums tasks up by agent, client, repository, model or day.
//!
//! Invariant: a cost that lacks a part is never given as the cost. Each token, dollar and pull request is in one row.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, Utc};
use hopgate_ledger::{PullStatus, Share, TaskUsage};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

/// Clients choose the names of models, so there may be any number. Those that are met later share one row.
const MOST_ROWS: usize = 5000;
const OTHERS: &str = "(others)";

/// What the rows of a [`UsageReport`] stand for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Display, EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
#[non_exhaustive]
pub enum UsageGroup {
    /// The agent that took the turns.
    Agent,
    /// The client that began the chain.
    Client,
    /// The thread's repository.
    Repo,
    /// The model that the request or the config named.
    Model,
    /// The day in UTC.
    Day,
}

/// What the tasks of a period have used, and the pull requests that they opened.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct UsageReport {
    /// What a row stands for.
    pub by: UsageGroup,
    /// The period's first moment.
    pub since: DateTime<Utc>,
    /// The first moment after it.
    pub until: DateTime<Utc>,
    /// Days in their order, and anything else by its known cost, highest first.
    pub rows: Vec<UsageRow>,
    /// Has each task once, also one that two agents worked on.
    pub total: UsageRow,
}

/// The sums of some tasks.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct UsageRow {
    /// `None` for the total, and for the tasks that have no repository.
    pub name: Option<String>,
    /// How many.
    pub tasks: u64,
    /// Tokens that models read, cached ones included.
    pub input_tokens: u64,
    /// The part of the input that came from a cache.
    pub cached_tokens: u64,
    /// Tokens that models wrote.
    pub output_tokens: u64,
    /// In US dollars. `None` if any part is unknown.
    pub cost_usd: Option<f64>,
    /// The part that is known, if any is.
    pub known_cost_usd: Option<f64>,
    /// How many of the tasks have a cost that is unknown, wholly or in part.
    pub tasks_of_unknown_cost: u64,
    /// The pull requests that they opened.
    pub pulls_opened: u64,
    /// Of those, how many have been merged by now.
    pub pulls_merged: u64,
    /// Of those, how many are closed without a merge.
    pub pulls_closed: u64,
    /// Of those, how many the forge has not told about.
    pub pulls_unknown: u64,
    /// `cost_usd` over `pulls_merged`. `None` if that is unknown, or nothing was merged.
    pub cost_per_merged_usd: Option<f64>,
}

impl UsageRow {
    /// Counts one task, with these of its shares and pull requests.
    fn add<'a>(&mut self, shares: impl IntoIterator<Item = &'a Share>, pulls: &[PullStatus]) {
        let mut is_priced = true;
        for share in shares {
            self.input_tokens = self.input_tokens.saturating_add(share.spent.input_tokens);
            self.cached_tokens = self.cached_tokens.saturating_add(share.spent.cached_tokens);
            self.output_tokens = self.output_tokens.saturating_add(share.spent.output_tokens);
            if let Some(cost) = share.spent.cost_usd {
                *self.known_cost_usd.get_or_insert(0.0) += cost;
            }
            is_priced &= share.is_priced;
        }
        let count = |wanted| pulls.iter().filter(|status| **status == wanted).count() as u64;
        self.tasks += 1;
        self.tasks_of_unknown_cost += u64::from(!is_priced);
        self.pulls_opened += pulls.len() as u64;
        self.pulls_merged += count(PullStatus::Merged);
        self.pulls_closed += count(PullStatus::Closed);
        self.pulls_unknown += count(PullStatus::Unknown);
    }

    fn finish(self, name: Option<String>) -> Self {
        // Or 0.1 and 0.2 would show as 0.30000000000000004.
        let round = |usd: f64| (usd * 1e9).round() / 1e9;
        let is_known = self.tasks_of_unknown_cost == 0;
        // Tasks that never ran have cost nothing.
        let known_cost_usd = self.known_cost_usd.map(round).or(is_known.then_some(0.0));
        let cost_usd = known_cost_usd.filter(|_| is_known);
        let cost_per_merged_usd = cost_usd
            .filter(|_| self.pulls_merged > 0 && self.pulls_unknown == 0)
            .map(|cost| round(cost / self.pulls_merged as f64));
        Self { name, cost_usd, known_cost_usd, cost_per_merged_usd, ..self }
    }
}

/// A report in the making.
pub(crate) struct Tally {
    by: UsageGroup,
    rows: BTreeMap<Option<String>, UsageRow>,
    total: UsageRow,
}

impl Tally {
    pub(crate) fn new(by: UsageGroup) -> Self {
        Self { by, rows: BTreeMap::new(), total: UsageRow::default() }
    }

    pub(crate) fn add(&mut self, mut task: TaskUsage, is_workflow: impl Fn(&str) -> bool) {
        // A workflow has only the sum of its steps, which are tasks themselves.
        let is_sum = |Share { agent, spent, .. }: &Share| {
            spent.steps > 0 || (spent.input_tokens == 0 && spent.cost_usd.is_none() && is_workflow(agent))
        };
        if let [own] = task.shares.as_mut_slice()
            && is_sum(own)
        {
            if task.pulls.is_empty() {
                return;
            }
            (own.spent, own.is_priced) = (Default::default(), true);
        }
        self.total.add(&task.shares, &task.pulls);
        let names = Vec::from_iter(task.shares.iter().map(|share| self.name(&task, share)));
        for name in BTreeSet::from_iter(&names) {
            let own = task.shares.iter().zip(&names).filter(|(_, of)| *of == name).map(|(share, _)| share);
            // After a hand-over, the agent that finished has opened them.
            let pulls: &[PullStatus] = if names.last() == Some(name) { &task.pulls } else { &[] };
            self.rows.entry(name.clone()).or_default().add(own, pulls);
        }
    }

    fn name(&self, task: &TaskUsage, share: &Share) -> Option<String> {
        let name = match self.by {
            UsageGroup::Agent => Some(share.agent.clone()),
            UsageGroup::Client => Some(task.client.clone()),
            UsageGroup::Repo => task.repository.as_ref().map(ToString::to_string),
            UsageGroup::Model => {
                Some(share.model.clone().unwrap_or_else(|| format!("({}, no model named)", share.agent)))
            }
            UsageGroup::Day => DateTime::from_timestamp_millis(task.at).map(|at| at.date_naive().to_string()),
        };
        if self.rows.len() < MOST_ROWS || self.rows.contains_key(&name) { name } else { Some(OTHERS.into()) }
    }

    pub(crate) fn report(self, since: DateTime<Utc>, until: DateTime<Utc>) -> UsageReport {
        let mut rows = Vec::from_iter(self.rows.into_iter().map(|(name, row)| row.finish(name)));
        if self.by != UsageGroup::Day {
            let cost = |row: &UsageRow| row.known_cost_usd.unwrap_or(0.0);
            rows.sort_by(|one, other| cost(other).total_cmp(&cost(one)).then(other.tasks.cmp(&one.tasks)));
        }
        UsageReport { by: self.by, since, until, rows, total: self.total.finish(None) }
    }
}
