//! The system account's token for git, asked for at each use. An App's lasts an hour, and a turn may last longer.

use std::{fmt, sync::Arc};

use async_trait::async_trait;
use hopgate_forge_mirror::{Forge, ForgeError, RepoRef};
use hopgate_launchers::workspace::{GitError, Remote, TokenSource};
use secrecy::SecretString;

use crate::{mirror::Mirror, store::Store};

struct GitToken {
    store: Store,
    repo: RepoRef,
    url: String,
}

/// The remote of a forge repository under this name. Nothing is sent yet.
pub(super) fn remote_of(mirror: &Mirror, repo: &RepoRef) -> Remote {
    let url = mirror.forge.client().git_url(repo);
    Remote::with_tokens(
        url.clone(),
        Arc::new(GitToken { store: mirror.store.clone(), repo: repo.clone(), url }),
    )
}

impl GitToken {
    /// As it is configured now, so that a replaced token is used at once. One for another server must not go to ours.
    fn client(&self) -> Option<Arc<dyn Forge>> {
        let client = Mirror::on(&self.store, self.repo.forge())?.forge.system_account();
        (client.git_url(&self.repo) == self.url).then_some(client)
    }
}

#[async_trait]
impl TokenSource for GitToken {
    async fn token(&self) -> Result<SecretString, GitError> {
        let moved = || GitError::Unreachable("its forge has just been changed in the config".into());
        self.client().ok_or_else(moved)?.git_token(&self.repo).await.map_err(|error| {
            if let ForgeError::NotFound = error {
                GitError::Refused(format!("{} does not exist, or the App is not installed on it", self.repo))
            } else if let ForgeError::Invalid(why) = error {
                GitError::Refused(why)
            } else {
                GitError::Unreachable(error.to_string())
            }
        })
    }

    async fn discard(&self, token: &SecretString) {
        if let Some(client) = self.client() {
            client.discard_git_token(token).await;
        }
    }
}

impl fmt::Debug for GitToken {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("GitToken").field("repo", &self.repo).finish_non_exhaustive()
    }
}
