//! Decides which runs a commit needs: its own, the base's, and each one's tests on the other's code.

use std::sync::Arc;

use hopgate_launchers::{Failure, FailureKind, environment::Check};
use hopgate_ledger::{CheckRecord, Event, RunExit, RunKind, Thread};
use hopgate_tasks::{Change, lifecycle, traces::Attribute};

use super::{
    checked::Checked,
    sandbox::{CheckSandbox, shell_of},
};
use crate::{
    changes,
    environment::{self, Environments},
    live_turn::LiveTurn,
    receipt::Receipts,
};

const USUAL_RETRIES: u32 = 2;
const MOST_RETRIES: u32 = 100;

/// A repository's check, ready to run for one task.
pub(crate) struct Checker {
    sandbox: CheckSandbox,
    check: Check,
    receipts: Receipts,
}

impl Checker {
    /// It runs with the mounts, hosts and limits of `agent`. `command` replaces the repository's.
    /// `None` if there is neither.
    pub(crate) async fn open(
        environments: &Arc<Environments>,
        live: LiveTurn,
        thread: &Thread,
        agent: &str,
        command: Option<&str>,
    ) -> Result<Option<Self>, Failure> {
        let declared = environment::declared_check(environments, thread, &live.task.terms.caller).await?;
        if declared.is_none() && command.is_none() {
            return Ok(None);
        }
        let mut check = declared.unwrap_or_default();
        // A script's last line must not hide that an earlier one failed.
        let mut stops_at_error = check.command.trim().contains('\n');
        if let Some(command) = command.filter(|command| *command != check.command) {
            (check.command, stops_at_error) = (command.into(), false);
        }
        let receipts = Receipts::open(&live.store).await;
        let runner = shell_of(&live.store.config(), agent, stops_at_error)?;
        let (environments, live, thread) = (Arc::clone(environments), Arc::new(live), thread.clone());
        Ok(Some(Self { sandbox: CheckSandbox { environments, live, thread, runner }, check, receipts }))
    }

    /// How often a failure goes back to the agent.
    pub(super) fn retries(&self) -> usize {
        self.check.retries.unwrap_or(USUAL_RETRIES).min(MOST_RETRIES) as usize
    }

    /// The stored check of a commit, if it had this command. Another task's failure is worth a second try.
    pub(crate) async fn stored(&self, commit: &str) -> hopgate_tasks::Result<Option<CheckRecord>> {
        let LiveTurn { store, task, .. } = &*self.sandbox.live;
        let (thread, commit, command) =
            (task.thread.clone(), commit.to_owned(), store.mask(&self.check.command));
        let record = store.read_retrying(move |tx| Ok(tx.check(&thread, &commit)?)).await?;
        Ok(record.filter(|record| record.command == command && (record.passed() || record.task == task.id)))
    }

    /// [`Checker::stored`] with its logs. A contest need not run again what its entry has passed.
    pub(super) async fn recall(&self, commit: &str) -> hopgate_tasks::Result<Option<Checked>> {
        let Some(record) = self.stored(commit).await? else { return Ok(None) };
        let mut checked = self.sandbox.live.store.read_retrying(move |tx| Checked::load(tx, record)).await?;
        checked.receipts = self.receipts.clone();
        Ok(Some(checked))
    }

    /// All runs that a commit of the thread's branch repository needs. Nothing is stored.
    pub(crate) async fn check(&self, commit: &str) -> Result<Checked, Failure> {
        let mut checked = self.check_head(commit).await?;
        self.compare(&mut checked).await?;
        Ok(checked)
    }

