//! Runs git outside the sandbox, on repositories that only the gateway writes.

use std::{
    ffi::OsStr,
    fs::File,
    io,
    path::{Path, PathBuf},
    process::{Output, Stdio},
    time::Duration,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use secrecy::ExposeSecret;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::{ChildStdout, Command},
};

use super::{
    GitError,
    lifeline::Lifeline,
    remote::{LOGIN, Remote},
};

const TIME_LIMIT: Duration = Duration::from_mins(15);
const LARGEST_OUTPUT: usize = 1 << 30;
const LARGEST_STDERR: usize = 1 << 20;
pub(super) const PIECE: usize = 64 << 10;
/// Commands that only read, and end by themselves once nobody takes their output.
const READERS: [&str; 6] = ["cat-file", "config", "ls-tree", "merge-base", "rev-list", "rev-parse"];

/// Holds for every git command, in the sandbox too.
pub(super) const SETTINGS: [&str; 8] = [
    "core.useReplaceRefs=false",
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.fsync=committed",
    "gc.auto=0",
    "maintenance.auto=false",
    "commit.gpgSign=false",
    "submodule.recurse=false",
];

pub(super) struct Git {
    command: Box<Command>,
    repo: PathBuf,
    input: Vec<u8>,
    limit: usize,
    only_reads: bool,
}

impl Git {
    pub(super) fn new(repo: &Path, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        let mut command = Command::new("git");
        let args: Vec<_> = args.into_iter().collect();
        let only_reads =
            args.first().is_some_and(|verb| READERS.iter().any(|reader| verb.as_ref() == *reader));
        // A gateway that was started from a git hook inherits variables that name another repository.
        for name in [
            "GIT_WORK_TREE",
            "GIT_INDEX_FILE",
            "GIT_OBJECT_DIRECTORY",
            "GIT_ALTERNATE_OBJECT_DIRECTORIES",
            "GIT_NAMESPACE",
            "GIT_COMMON_DIR",
        ] {
            command.env_remove(name);
        }
        command
            .env("GIT_DIR", repo)
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .env("GIT_TERMINAL_PROMPT", "0")
            .env("LC_ALL", "C");
        command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting])).args(args);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        Self {
            command: Box::new(command),
            repo: repo.into(),
            input: Vec::new(),
            limit: LARGEST_OUTPUT,
            only_reads,
        }
    }

    /// A command that reads a person's checkout as their own git would.
    pub(super) fn in_checkout(checkout: &Path, args: &[&str]) -> Self {
        let mut git = Self::new(checkout, args).reaching(&Remote::new("", None));
        git.command.env_remove("GIT_DIR").current_dir(checkout);
        git
    }

    /// Reads standard input from a file, for what is too large to hold in memory.
    pub(super) fn reading(mut self, file: File) -> Self {
        self.command.stdin(file);
        self
    }

    /// Writes standard output to a file.
    pub(super) fn writing(mut self, file: File) -> Self {
        self.command.stdout(file);
        self
    }

    /// More output than this is [`GitError::TooLarge`].
    pub(super) fn limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    pub(super) fn input(self, input: impl Into<Vec<u8>>) -> Self {
        Self { input: input.into(), ..self }
    }

    pub(super) fn envs<'a>(mut self, variables: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        self.command.envs(variables);
        self
    }

    /// Lets the command talk to a remote from [`Remote::signed_in`]. The token travels in the environment, which other users cannot read.
    pub(super) fn reaching(mut self, remote: &Remote) -> Self {
        self.command.env("GIT_HTTP_LOW_SPEED_LIMIT", "1").env("GIT_HTTP_LOW_SPEED_TIME", "60");
        let Some(token) = &remote.token else {
            match std::env::var_os("GIT_CONFIG_GLOBAL") {
                Some(own) => self.command.env("GIT_CONFIG_GLOBAL", own),
                None => self.command.env_remove("GIT_CONFIG_GLOBAL"),
            };
            // Git runs outside the terminal's process group, where ssh would hang on a question.
            self.command.env("SSH_ASKPASS_REQUIRE", "force");
            self.command.env("SSH_ASKPASS", std::env::var_os("SSH_ASKPASS").unwrap_or("false".into()));
            for ((key, value), count) in remote.settings.iter().zip(1..) {
                self.command.env(format!("GIT_CONFIG_KEY_{}", count - 1), key);
                self.command.env(format!("GIT_CONFIG_VALUE_{}", count - 1), value.expose_secret());
                self.command.env("GIT_CONFIG_COUNT", format!("{count}"));
            }
            return self;
        };
        let header =
            format!("Authorization: Basic {}", STANDARD.encode(format!("{LOGIN}:{}", token.expose_secret())));
        self.envs([
            ("GIT_CONFIG_COUNT", "2"),
            ("GIT_CONFIG_KEY_0", "http.extraHeader"),
            ("GIT_CONFIG_VALUE_0", &*header),
            // Git would send the header on to wherever a redirect points.
            ("GIT_CONFIG_KEY_1", "http.followRedirects"),
            ("GIT_CONFIG_VALUE_1", "false"),
        ])
    }

    /// Whatever its exit status.
    pub(super) fn output(self) -> impl Future<Output = Result<Output, GitError>> {
        // Boxed, as every function that runs git would else hold all of this on the stack, many times over.
        Box::pin(self.run(read))
    }

    /// Shows its output to `visit` as it comes, and keeps none.
    pub(super) async fn each_piece(self, visit: impl FnMut(&[u8])) -> Result<(), GitError> {
        let repo = self.repo.clone();
        let output = Box::pin(self.run(move |pipe, limit| pass_on(pipe, limit, visit))).await?;
        if output.status.success() { Ok(()) } else { Err(GitError::of(&output, &repo)) }
    }

    async fn run<F>(mut self, take: impl FnOnce(Option<ChildStdout>, usize) -> F) -> Result<Output, GitError>
    where
        F: Future<Output = Result<Vec<u8>, GitError>>,
    {
        let unstarted = |error| GitError::Failed(format!("it could not be started ({error})"));
        let lifeline = match self.only_reads {
            true => None,
            false => Some(Lifeline::attach(&mut self.command).map_err(unstarted)?),
        };
        let mut child = self.command.spawn().map_err(unstarted)?;
        let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let feed = async {
            if let Some(mut stdin) = stdin {
                // The exit status tells why it stopped reading.
                let _ = stdin.write_all(&self.input).await;
            }
            Ok(())
        };
        let run = async {
            let ((), stdout, stderr) =
                tokio::try_join!(feed, take(stdout, self.limit), read(stderr, LARGEST_STDERR))?;
            Ok(Output { status: child.wait().await?, stdout, stderr })
        };
        let ended = tokio::time::timeout(TIME_LIMIT, run).await;
        let output =
            ended.unwrap_or_else(|_| Err(GitError::Failed("it did not end within 15 minutes".into())))?;
        if let Some(lifeline) = lifeline {
            lifeline.release().await;
        }
        Ok(output)
    }

    pub(super) async fn bytes(self) -> Result<Vec<u8>, GitError> {
        let repo = self.repo.clone();
        let output = self.output().await?;
        if output.status.success() { Ok(output.stdout) } else { Err(GitError::of(&output, &repo)) }
    }

    pub(super) async fn text(self) -> Result<String, GitError> {
        Ok(trimmed(&self.bytes().await?))
    }

    /// For commands that say no with exit status 1.
    pub(super) async fn answer(self) -> Result<Option<String>, GitError> {
        let repo = self.repo.clone();
        let output = self.output().await?;
        match output.status.code() {
            Some(0) => Ok(Some(trimmed(&output.stdout))),
            Some(1) => Ok(None),
            _ => Err(GitError::of(&output, &repo)),
        }
    }
}

