//! Tries the sandbox, and an agent's program in it, the same way that a turn would. No model is called.

use std::{path::PathBuf, time::Duration};

use tokio::io::AsyncReadExt;

use super::{job, stage::Stage};
use crate::{
    AgentSpec, Failure, FailureKind, Payer, Turn,
    endpoint::Endpoint,
    sandbox::{Exit, Job, Pipes, Process, system},
    text,
};

const TIME_LIMIT: Duration = Duration::from_secs(120);
const MAX_OUTPUT: u64 = 16 << 10;

/// What trying an agent's program showed.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Trial {
    /// Where the program is.
    pub program: PathBuf,
    /// What it says to `--version`. A user's own launcher is not asked.
    pub version: Option<String>,
    /// The version that hopgate's tests run. `None` if they do not run this CLI.
    pub tested_version: Option<String>,
    /// The packages that some of its tools need, and whose programs it cannot see.
    pub missing_packages: Vec<String>,
}

/// Starts an empty sandbox with the flags that turns use.
pub async fn probe_sandbox() -> Result<(), Failure> {
    let (process, _) = Process::open(Some(system::layout())).await?;
    process.close().await;
    Ok(())
}

impl AgentSpec {
    /// Checks that the agent has a login, or asks its model's server for its list of models, which is free.
    /// `true` if the server gave that list, and so accepts the key.
    pub async fn try_model(&self) -> Result<bool, Failure> {
        let no_login = |reason: &str| Failure::new(FailureKind::Login, reason, self.login_remedy());
        let endpoint = match (self.payer(), Endpoint::of(self)) {
            (Payer::Missing, _) => return Err(no_login("it has no login and no key")),
            (Payer::Login(file), _) if std::fs::read(&file).unwrap_or_default().is_empty() => {
                return Err(no_login("its login file is empty or cannot be read"));
            }
            (Payer::Login(_) | Payer::Environment(_), _) | (_, None) => return Ok(false),
            (_, Some(endpoint)) => endpoint,
        };
        let Some(request) = endpoint.list_models(self.row().and_then(|row| row.key_check.as_ref())) else {
            return Ok(false);
        };
        match endpoint.send(request, drop).await {
            Ok(_) => Ok(true),
            Err(rejection) if rejection.unreachable => {
                let remedy = "Check the agent's `base_url`, and the gateway's network and `HTTPS_PROXY`.";
                Err(Failure::new(FailureKind::Error, rejection.trouble.message, remedy))
            }
            // A key may be good for calls and still be forbidden the list.
            Err(rejection) if rejection.trouble.kind == FailureKind::Login && rejection.status != 403 => {
                Err(rejection.trouble.into_failure(self))
            }
            Err(_) => Ok(false),
        }
    }

    /// Sets up this agent's sandbox and asks its CLI for its version. `None` for an agent with no program.
    pub async fn try_program(&self) -> Result<Option<Trial>, Failure> {
        let Some(row) = self.row() else { return Ok(None) };
        let fail = |reason: String| {
            let remedy = "Reinstall it, or add what it needs to the agent's `read_paths`.";
            Failure::new(FailureKind::Error, reason, remedy)
        };
        let folder = || tempfile::tempdir().map_err(|error| fail(format!("no temporary folder: {error}")));
        let (home, workspace) = (folder()?, folder()?);
        let turn = Turn { home: home.path().into(), workspace: workspace.path().into(), ..Turn::default() };
        let stage = Stage::new(self, row, &turn).await?;
        let (mut process, Pipes { stdout, stderr, .. }) = Process::open(stage.layout.clone()).await?;

        let (mut version, mut missing_packages) = (None, Vec::new());
        if row.custom.is_none() {
            let mut job = job::bare(self, &stage);
            job.args.push("--version".into());
            job.env.extend(self.env.clone());
            let missing = row.packages.iter().filter(|(program, _)| !sees(&stage, &job, program));
            missing_packages.extend(missing.map(|(_, package)| package.clone()));
            process.start(&job).await?;
            let (mut stdout, mut stderr) = (stdout.take(MAX_OUTPUT), stderr.take(MAX_OUTPUT));
            let (mut out, mut err) = (Vec::new(), Vec::new());
            let read = async { tokio::join!(stdout.read_to_end(&mut out), stderr.read_to_end(&mut err)) };
            let _ = tokio::time::timeout(TIME_LIMIT, read).await;
            let exit = process.close().await;
            if exit != Exit::Code(0) {
                let stderr = text::one_line(&String::from_utf8_lossy(&err));
                return Err(fail(format!(
                    "`{} --version` failed ({exit:?}): {stderr}",
                    job.program.display()
                )));
            }
            version = String::from_utf8_lossy(&out).lines().next().map(text::one_line);
        } else {
            process.close().await;
        }
        let (program, tested_version) = (stage.install.program, row.tested_version.clone());
        Ok(Some(Trial { program, version, tested_version, missing_packages }))
    }
}

/// Whether the job finds this program on its `PATH`.
fn sees(stage: &Stage, job: &Job, program: &str) -> bool {
    let shows = |path: &PathBuf| stage.layout.as_ref().is_none_or(|layout| layout.shows(path));
    let mut found = which::which_in_all(program, job.env.get("PATH"), "/").into_iter().flatten();
    found.any(|path| shows(&path) && path.canonicalize().is_ok_and(|path| shows(&path)))
}