    /// Only the run on the commit itself.
    pub(super) async fn check_head(&self, commit: &str) -> Result<Checked, Failure> {
        let CheckSandbox { environments, thread, live, .. } = &self.sandbox;
        let (branch, mut checked) =
            (changes::branch_of(&environments.changes, &live.task), Checked::default());
        checked.receipts = self.receipts.clone();
        let record = &mut checked.record;
        record.base =
            changes::with_branch_of(&environments.changes, &live.task, thread, branch.fork_point(commit))
                .await?;
        (record.commit, record.tree) = (commit.into(), branch.tree(commit).await?);
        record.command.clone_from(&self.check.command);
        self.run(&mut checked, RunKind::Head, commit).await?;
        Ok(checked)
    }

    /// Adds the run on the base, unless it is there.
    pub(super) async fn check_base(&self, checked: &mut Checked) -> Result<(), Failure> {
        if checked.record.run(RunKind::Base).is_some() {
            return Ok(());
        }
        let base = checked.record.base.clone();
        self.run(checked, RunKind::Base, &base).await
    }

    /// Adds the runs that say what the commit's own run is worth.
    pub(super) async fn compare(&self, checked: &mut Checked) -> Result<(), Failure> {
        if checked.record.exit(RunKind::Head) == Some(RunExit::NotRun) {
            return Ok(());
        }
        let branch = changes::branch_of(&self.sandbox.environments.changes, &self.sandbox.live.task);
        let (head, base, passed) =
            (checked.record.commit.clone(), checked.record.base.clone(), checked.record.passed());
        let is_test = self.check.test_files().map_err(|error| {
            Failure::new(FailureKind::Environment, error.to_string(), "Correct it in `[check]`.")
        })?;
        let mut tests = branch.statuses_between(&base, &head).await?;
        tests.retain(|(_, path)| is_test(path));
        let (has_new, alters_old) = (tests.iter().any(|it| it.0 != "D"), tests.iter().any(|it| it.0 != "A"));
        checked.record.only_adds_tests = has_new && !alters_old;

        if has_new {
            let mixed = branch.mix(&base, &head, &is_test).await?;
            self.run(checked, RunKind::NewTestsOnBase, &mixed).await?;
        }
        // A file that is only added can still switch the base's tests off.
        let may_hide_old =
            has_new && passed && branch.as_mirror().files(&base).await?.iter().any(|it| is_test(&it.0));
        if alters_old || may_hide_old {
            let mixed = branch.mix(&head, &base, &is_test).await?;
            self.run(checked, RunKind::BaseTestsOnHead, &mixed).await?;
        }
        // A failure says nothing of the change, or of its tests, if the base fails by itself.
        let is_red = !matches!(
            checked.record.exit(RunKind::NewTestsOnBase),
            None | Some(RunExit::Passed | RunExit::NotRun)
        );
        if !passed || is_red { self.check_base(checked).await } else { Ok(()) }
    }

    async fn run(&self, checked: &mut Checked, kind: RunKind, commit: &str) -> Result<(), Failure> {
        let note = format!("Checking commit {:.12}: {kind}.", checked.record.commit);
        let told = self.sandbox.live.write(move |rules, tx, task| {
            tx.append(&task.id, Event::Note(note))?;
            lifecycle::notify(rules, tx, task, Change::Progress)
        });
        // Progress is not worth failing a check for.
        let _ = told.await;
        let mut span = self.sandbox.live.store.span(&self.sandbox.live.task, "check");
        span.about(kind).set(Attribute::Commit, &*checked.record.commit);
        let ran = self.sandbox.run(&self.check.command, &checked.record.commit, kind, commit).await;
        let outcome = match ran.as_ref().map_or(RunExit::NotRun, |(run, _)| run.exit) {
            RunExit::Passed => "passed",
            RunExit::Failed => "failed",
            RunExit::TimedOut => "timed-out",
            RunExit::OverLimit => "over-limit",
            RunExit::NotRun | _ => "not-run",
        };
        span.set(Attribute::Outcome, outcome);
        // The other runs only compare, and new tests should fail on the base.
        if kind == RunKind::Head && outcome != "passed" {
            span.fail(outcome);
        }
        let (run, output) = ran?;
        checked.add(run, output);
        Ok(())
    }
}
