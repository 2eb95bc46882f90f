//! The checks among a task's stages: of its commit before the push, and of the head that it asks to merge.

use std::sync::Arc;

use hopgate_forge_mirror::render;
use hopgate_launchers::Failure;
use hopgate_ledger::{
    BaseTestsResult, CheckRecord, Event, NewTestsResult, RunExit, RunKind, Stage, Task, Thread, Topic, Tx,
};
use hopgate_tasks::{Result, Rules, lifecycle, notes, rows::load_task};

use super::{checked::Checked, checker::Checker};
use crate::{
    changes::{self, Changes, Follow},
    environment::Environments,
    failure,
    live_turn::LiveTurn,
    mirror,
    runtime::Run,
    streams::Streams,
};

/// How much of the output's end goes back to the agent.
const TOLD_OUTPUT: usize = 8 << 10;

/// Takes a task whose turn is done through its remaining stages, with their checks.
pub(crate) async fn finish(environments: &Arc<Environments>, streams: &Streams, run: &Run) -> Result<()> {
    let (changes, mut is_head_checked) = (&environments.changes, false);
    while let Some((task, thread)) = changes::finish(changes, run, is_head_checked).await? {
        let over = run.cancel.child_token();
        let _ends = over.clone().drop_guard();
        let live = LiveTurn::new(changes.store.clone(), streams.clone(), run, &task, over);
        // A contest's change is checked as the agent that made it.
        let agent = match task.next.kept.clone() {
            Some(entry) => changes.store.read_retrying(move |tx| load_task(tx, &entry)).await?.worker,
            None => task.worker.clone(),
        };
        let checker = Box::pin(Checker::open(environments, live, &thread, &agent, None)).await;
        let due = Due { changes, run, task: &task, thread: &thread };
        is_head_checked = task.next.stage != Stage::Check;
        match checker.transpose() {
            Some(checker) if is_head_checked => Box::pin(due.check_pushed(checker)).await?,
            Some(checker) => Box::pin(due.check_commit(checker)).await?,
            None if is_head_checked => {}
            None => changes::advance(changes, run, go_to_push).await?,
        }
    }
    Ok(())
}

fn go_to_push(_: &Rules, _: &mut Tx, task: &mut Task) -> Result<()> {
    task.next.stage = Stage::Push;
    Ok(())
}

/// A task that waits for a check. One that cannot be read or begun counts as failed.
struct Due<'a> {
    changes: &'a Arc<Changes>,
    run: &'a Run,
    task: &'a Task,
    thread: &'a Thread,
}

