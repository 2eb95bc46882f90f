//! Runs one short command in a sandbox with no network, and collects its output.

use std::{
    ffi::{OsStr, OsString},
    io,
    path::PathBuf,
    process::{Output, Stdio},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::{Child, Command},
};

use super::{Install, Layout, Mount, Sandbox, args::Arg, spawn, system};
use crate::Failure;

/// A command, and all that it may see.
#[derive(Debug)]
pub(crate) struct Confined {
    program: PathBuf,
    args: Vec<OsString>,
    env: Vec<(OsString, OsString)>,
    layout: Layout,
    folder: PathBuf,
    stdin: Vec<u8>,
    time_limit: Duration,
    output_limit: usize,
    sandbox: Sandbox,
}

/// Why a command gave no output. A command that ran and failed is no error here.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ConfinedError {
    #[error("{}. {}", .0.reason, .0.remedy)]
    Sandbox(Failure),
    #[error("`{0}` is not installed")]
    Missing(String),
    #[error("the command did not end within {0:?}")]
    TimedOut(Duration),
    #[error("the command printed more than {0} bytes")]
    TooMuchOutput(usize),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Confined {
    pub(crate) fn new(program: impl Into<PathBuf>) -> Self {
        Self {
            program: program.into(),
            args: Vec::new(),
            env: Vec::new(),
            layout: system::layout(),
            folder: "/".into(),
            stdin: Vec::new(),
            time_limit: Duration::from_secs(120),
            output_limit: 64 << 20,
            sandbox: Sandbox::On,
        }
    }

    pub(crate) fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub(crate) fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    pub(crate) fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.as_ref().to_owned(), value.as_ref().to_owned()));
        self
    }

    pub(crate) fn read(mut self, host: impl Into<PathBuf>, inside: impl Into<PathBuf>) -> Self {
        self.layout.add(inside, Mount::Read(host.into()));
        self
    }

    pub(crate) fn write(mut self, host: impl Into<PathBuf>, inside: impl Into<PathBuf>) -> Self {
        self.layout.add(inside, Mount::Write(host.into()));
        self
    }

    pub(crate) fn current_dir(self, inside: impl Into<PathBuf>) -> Self {
        Self { folder: inside.into(), ..self }
    }

    pub(crate) fn stdin(self, stdin: Vec<u8>) -> Self {
        Self { stdin, ..self }
    }

    pub(crate) fn time_limit(self, time_limit: Duration) -> Self {
        Self { time_limit, ..self }
    }

    /// For standard output and standard error, each.
    pub(crate) fn output_limit(self, output_limit: usize) -> Self {
        Self { output_limit, ..self }
    }

    /// With [`Sandbox::Off`] the mounts are ignored.
    pub(crate) fn sandbox(self, sandbox: Sandbox) -> Self {
        Self { sandbox, ..self }
    }

    /// The future is boxed, which keeps those of its many callers small.
    pub(crate) fn run(self) -> impl Future<Output = Result<Output, ConfinedError>> {
        Box::pin(self.output())
    }

    async fn output(mut self) -> Result<Output, ConfinedError> {
        let install = Install::find(&self.program)
            .ok_or_else(|| ConfinedError::Missing(self.program.display().to_string()))?;
        install.mount(&mut self.layout);
        let sandboxed = self.sandbox == Sandbox::On;
        let (mut command, mut args) = if sandboxed {
            let (command, mut args) = spawn::bubblewrap(&self.layout).map_err(ConfinedError::Sandbox)?;
            args.extend(["--chdir".into(), (&self.folder).into(), "--".into(), (&install.program).into()]);
            (command, args)
        } else {
            let mut command = Command::new(&install.program);
            command.current_dir(&self.folder);
            (command, Vec::new())
        };
        args.extend(self.args.iter().map(Arg::from));
        command
            .env_clear()
            .env("PATH", system::search_path(&install.search_first, sandboxed.then_some(&self.layout)))
            .env("HOME", if sandboxed { "/tmp" } else { "/nonexistent" })
            .env("LANG", "C.UTF-8")
            .envs(self.env)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());

        let mut started = spawn::spawn(command, args, sandboxed).await?;
        let output = tokio::time::timeout(
            self.time_limit,
            collect(&mut started.child, &self.stdin, self.output_limit),
        );
        let output = output.await.map_err(|_| ConfinedError::TimedOut(self.time_limit))??;
        if sandboxed && !output.status.success() && output.stderr.starts_with(b"bwrap: ") {
            return Err(ConfinedError::Sandbox(spawn::explain(&String::from_utf8_lossy(&output.stderr))));
        }
        Ok(output)
    }
}

async fn collect(child: &mut Child, input: &[u8], limit: usize) -> Result<Output, ConfinedError> {
    let stdin = child.stdin.take();
    let feed = async {
        if let Some(mut stdin) = stdin {
            // A command may end without reading all of it.
            let _ = stdin.write_all(input).await;
        }
        Ok(())
    };
    let ((), stdout, stderr) =
        tokio::try_join!(feed, read(child.stdout.take(), limit), read(child.stderr.take(), limit))?;
    Ok(Output { status: child.wait().await?, stdout, stderr })
}

async fn read(pipe: Option<impl AsyncRead + Unpin>, limit: usize) -> Result<Vec<u8>, ConfinedError> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        pipe.take((limit as u64).saturating_add(1)).read_to_end(&mut bytes).await?;
    }
    if bytes.len() > limit { Err(ConfinedError::TooMuchOutput(limit)) } else { Ok(bytes) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str) -> Confined {
        Confined::new("sh").arg("-c").arg(script)
    }

    #[tokio::test]
    async fn a_command_sees_its_mounts_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let script = "cat > made; touch /ro/no || echo $WORD; test -e $HOST || echo absent; grep -c : /proc/net/dev; \
                      grep Seccomp: /proc/self/status; unshare -U true || echo refused";
        let command = shell(script).write(folder.path(), "/rw").read(folder.path(), "/ro").current_dir("/rw");
        let command = command.env("WORD", "read-only").env("HOST", folder.path()).stdin(b"input".to_vec());
        let output = command.sandbox(Sandbox::On).run().await.unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout), "read-only\nabsent\n1\nSeccomp:\t2\nrefused\n");
        assert_eq!(std::fs::read(folder.path().join("made")).unwrap(), b"input");
    }

    #[tokio::test]
    async fn time_and_output_are_bounded() {
        let slow = shell("sleep 600").time_limit(Duration::from_millis(100)).run().await;
        assert!(matches!(slow, Err(ConfinedError::TimedOut(_))));
        assert!(matches!(shell("yes").output_limit(1000).run().await, Err(ConfinedError::TooMuchOutput(_))));
    }
}
