//! Finds the run that a launched task drives: its own, a new one, or the loop that it resumes.

use hopgate_ledger::{CallerKind, Task, Tx};
use hopgate_tasks::{Error, Result, Rules, control, lifecycle::GATEWAY, rights, rows::load_thread};
use hopgate_workflows::{Event, Invalid, LoopSettings, State};
use serde_json::Value;

use super::{
    advance::{Advance, after_resume},
    record::{Halt, Options, Record},
};
use crate::{
    settings::{Workflow, WorkflowKind},
    snapshot,
};

/// Sets up a task's run on its first launch.
pub(super) fn open<'a, 't>(
    rules: &'a Rules,
    tx: &'a mut Tx<'t>,
    mut task: Task,
    workflow: &Workflow,
) -> Result<Advance<'a, 't>> {
    let request = tx.requests(&task.id)?.into_iter().next().unwrap_or_default().text;
    let (record, event) = match &workflow.kind {
        WorkflowKind::Graph(_) | WorkflowKind::Contest(_) if task.terms.options.is_some() => {
            return Err(Error::Invalid("only a review loop takes `options`; leave them out".into()));
        }
        WorkflowKind::Graph(graph) => {
            (Record::new(&task, State::graph(graph.clone(), &request)), Event::Start)
        }
        WorkflowKind::Contest(_) if load_thread(tx, &task.thread)?.repository().is_none() => {
            return Err(Error::Invalid(
                "a contest needs a repository; name one as `metadata.hopgate.repo`".into(),
            ));
        }
        WorkflowKind::Contest(_) if task.terms.read_only => {
            return Err(Error::Invalid(
                "a contest makes a change, and this request is read-only; ask one agent".into(),
            ));
        }
        WorkflowKind::Contest(contest) => {
            (Record::new(&task, State::contest(contest.clone(), &request)), Event::Start)
        }
        WorkflowKind::ReviewLoop(preset) => review_loop(rules, tx, &task, workflow, preset, &request)?,
    };
    // A resumed loop has its pull request already.
    if let Some(earlier) = record.tasks.iter().rev().nth(1) {
        task.next.pull = tx.task(earlier)?.and_then(|earlier| earlier.next.pull);
        tx.update_task(&task)?;
    }
    let mut advance = Advance::new(rules, tx, task, record);
    advance.feed(event)?;
    Ok(advance)
}