impl Due<'_> {
    /// The task's commit, and whether that is beside the branch.
    async fn landed(&self) -> Result<Option<(String, bool)>, Failure> {
        let branch = changes::branch_of(self.changes, self.task);
        let landed = changes::with_branch_of(
            self.changes,
            self.task,
            self.thread,
            changes::landed(&branch, self.task),
        )
        .await?;
        Ok(landed.filter(|landed| !landed.withheld).map(|landed| (landed.commit, landed.aside)))
    }

    async fn check_commit(&self, checker: Result<Checker, Failure>) -> Result<()> {
        let (commit, is_aside) = match self.run.on_forge(self.landed()).await {
            Ok(Some(landed)) => landed,
            Ok(None) => return changes::advance(self.changes, self.run, go_to_push).await,
            Err(cause) => {
                let fail = move |rules: &Rules, tx: &mut Tx, task: &mut Task| {
                    failure::settle(rules, tx, task, &cause)
                };
                return changes::advance(self.changes, self.run, fail).await;
            }
        };
        // A commit beside the branch is no longer in the agent's checkout.
        let may_go_back = !is_aside && self.may_take_turn();
        let round = self.task.next.sent_back.len();
        let recalled = match &checker {
            Ok(checker) if self.task.next.kept.is_some() => checker.recall(&commit).await?,
            Ok(_) | Err(_) => None,
        };
        let judged = async {
            if let Some(checked) = recalled {
                return Ok((checked, None));
            }
            let checker = checker?;
            let mut checked = checker.check_head(&commit).await?;
            let has_failed =
                !matches!(checked.record.exit(RunKind::Head), Some(RunExit::Passed | RunExit::NotRun));
            if has_failed && may_go_back && round < checker.retries() {
                // In a later round the base is known to pass.
                if round == 0 {
                    checker.check_base(&mut checked).await?;
                }
                if !checked.record.fails_on_base() {
                    return Ok((checked, Some(checker.retries())));
                }
            }
            checker.compare(&mut checked).await?;
            Ok::<_, Failure>((checked, None))
        };
        let (checked, retries) =
            judged.await.unwrap_or_else(|cause| (Checked::not_run(&commit, &cause), None));
        if self.run.cancel.is_cancelled() {
            return changes::advance(self.changes, self.run, lifecycle::abandon).await;
        }
        changes::advance(self.changes, self.run, move |rules, tx, task| {
            if let Some(retries) = retries {
                return send_back(rules, tx, task, &checked, retries);
            }
            let record = checked.store(rules, tx, task)?;
            changes::report(rules, tx, task, &verdict(&record))?;
            go_to_push(rules, tx, task)
        })
        .await
    }

    /// Whether the task's agent made the commit, and can take another turn. If a budget is in the way, the
    /// turn's launch finds that out and says so.
    fn may_take_turn(&self) -> bool {
        let Self { task, thread, .. } = *self;
        let config = self.changes.store.config();
        let is_agent =
            config.agent(&task.worker).is_ok_and(|agent| !agent.is_workflow && agent.can_edit(thread));
        is_agent && task.spent.turns > 0 && !task.next.gave_up_fix
    }

    /// Checks the head that is to be merged, or else the task's commit if its push has moved it onto others.
    async fn check_pushed(&self, checker: Result<Checker, Failure>) -> Result<()> {
        let Self { changes, run, task, thread } = *self;
        if checker.is_err() && !task.next.wants_merge {
            return Ok(());
        }
        let head = match run.cancel.run_until_cancelled(run.on_forge(self.head())).await {
            Some(Ok(Some(head))) => head,
            Some(Ok(None)) => return Ok(()),
            // The merge then goes by the stored check of the head that it finds, if there is one.
            Some(Err(_)) | None => {
                return changes::advance(changes, run, |_, _, task| {
                    task.next.check.get_or_insert_default();
                    Ok(())
                })
                .await;
            }
        };
        if let Ok(checker) = &checker
            && let Some(summary) = checker.stored(&head).await?.map(|record| record.summary())
        {
            if task.next.check == Some(summary) {
                return Ok(());
            }
            return changes::advance(changes, run, move |_, _, task| {
                task.next.check = Some(summary);
                Ok(())
            })
            .await;
        }
        let checked = async {
            // A person may have pushed it.
            run.on_forge(changes::refresh(changes, thread, Follow::Pushes)).await?;
            checker?.check(&head).await
        };
        let checked = checked.await.unwrap_or_else(|cause| Checked::not_run(&head, &cause));
        if run.cancel.is_cancelled() {
            return changes::advance(changes, run, lifecycle::abandon).await;
        }
        let is_on_forge = changes.mirror_of(thread).is_some();
        let stored = changes::advance(changes, run, move |rules, tx, task| {
            let record = checked.store(rules, tx, task)?;
            changes::report(rules, tx, task, &verdict(&record))?;
            if is_on_forge { mirror::checked(tx, task, &record.commit) } else { Ok(()) }
        });
        stored.await?;
        // A branch rule may want the status before the merge.
        run.cancel.run_until_cancelled(changes.outbox.tried(&format!("thread:{}", thread.id))).await;
        Ok(())
    }

    async fn head(&self) -> Result<Option<String>, String> {
        match self.changes.mirror_of(self.thread).filter(|_| self.task.next.wants_merge) {
            Some(mirror) => {
                let pull = mirror.pull_head(self.thread).await.map_err(|error| error.to_string())?;
                Ok(pull.filter(|pull| pull.open).map(|pull| pull.sha.to_string()))
            }
            None => Ok(self.landed().await.map_err(|failure| failure.reason)?.map(|(commit, _)| commit)),
        }
    }
}

/// Queues another turn in the same session, which is told the end of the output.
fn send_back(rules: &Rules, tx: &mut Tx, task: &mut Task, checked: &Checked, retries: usize) -> Result<()> {
    let CheckRecord { commit, command, .. } = checked.log(rules, tx, task)?;
    let (output, round) = (checked.output(), task.next.sent_back.len() + 1);
    let end =
        output.get(output.ceil_char_boundary(output.len().saturating_sub(TOLD_OUTPUT))..).unwrap_or_default();
    let news = format!(
        "Your work on the request below is committed as {commit:.12}, and the project's check fails on it. The gateway \
         ran this in a new sandbox, which has only the committed files:\n{}\nThe end of its output:\n{}\nFix the \
         cause, and do not weaken or remove tests to get there. This is try {round} of {retries}.",
        render::fenced("sh", &command),
        render::fenced("text", end),
    );
    let note = format!(
        "The check failed on commit {commit:.12}, and goes back to `{}` ({round} of {retries}).",
        task.worker
    );
    notes::keep(rules, tx, task, Topic::Turn, &note)?;
    // The next answer must begin a line of its own.
    if tx.has_replied(&task.id, tx.last_event(&task.id)?)? {
        tx.append(&task.id, Event::Text("\n\n".into()))?;
    }
    task.next.sent_back.push(tx.last_event(&task.id)?);
    (task.next.stage, task.next.news) = (Stage::Turn, Some(rules.masker.mask(&news)));
    lifecycle::requeue(rules, tx, task, &note)
}

/// For the task's last status.
fn verdict(record: &CheckRecord) -> String {
    let summary = record.summary();
    let mut words = format!("The check {} on commit {:.12}.", summary.head, record.commit);
    if let Some(run) = record.run(RunKind::Head).filter(|_| !record.passed()) {
        words += &format!(" {}", run.reason);
    }
    if record.fails_on_base() && !record.passed() {
        words += " It already fails on the base.";
    }
    if summary.new_tests_on_base == NewTestsResult::Passed {
        words += " The new tests also pass without the change.";
    }
    if summary.base_tests_on_head == BaseTestsResult::Failed {
        words += " The base's tests fail on the new code.";
    }
    words
}