pub(super) fn trimmed(output: &[u8]) -> String {
    String::from_utf8_lossy(output).trim().to_owned()
}

/// The commit that a name stands for.
pub(super) async fn resolve(repo: &Path, name: &str) -> Result<Option<String>, GitError> {
    Git::new(repo, ["rev-parse", "--quiet", "--verify", "--end-of-options", &format!("{name}^{{commit}}")])
        .answer()
        .await
}

async fn read(pipe: Option<impl AsyncRead + Unpin>, limit: usize) -> Result<Vec<u8>, GitError> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        pipe.take((limit as u64).saturating_add(1)).read_to_end(&mut bytes).await?;
    }
    if bytes.len() > limit { Err(GitError::TooLarge(limit)) } else { Ok(bytes) }
}

async fn pass_on(
    pipe: Option<ChildStdout>,
    limit: usize,
    mut visit: impl FnMut(&[u8]),
) -> Result<Vec<u8>, GitError> {
    let Some(mut pipe) = pipe else { return Ok(Vec::new()) };
    let (mut piece, mut room) = (Vec::with_capacity(PIECE), limit);
    while pipe.read_buf(&mut piece).await? > 0 {
        room = room.checked_sub(piece.len()).ok_or(GitError::TooLarge(limit))?;
        visit(&piece);
        piece.clear();
    }
    Ok(Vec::new())
}

/// The fields of output that was asked for with `-z`.
pub(super) fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|byte| *byte == 0).filter(|field| !field.is_empty())
}

/// Input for a command that was given `-z`.
pub(super) fn joined(fields: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<u8> {
    fields.into_iter().flat_map(|field| [field.as_ref(), b"\0"].concat()).collect()
}

pub(super) fn lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// Whether this is the full SHA-1 name of an object.
pub(super) fn is_id(text: &str) -> bool {
    text.len() == 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Runs file operations off the runtime's threads.
pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T, GitError> {
    Ok(tokio::task::spawn_blocking(work).await.map_err(io::Error::other)??)
}