fn review_loop(
    rules: &Rules,
    tx: &mut Tx,
    task: &Task,
    workflow: &Workflow,
    preset: &LoopSettings,
    request: &str,
) -> Result<(Record, Event)> {
    let mut options = read_options(task.terms.options.clone())?;
    let caller = &task.terms.caller;
    if load_thread(tx, &task.thread)?.repository().is_none() {
        return Err(Error::Invalid(
            "the review loop needs a repository; name one as `metadata.hopgate.repo`".into(),
        ));
    }
    let given = &options.settings;
    if workflow.listed && !rights::is_admin(caller) && weakens_review(given) {
        return Err(Error::Forbidden(
            "only a client with the scope `agent:admin` may replace a configured loop's agents, check or plan review; \
             leave these options out"
                .into(),
        ));
    }
    if caller.kind != CallerKind::Person
        && given.branch.as_ref().is_some_and(|name| !name.starts_with("hopgate/"))
    {
        return Err(Error::Forbidden(
            "only a person may name a branch outside `hopgate/`; leave `branch` out".into(),
        ));
    }
    // The same right as it takes to answer an approval.
    let may_merge = caller.kind == CallerKind::Person && rights::is_admin(caller);
    // A retry has no message of its own: its options are the first caller's, and not this person's word.
    let is_own_word = tx.requests(&task.id)?.first().is_some_and(|asked| asked.message_id.is_some());
    let merge_by = (may_merge && is_own_word && given.merge == Some(true)).then(|| caller.actor());
    let keeps_declared_check = given.check.as_ref().map(|_| !(rights::is_admin(caller) && is_own_word));

    let mut earlier: Option<Record> = tx.latest_workflow_run(&task.thread, &task.worker)?;
    let began = earlier.as_ref().map(|earlier| tx.task(earlier.id())).transpose()?.flatten();
    let restarted = load_thread(tx, &task.thread)?.restarted;
    let is_void = earlier.take_if(|_| began.is_some_and(|first| first.audit_seq < restarted)).is_some();
    let saved = earlier.as_ref().and_then(Record::review_loop);
    let note = after_resume(request);
    let is_retry = saved.is_some_and(|saved| saved.goal() == request.trim())
        && earlier.as_ref().is_some_and(|earlier| !matches!(earlier.halt, Some(Halt::Done)));
    // What is said to a loop on its own pull request is feedback on that.
    let is_feedback = task.terms.shown_in.is_some() && saved.is_some_and(|saved| !saved.summary().merged);
    let resumes = saved.is_some() && (options.resume || note.is_some() || is_retry || is_feedback);
    if (options.resume || (is_void && note.is_some())) && saved.is_none() {
        return Err(Error::Invalid("this thread has no loop to resume; start one with a goal".into()));
    }
    if let Some(saved) = saved.filter(|_| resumes) {
        saved.validate(given).map_err(invalid)?;
    }
    let was_merged = saved.is_some_and(|saved| saved.summary().merged);
    let last_task = earlier.as_ref().and_then(|earlier| earlier.tasks.last());
    if let Some(open) =
        last_task.map(|id| tx.task(id)).transpose()?.flatten().filter(|it| !it.state.is_settled())
    {
        control::cancel(rules, tx, &open.id, GATEWAY)?;
    }

    let Some(mut record) = earlier.filter(|_| resumes) else {
        let state = State::review_loop(preset.clone().overlaid(given.clone()), request).map_err(invalid)?;
        options.settings.plan = None;
        let keeps_declared_check = keeps_declared_check.unwrap_or(false);
        return Ok((
            Record {
                options,
                merge_by,
                keeps_declared_check,
                follows_merge: was_merged,
                ..Record::new(task, state)
            },
            Event::Start,
        ));
    };
    for file in record.tasks.last().map(|id| snapshot::artifacts(tx, id)).transpose()?.unwrap_or_default() {
        // Whoever keeps a file in step with the plan must not get the old one back.
        if file.name != "plan.md" || given.plan.is_none() {
            tx.append(&task.id, hopgate_ledger::Event::Artifact(file))?;
        }
    }
    let note = note.unwrap_or(if is_retry { "" } else { request }).to_owned();
    let event = Event::Resume { overrides: Box::new(given.clone()), note };
    record.tasks.push(task.id.clone());
    record.keeps_declared_check = keeps_declared_check.unwrap_or(record.keeps_declared_check);
    record.merge_by = merge_by.or(record.merge_by.filter(|by| may_merge && *by == caller.actor()));
    options.settings.plan = None;
    (record.options, record.processed) = (options, 1);
    Ok((record, event))
}

fn weakens_review(given: &LoopSettings) -> bool {
    [&given.planner, &given.implementer, &given.reviewer, &given.check].iter().any(|it| it.is_some())
        || given.skip_plan_review == Some(true)
}

fn read_options(options: Option<Value>) -> Result<Options> {
    let wrong = |error: serde_json::Error| Error::Invalid(format!("the loop's `options` are wrong: {error}"));
    let mut fields: serde_json::Map<_, _> =
        options.map(serde_json::from_value).transpose().map_err(wrong)?.unwrap_or_default();
    let mut flag = |key| match fields.remove(key) {
        None | Some(Value::Null) => Ok(false),
        Some(value) => serde_json::from_value(value).map_err(wrong),
    };
    let (resume, verbose, foreground) = (flag("resume")?, flag("verbose")?, flag("foreground")?);
    Ok(Options {
        resume,
        verbose,
        foreground,
        settings: serde_json::from_value(fields.into()).map_err(wrong)?,
    })
}

fn invalid(error: Invalid) -> Error {
    Error::Invalid(error.to_string())
}
