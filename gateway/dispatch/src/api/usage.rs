//! Reports what tasks have cost, and what came of them.

use chrono::{DateTime, SubsecRound, Utc};
use hopgate_ledger::{Caller, Scope, Tx};
use hopgate_tasks::{
    Error, Result,
    rights::{self, require},
};

use crate::{
    dispatcher::Dispatcher,
    usage::{Tally, UsageGroup, UsageReport},
};

/// A report reads each of its tasks, and holds a connection meanwhile.
const MOST_TASKS: u64 = 1_000_000;

impl Dispatcher {
    /// Sums up the tasks that the caller may see and whose state last changed from `since` to just before `until`.
    /// With no `until`, the period ends now.
    pub async fn usage(
        &self,
        caller: &Caller,
        by: UsageGroup,
        since: DateTime<Utc>,
        until: Option<DateTime<Utc>>,
    ) -> Result<UsageReport> {
        require(caller, Scope::Read)?;
        // The database's clock may be ahead of ours, and a task that has just ended must be in.
        let period = since.timestamp_millis()..until.map_or(i64::MAX, |until| until.timestamp_millis());
        let until = until.unwrap_or_else(|| Utc::now().trunc_subsecs(3));
        if since > until {
            return Err(Error::Invalid(format!(
                "the period would end before it begins; give a `since` that is before {until}"
            )));
        }
        let (member, config) = ((!rights::is_admin(caller)).then(|| caller.id.clone()), self.store.config());
        let report = move |tx: &Tx| {
            let member = member.as_deref();
            let count = tx.count_settled(member, period.clone())?;
            if count > MOST_TASKS {
                return Err(Error::Invalid(format!(
                    "the period has {count} tasks, and a report takes {MOST_TASKS} at most; choose a shorter period"
                )));
            }
            let mut tally = Tally::new(by);
            tx.each_usage(member, period, |task| tally.add(task, |agent| config.rules.is_workflow(agent)))?;
            Ok(tally.report(since, until))
        };
        self.store.read(report).await
    }
}
