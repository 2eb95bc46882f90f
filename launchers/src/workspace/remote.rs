//! A repository to fetch from or push to, and how each use of it gets its token.

use std::{fmt::Debug, path::Path, sync::Arc};

use async_trait::async_trait;
use secrecy::{ExposeSecret, SecretString};

use super::GitError;

/// GitHub wants this name beside an App's token. The other forges go by the token alone.
pub(super) const LOGIN: &str = "x-access-token";

/// How git and the LFS client say that a token was turned down. A forge hides what a token may not see.
const SIGNS_OF_A_BAD_TOKEN: [&str; 8] = [
    "could not read username",
    "authentication failed",
    "error: 401",
    "error: 403",
    "rpc failed",
    "not found",
    "lfs server answered 40",
    "refusing to allow",
];

/// Gives out a token that may expire, or be replaced, while a [`Remote`] is kept.
#[async_trait]
pub trait TokenSource: Debug + Send + Sync {
    /// The token to use now. [`GitError::Refused`] if there will be none.
    async fn token(&self) -> Result<SecretString, GitError>;

    /// The remote has turned this token down.
    async fn discard(&self, token: &SecretString);
}

/// A repository to fetch from or push to.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Remote {
    /// Its address or absolute path.
    pub url: String,
    /// Sent over HTTP. With neither this nor a [`TokenSource`], git uses the operator's own settings and credentials.
    pub token: Option<SecretString>,
    source: Option<Arc<dyn TokenSource>>,
    /// Where pushes go, if not to `url`.
    pub(super) push_url: Option<String>,
    /// More git settings, which count where there is no token.
    pub(super) settings: Vec<(String, SecretString)>,
}

impl Remote {
    /// Makes a remote.
    pub fn new(url: impl Into<String>, token: Option<SecretString>) -> Self {
        Self { url: url.into(), token, source: None, push_url: None, settings: Vec::new() }
    }

    /// A remote that asks for its token at each use.
    pub fn with_tokens(url: impl Into<String>, source: Arc<dyn TokenSource>) -> Self {
        Self { source: Some(source), ..Self::new(url, None) }
    }

    /// The repository on this machine that holds this folder.
    pub fn local(folder: &Path) -> Self {
        Self::new(root_of(folder).to_string_lossy(), None)
    }

    pub(super) fn folder(&self) -> Option<&Path> {
        Some(Path::new(&self.url)).filter(|path| path.is_absolute())
    }

    pub(super) fn push_target(&self) -> &str {
        self.push_url.as_ref().unwrap_or(&self.url)
    }

    /// Gives `work` this remote with its token. If that is turned down and the source has another, `work` runs once
    /// more, so it must be harmless to repeat.
    pub(super) async fn signed_in<T, F>(&self, work: impl Fn(Self) -> F) -> Result<T, GitError>
    where
        F: Future<Output = Result<T, GitError>>,
    {
        let run = |token| Box::pin(work(Self { token, source: None, ..self.clone() }));
        let Some(source) = &self.source else { return run(self.token.clone()).await };
        let first = source.token().await?;
        let error = match run(Some(first.clone())).await {
            Err(error) if may_be_the_token(&error) => error,
            done => return done,
        };
        source.discard(&first).await;
        let second = source.token().await?;
        if second.expose_secret() == first.expose_secret() { Err(error) } else { run(Some(second)).await }
    }
}

fn may_be_the_token(error: &GitError) -> bool {
    let (GitError::Unreachable(said) | GitError::Refused(said)) = error else { return false };
    let said = said.to_lowercase();
    SIGNS_OF_A_BAD_TOKEN.iter().any(|sign| said.contains(sign))
}

/// The top of the working tree or bare repository that holds a folder, or else the folder itself.
pub(super) fn root_of(folder: &Path) -> &Path {
    let is_root = |path: &&Path| {
        path.join(".git").exists() || (path.join("HEAD").is_file() && path.join("objects").is_dir())
    };
    folder.ancestors().find(is_root).filter(|_| folder.is_dir()).unwrap_or(folder)
}
