//! Works out what one turn's sandbox holds and where.

use crate::sandbox::Blank;
use std::{
    fs,
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::folder;
use crate::{
    AgentSpec, Failure, FailureKind, Registry, Sandbox, Turn,
    environment::Environment,
    registry::{Access, Origin},
    sandbox::{Install, Layout, Lent, Mount, masks, servers, system},
    table::Row,
};

/// How much of a package manager's settings or lock file is read.
const PROJECT_FILE_START: u64 = 64 << 10;

/// A turn's surroundings. Its paths are those that the CLI sees.
pub(super) struct Stage {
    /// `None` with no sandbox.
    pub(super) layout: Option<Layout>,
    pub(super) install: Install,
    /// How the CLI runs in the turn's image, if it has one.
    pub(super) lent: Option<Lent>,
    pub(super) home: PathBuf,
    pub(super) workspace: PathBuf,
    pub(super) input: Option<PathBuf>,
    pub(super) output: Option<PathBuf>,
    /// The turn's environment, and where its folder is. `None` with no sandbox too.
    pub(super) environment: Option<(Environment, PathBuf)>,
    /// `None` with no registries, and with no sandbox.
    pub(super) registries: Option<Arc<Access>>,
}

impl Stage {
    pub(super) async fn new(agent: &AgentSpec, row: &Row, turn: &Turn) -> Result<Self, Failure> {
        let install = find_program(agent, row)?;
        if agent.sandbox == Sandbox::Off {
            let Turn { home, workspace, input, output, .. } = turn.clone();
            return Ok(Self {
                layout: None,
                install,
                lent: None,
                home,
                workspace,
                input,
                output,
                environment: None,
                registries: None,
            });
        }
        let toolchains = turn.environment.as_ref().map_or(&[][..], |environment| &environment.read_paths);
        let lent = lend(turn, &install).await?;
        let mut layout = shared_layout(agent, row, &install, lent.as_ref(), toolchains)?;
        for path in &turn.read_paths {
            layout.share(path);
        }
        let mut place = |usual: &str, mount: Mount| {
            // The host may keep a CLI under the very same name, as development containers do.
            let taken = layout.uses(Path::new(usual));
            let inside = PathBuf::from(if taken { format!("/hopgate{usual}") } else { usual.to_owned() });
            layout.add(&inside, mount);
            inside
        };
        let home = place("/home/agent", Mount::Write(turn.home.clone()));
        let workspace = place(
            "/workspace",
            if turn.read_only { Mount::Read } else { Mount::Write }(turn.workspace.clone()),
        );
        let input = turn.input.clone().map(|folder| place("/input", Mount::Read(folder)));
        let output = turn.output.clone().map(|folder| place("/output", Mount::Write(folder)));
        let environment = turn.environment.clone().map(|environment| {
            let inside = place("/env", Mount::Write(environment.folder.clone()));
            (environment, inside)
        });

        if environment.is_some() {
            servers::provide(&mut layout);
        }

        // An agent can make `.git` a link in a workspace that had none, and a mount would follow it.
        let git = turn.workspace.join(".git");
        if !turn.writable_git && fs::symlink_metadata(&git).is_ok_and(|git| git.is_dir() || git.is_file()) {
            layout.add(workspace.join(".git"), Mount::Read(git));
        }
        let unhidden = |entry: &str| {
            let reason =
                format!("`{entry}` links out of the workspace, so it cannot be hidden from {}", row.title);
            Failure::new(FailureKind::Sandbox, reason, "Remove that link, or ask an agent of another CLI.")
        };
        masks::hide_in_workspace(&mut layout, &turn.workspace, &workspace, &row.hide).map_err(unhidden)?;
        if let Some(Environment { snapshot: Some(underlay), folder, .. }) = &turn.environment {
            let login = row.login.as_ref().and_then(|login| login.file.parent());
            let installed = underlay.below("workspace", &turn.workspace, None);
            let mut entries = row.hide.clone();
            entries.retain(|entry| turn.workspace.join(entry).symlink_metadata().is_err());
            masks::hide_in_workspace(&mut layout, &installed.lower, &workspace, &entries)
                .map_err(unhidden)?;
            layout.overlays = vec![
                installed,
                underlay.below("home", &turn.home, login),
                underlay.below("env", folder, None),
            ];
        }
        let registries = registry_access(&turn.registries, &turn.workspace, &mut layout)?;
        Ok(Self {
            layout: Some(layout),
            install,
            lent,
            home,
            workspace,
            input,
            output,
            environment,
            registries,
        })
    }

    /// The layout, if a sandbox for it could have been set up before the turn.
    pub(super) fn blank(&self, turn: &Turn) -> Option<Blank> {
        let own = [&turn.home, &turn.workspace].into_iter().chain(&turn.output).cloned().collect();
        let layout = self.layout.as_ref().filter(|_| self.environment.is_none() && self.input.is_none())?;
        Blank::of(layout, own, turn.spares.as_ref()?)
    }

    pub(super) fn loopback_registries(&self) -> Vec<(SocketAddr, Origin)> {
        self.registries.iter().flat_map(|access| access.loopback_listeners()).collect()
    }

    /// The folders on disk that the turn can write to.
    pub(super) fn writable(&self) -> Vec<PathBuf> {
        let environment = self.environment.iter().map(|(_, folder)| folder);
        [&self.home, &self.workspace].into_iter().chain(&self.output).chain(environment).cloned().collect()
    }
}

fn registry_access(
    registries: &[Registry],
    workspace: &Path,
    layout: &mut Layout,
) -> Result<Option<Arc<Access>>, Failure> {
    if registries.is_empty() {
        return Ok(None);
    }
    let read = |name: &str| {
        let start = folder::read(workspace, Path::new(name), PROJECT_FILE_START).unwrap_or_default();
        encoding_rs::UTF_8.decode(&start).0.into_owned()
    };
    Ok(Some(Arc::new(Access::new(registries, &read, layout)?)))
}

fn find_program(agent: &AgentSpec, row: &Row) -> Result<Install, Failure> {
    let program = agent.program.as_ref().unwrap_or(&row.program);
    Install::find(program).ok_or_else(|| {
        let name = program.file_name().unwrap_or_default().display();
        let flaw = match program.metadata() {
            _ if program.components().count() == 1 => "is not on the gateway's PATH",
            Ok(_) => "is not an executable file",
            Err(_) => "is not at the path that the config gives",
        };
        let verb = if agent.program.is_some() { "correct" } else { "set" };
        Failure::new(
            FailureKind::Error,
            format!("the agent `{}` needs `{name}`, which {flaw}", agent.name),
            format!("Install `{name}`, or {verb} this agent's `program`."),
        )
    })
}

async fn lend(turn: &Turn, install: &Install) -> Result<Option<Lent>, Failure> {
    let Some(image) = turn.environment.as_ref().and_then(|it| it.image.clone()) else { return Ok(None) };
    let install = install.clone();
    let lent = tokio::task::spawn_blocking(move || Lent::new(&image, &install)).await;
    lent.map_err(|error| Failure::new(FailureKind::Error, error.to_string(), "Ask again."))?.map(Some)
}

/// What all turns of an agent see of the host.
fn shared_layout(
    agent: &AgentSpec,
    row: &Row,
    install: &Install,
    lent: Option<&Lent>,
    toolchains: &[PathBuf],
) -> Result<Layout, Failure> {
    let mut layout = lent.map_or_else(system::layout, |lent| lent.layout.clone());
    for path in &agent.read_paths {
        if !path.exists() || path.parent().is_none() {
            let reason =
                format!("one of the `read_paths` of the agent `{}` does not exist or is `/`", agent.name);
            return Err(Failure::new(FailureKind::Sandbox, reason, "Correct it in the gateway's config."));
        }
        layout.share(path);
    }
    for path in toolchains.iter().filter(|_| lent.is_none()) {
        if !path.exists() || path.parent().is_none() {
            let reason = "one of `environments.read_paths` does not exist or is `/`";
            return Err(Failure::new(
                FailureKind::Environment,
                reason,
                "Correct it in the gateway's config.",
            ));
        }
        layout.share(path);
    }
    if lent.is_none() {
        install.mount(&mut layout);
    }
    for file in row.custom.iter().flat_map(|custom| custom.named_files()) {
        layout.share(file);
    }
    for (_, path) in system::certificates() {
        layout.share(&path);
    }
    for path in &agent.hidden {
        masks::hide(&mut layout, path);
    }
    Ok(layout)
}
