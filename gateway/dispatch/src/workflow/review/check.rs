//! The loop's check: the repository's own, or the one that it was given, run as if by the implementer.
//!
//! Invariant: only the operator's or an admin's command takes the place of the repository's in the stored result, which
//! the commit status, the receipt and a merge go by. Any other client's decides only the loop's rounds.

use hopgate_ledger::{CheckSummary, RunExit, RunKind};
use hopgate_tasks::{policy::Proposal, rows::load_task};
use hopgate_workflows::{Event, Evidence, Role};
use serde_json::json;

use super::{
    setback::{Attempt, stop},
    work::Work,
};
use crate::{
    checks::{Checked, Checker},
    environment,
};

impl Work<'_> {
    /// The command of the repository's `[check]`.
    pub(super) async fn declared_check(&self) -> Attempt<Option<String>> {
        let (environments, caller) = (&self.driver.services.environments, &self.driver.task.terms.caller);
        Ok(environment::declared_check(environments, &self.thread, caller).await?.map(|check| check.command))
    }

    pub(super) async fn check(&self, command: &str, head: &str) -> Attempt<Event> {
        let checked = self.run_check(&self.checker(command).await?, command, head).await?;
        let declared =
            if self.driver.record.keeps_declared_check { self.declared_check().await? } else { None };
        match declared.filter(|declared| declared != command) {
            Some(declared) => {
                let checker = self.checker(&declared).await?;
                self.store_check(Box::pin(self.run_check(&checker, &declared, head)).await?).await?
            }
            None => self.store_check(checked.clone()).await?,
        };
        let mut output = checked.output().to_owned();
        if checked.record.fails_on_base() && !checked.record.passed() {
            output += "[It already fails on the base.]\n";
        }
        Ok(Event::Checked(Evidence::new(checked.record.passed(), self.store().mask(&output))))
    }

    /// The check that a merge of this head goes by, where the repository has one. It is run if it has not been.
    pub(super) async fn check_for_merge(&self, head: &str) -> Attempt<Option<CheckSummary>> {
        let Some(declared) = self.declared_check().await? else { return Ok(None) };
        let given = self.state.settings().check.clone().filter(|_| !self.driver.record.keeps_declared_check);
        let command = given.unwrap_or(declared);
        let checker = self.checker(&command).await?;
        Ok(Some(match checker.stored(head).await? {
            Some(record) => record.summary(),
            None => self.store_check(self.run_check(&checker, &command, head).await?).await?,
        }))
    }

    async fn checker(&self, command: &str) -> Attempt<Checker> {
        let (driver, agent) = (&*self.driver, self.state.settings().agent(Role::Implementer));
        let opened = Checker::open(
            &driver.services.environments,
            driver.live_turn(),
            &self.thread,
            agent,
            Some(command),
        );
        opened.await?.map_or_else(|| stop("The loop has no check."), Ok)
    }

    async fn run_check(&self, checker: &Checker, command: &str, head: &str) -> Attempt<Checked> {
        // A resume after the approval may have named an implementer that the caller has no right to.
        if let Some(problem) = self.problem_of(Role::Implementer) {
            return stop(format!("The check cannot run. {problem}"));
        }
        if self.state.settings().check.as_deref() == Some(command) {
            let summary = format!("Run this check:\n{command}");
            self.permit(Proposal::new("command", json!({ "command": command }), summary), None).await?;
        }
        let checked = Box::pin(checker.check(head)).await?;
        if checked.record.exit(RunKind::Head) == Some(RunExit::NotRun) {
            return stop(format!("The check cannot run. {}", checked.reason()));
        }
        Ok(checked)
    }

    async fn store_check(&self, checked: Checked) -> Attempt<CheckSummary> {
        let id = self.driver.task.id.clone();
        let stored = self.store().write_retrying(move |rules, tx| {
            let mut task = load_task(tx, &id)?;
            let record = checked.store(rules, tx, &mut task)?;
            tx.update_task(&task)?;
            Ok(record.summary())
        });
        Ok(stored.await?)
    }
}
