//! Runs git outside the sandbox, on repositories that only the gateway writes.

use std::{
    collections::HashMap,
    ffi::OsStr,
    path::{Path, PathBuf},
    process::{Output, Stdio},
    sync::{Arc, LazyLock, Mutex, PoisonError, Weak},
    time::Duration,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use secrecy::{ExposeSecret, SecretString};
use tokio::{io::AsyncWriteExt, process::Command, sync::OwnedMutexGuard};

use super::GitError;

const TIME_LIMIT: Duration = Duration::from_mins(15);

/// Holds for every git command, in the sandbox too.
pub(super) const SETTINGS: [&str; 7] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.fsync=committed",
    "gc.auto=0",
    "maintenance.auto=false",
    "commit.gpgSign=false",
    "submodule.recurse=false",
];

/// A repository to fetch from or push to.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Remote {
    /// Its address or absolute path.
    pub url: String,
    /// Sent over HTTP. Without one, git uses the operator's own settings and credentials.
    pub token: Option<SecretString>,
    /// Where pushes go, if not to `url`.
    pub(super) push_url: Option<String>,
    /// More git settings, which count where there is no token.
    pub(super) settings: Vec<(String, SecretString)>,
}

impl Remote {
    /// A remote with all its parts.
    pub fn new(url: impl Into<String>, token: Option<SecretString>) -> Self {
        Self { url: url.into(), token, push_url: None, settings: Vec::new() }
    }
}

pub(super) struct Git {
    command: Command,
    repo: PathBuf,
    input: Vec<u8>,
}

impl Git {
    pub(super) fn new(repo: &Path, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        let mut command = Command::new("git");
        // A gateway that was started from a git hook inherits variables that name another repository.
        for name in
            ["GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_NAMESPACE", "GIT_COMMON_DIR"]
        {
            command.env_remove(name);
        }
        command
            .env("GIT_DIR", repo)
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .env("GIT_TERMINAL_PROMPT", "0")
            .env("LC_ALL", "C");
        command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting])).args(args);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        Self { command, repo: repo.into(), input: Vec::new() }
    }

    /// A command that reads a person's checkout as their own git would.
    pub(super) fn in_checkout(checkout: &Path, args: &[&str]) -> Self {
        let mut git = Self::new(checkout, args).reaching(&Remote::new("", None));
        git.command.env_remove("GIT_DIR").current_dir(checkout);
        git
    }

    /// Makes `to` a new repository with hard links to the objects of `from`. It appears whole or not at all.
    pub(super) async fn clone_local(from: &Path, to: &Path, bare: bool) -> Result<(), GitError> {
        let parent = to.ancestors().nth(if bare { 1 } else { 2 }).unwrap_or(to);
        tokio::fs::create_dir_all(to.parent().unwrap_or(to)).await?;
        let scratch = tempfile::Builder::new().prefix(".clone").tempdir_in(parent)?;
        let made = scratch.path().join("repo");
        let kind = if bare { "--bare" } else { "--no-checkout" };
        let mut clone = Self::new(from, ["clone", "--quiet", "--local", "--template=", kind, "--"]);
        clone.command.env_remove("GIT_DIR").args([from, &made]);
        clone.text().await?;
        Ok(tokio::fs::rename(if bare { made } else { made.join(".git") }, to).await?)
    }

    pub(super) fn input(self, input: impl Into<Vec<u8>>) -> Self {
        Self { input: input.into(), ..self }
    }

    pub(super) fn envs<'a>(mut self, variables: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        self.command.envs(variables);
        self
    }

    /// Lets the command talk to a remote. The token travels in the environment, which other users cannot read.
    pub(super) fn reaching(mut self, remote: &Remote) -> Self {
        self.command.env("GIT_HTTP_LOW_SPEED_LIMIT", "1").env("GIT_HTTP_LOW_SPEED_TIME", "60");
        let Some(token) = &remote.token else {
            match std::env::var_os("GIT_CONFIG_GLOBAL") {
                Some(own) => self.command.env("GIT_CONFIG_GLOBAL", own),
                None => self.command.env_remove("GIT_CONFIG_GLOBAL"),
            };
            for ((key, value), count) in remote.settings.iter().zip(1..) {
                self.command.env(format!("GIT_CONFIG_KEY_{}", count - 1), key);
                self.command.env(format!("GIT_CONFIG_VALUE_{}", count - 1), value.expose_secret());
                self.command.env("GIT_CONFIG_COUNT", format!("{count}"));
            }
            return self;
        };
        let header =
            format!("Authorization: Basic {}", STANDARD.encode(format!("hopgate:{}", token.expose_secret())));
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
    pub(super) async fn output(mut self) -> Result<Output, GitError> {
        let mut child = self
            .command
            .spawn()
            .map_err(|error| GitError::Failed(format!("it could not be started ({error})")))?;
        let stdin = child.stdin.take();
        let feed = async {
            if let Some(mut stdin) = stdin {
                // The exit status tells why it stopped reading.
                let _ = stdin.write_all(&self.input).await;
            }
        };
        let both = tokio::time::timeout(TIME_LIMIT, async { tokio::join!(feed, child.wait_with_output()).1 });
        Ok(both.await.map_err(|_| GitError::Failed("it did not end within 15 minutes".into()))??)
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

/// Keeps this process's operations on one repository apart, and clears the locks that a crash left in it.
pub(super) async fn lock(repo: &Path) -> OwnedMutexGuard<()> {
    static LOCKS: LazyLock<Mutex<HashMap<PathBuf, Weak<tokio::sync::Mutex<()>>>>> =
        LazyLock::new(Mutex::default);
    let lock = {
        let mut locks = LOCKS.lock().unwrap_or_else(PoisonError::into_inner);
        locks.retain(|_, lock| lock.strong_count() > 0);
        let lock = locks.get(repo).and_then(Weak::upgrade).unwrap_or_default();
        locks.insert(repo.into(), Arc::downgrade(&lock));
        lock
    };
    let held = lock.lock_owned().await;
    let repo = repo.to_owned();
    let _ = tokio::task::spawn_blocking(move || remove_stale_locks(&repo)).await;
    held
}

fn remove_stale_locks(folder: &Path) {
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) && entry.file_name() != "objects" {
            remove_stale_locks(&entry.path());
        } else if entry.path().extension().is_some_and(|extension| extension == "lock") {
            // If it stays, git names it.
            let _ = std::fs::remove_file(entry.path());
        }
    }
}
