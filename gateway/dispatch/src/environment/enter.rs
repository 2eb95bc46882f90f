//! Gives one turn its environment: plans the snapshot, waits for it, and updates the seat's view.

use crate::changes;
use hopgate_launchers::environment::Check;
use hopgate_ledger::{Caller, Thread};
use std::sync::Arc;

use hopgate_launchers::{Failure, Turn, environment::Underlay};
use hopgate_ledger::Event;
use hopgate_tasks::{Change, lifecycle, rows::load_task, text};

use super::{
    blocking::blocking,
    builds,
    plan::{Plan, Project},
    service::Environments,
    snapshots::Hold,
    source::Source,
    view::{Target, View},
};
use crate::runtime::Run;

/// Progress comes every second, and the forge gets every fifth.
const MIRROR_EVERY: u64 = 5;

/// What a turn has of its repository's definition.
#[derive(Default)]
pub(crate) struct Entered {
    /// To be kept until the turn is over.
    pub(crate) snapshot: Option<Arc<Hold>>,
    /// What the agent should know of it.
    pub(crate) briefing: String,
}

/// Puts the repository's environment into a turn whose workspace is checked out at `branch`.
pub(crate) async fn enter(
    environments: &Arc<Environments>,
    run: &Run,
    (default, branch): (Source, Source),
    is_sandboxed: bool,
    turn: &mut Turn,
) -> Result<Entered, Failure> {
    let view = View::of(&turn.workspace);
    let Project { environment, check } = Project::read(environments, &default).await?;
    let progress = |text| note(environments, run, text);
    if environment.is_some() && !is_sandboxed {
        progress("The repository's environment is not used, as this agent runs without the sandbox.".into())
            .await;
    }
    let (mut target, mut briefing) = (None, String::new());
    if let Some(declared) = environment.filter(|_| is_sandboxed) {
        let plan = Plan::shared(environments, declared, default, false, progress).await?;
        let plan = plan.for_branch(environments, branch.clone()).await?;
        let mut environment = plan.environment(environments, view.env());
        briefing = describe(&plan);
        let hold = builds::obtain(environments, plan, progress).await?;
        let is_copied = !environments.uses_overlays().await;
        environment.snapshot = (!is_copied).then(|| Underlay::new(hold.folder.clone(), view.work()));
        turn.environment = Some(environment);
        target = Some(Target { snapshot: hold, is_copied });
    }
    let snapshot = target.as_ref().map(|target| Arc::clone(&target.snapshot));
    if !view.shows(target.as_ref()) {
        let tracked: Vec<_> = branch.files().await?.into_iter().map(|(path, _)| path).collect();
        blocking(move || view.change_to(target.as_ref(), &tracked)).await?;
    }
    if let Some(check) = check {
        briefing += &format!(" The project's tests run with:\n{}", text::quote(&check.command));
    }
    Ok(Entered { snapshot, briefing })
}

/// The check of a thread's repository: the operator's, or else the default branch's.
pub(crate) async fn declared_check(
    environments: &Environments,
    thread: &Thread,
    caller: &Caller,
) -> Result<Option<Check>, Failure> {
    let default = changes::default_branch(&environments.changes, thread).await?;
    Ok(Project::read(environments, &Source::new(default, caller.clone(), None)).await?.check)
}

fn describe(plan: &Plan) -> String {
    let mut words = String::new();
    if plan.definition.setup.is_some() {
        words += "The project's set-up has run, so its dependencies are installed.";
    }
    if let Some(image) = &plan.definition.image {
        words += &format!(" Commands run in the image `{}`, which is read-only.", text::line(image, 200));
    }
    for (name, service) in &plan.definition.services {
        let port = service.port.map(|port| format!(" on port {port} of localhost")).unwrap_or_default();
        words += &format!(" The service `{}` is running{port}.", text::line(name, 100));
    }
    words
}

/// Progress is not worth failing a task for, so a write that fails is dropped.
async fn note(environments: &Environments, run: &Run, text: String) {
    let id = run.task.clone();
    let noted = environments.store().write(move |rules, tx| {
        let number = tx.append(&id, Event::Note(rules.masker.mask(&text)))?;
        match number % MIRROR_EVERY {
            0 => load_task(tx, &id).and_then(|task| lifecycle::notify(rules, tx, &task, Change::Progress)),
            _ => Ok(()),
        }
    });
    let _ = noted.await;
}
