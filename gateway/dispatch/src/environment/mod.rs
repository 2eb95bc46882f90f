//! Gives a repository's turns their dependencies: set-up runs once per key, and each seat gets a view of the result.
//!
//! Invariant: no turn changes a snapshot, and what set-up makes of a thread's branch stays in that thread.

mod admin;
pub(crate) mod ahead;
mod builds;
mod contents;
mod images;
mod plan;
mod settings;
mod setup;
mod source;
mod store;
mod view;

use std::{
    io,
    path::Path,
    sync::{Arc, Mutex},
};

use hopgate_launchers::{Failure, FailureKind, Turn, environment::Underlay, image::Images};
use tokio::sync::OnceCell;

use self::{
    builds::Builds,
    plan::{CommitCache, Plan, Project},
    store::Store,
    view::View,
};
pub use self::{
    settings::{EnvironmentSettings, RepoSettings},
    store::{EnvironmentRecord, EnvironmentState, list_environments},
};
pub(crate) use self::{source::Source, store::Hold};
use crate::{
    Event,
    core::{load_task, lock},
    forge::Change,
    lifecycle,
    scheduler::Run,
    text,
};

/// Progress comes every second, and the forge gets every fifth.
const MIRROR_EVERY: u64 = 5;

pub(crate) struct Environments {
    /// A reload replaces them.
    settings: Mutex<Arc<EnvironmentSettings>>,
    store: Store,
    images: Images,
    builds: Builds,
    commits: CommitCache,
    pushes: ahead::Pushes,
    has_overlays: OnceCell<bool>,
}

impl Environments {
    pub(crate) fn new(settings: EnvironmentSettings, data_dir: &Path) -> Self {
        Self {
            settings: Mutex::new(Arc::new(settings)),
            store: Store::new(data_dir),
            images: Images::new(&data_dir.join("images")),
            builds: Builds::default(),
            commits: CommitCache::default(),
            pushes: ahead::Pushes::default(),
            has_overlays: OnceCell::new(),
        }
    }

    pub(crate) fn reload(&self, settings: EnvironmentSettings) {
        *lock(&self.settings) = Arc::new(settings);
    }

    fn settings(&self) -> Arc<EnvironmentSettings> {
        Arc::clone(&lock(&self.settings))
    }

    /// Blocks while it removes what a crash left, what is forgotten and what no longer fits.
    pub(crate) fn sweep(&self) {
        self.store.sweep(self.settings().cache_size, &self.images);
    }
}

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
    run: &Run,
    (default, branch): (Source, Source),
    is_sandboxed: bool,
    turn: &mut Turn,
) -> Result<Entered, Failure> {
    let (core, view) = (&run.core, View::of(&turn.workspace));
    let Project { environment, check } = Project::read(core, &default).await?;
    let mut entered = Entered::default();
    if environment.is_some() && !is_sandboxed {
        note(run, "The repository's environment is not used, as this agent runs without the sandbox.".into())
            .await;
    }
    let mut is_copied = false;
    if let Some(declared) = environment.filter(|_| is_sandboxed) {
        let plan = Plan::shared(core, declared, default, false, |line| note(run, line)).await?;
        let plan = plan.for_branch(core, branch.clone()).await?;
        let mut environment = plan.environment(core, view.env());
        entered.briefing = describe(&plan);
        let hold = builds::obtain(core, plan, |output| note(run, output)).await?;
        let has_overlays = core.environments.has_overlays.get_or_init(|| Underlay::works_in(&core.data_dir));
        is_copied = !core.environments.settings().copy_on_write || !*has_overlays.await;
        environment.snapshot = (!is_copied).then(|| Underlay::new(hold.folder.clone(), view.work()));
        (turn.environment, entered.snapshot) = (Some(environment), Some(hold));
    }
    let source = entered.snapshot.clone().map(|snapshot| view::Source { snapshot, is_copied });
    if !view.shows(source.as_ref()) {
        let tracked: Vec<_> = branch.files().await?.into_iter().map(|(path, _)| path).collect();
        blocking(move || view.change_to(source.as_ref(), &tracked)).await?;
    }
    if let Some(check) = check {
        entered.briefing += &format!(" The project's tests run with:\n{}", text::quote(&check.command));
    }
    Ok(entered)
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
async fn note(run: &Run, text: String) {
    let id = run.task.clone();
    let noted = run.core.write(move |core, tx| {
        let number = tx.append(&id, Event::Note(core.masker.mask(&text)))?;
        match number % MIRROR_EVERY {
            0 => load_task(tx, &id).and_then(|task| lifecycle::mirror(core, tx, &task, Change::Progress)),
            _ => Ok(()),
        }
    });
    let _ = noted.await;
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T, Failure> {
    let done = tokio::task::spawn_blocking(work).await.unwrap_or_else(|error| Err(error.into()));
    done.map_err(|error| {
        tracing::warn!(%error, "an environment's files could not be written");
        // The error itself may name a path of this machine.
        let reason = format!("The environment's files could not be written: {}", error.kind());
        Failure::new(
            FailureKind::Environment,
            reason,
            "Check the disk and the permissions of the gateway's data folder.",
        )
    })
}
