//! What the steps that set Gitea up share: the administrator's client, and errors with remedies for `init`.

use anyhow::anyhow;
use hopgate_forge_mirror::{ForgeError, ForgeKind, Gitea};

use crate::init::steps::Steps;

pub(super) const LONGEST_LOGIN: usize = 40;

/// One of the gateway's accounts.
pub(super) struct Member {
    pub(super) login: String,
    /// `None` in a dry run, if its token is still to be made.
    pub(super) gitea: Option<Gitea>,
}

pub(super) struct Setup<'a> {
    pub(super) kind: ForgeKind,
    pub(super) admin: Gitea,
    /// With no credentials of its own.
    pub(super) server: Gitea,
    pub(super) steps: &'a mut Steps,
}

/// In a dry run the audit repository may not exist yet.
pub(super) fn or_none<T>(result: Result<T, ForgeError>) -> anyhow::Result<Option<T>> {
    match result {
        Err(ForgeError::NotFound) => Ok(None),
        result => result.map(Some).map_err(explained),
    }
}

pub(super) async fn explaining<T>(call: impl Future<Output = Result<T, ForgeError>>) -> anyhow::Result<T> {
    call.await.map_err(explained)
}

/// The usual remedies speak of a config that is not there yet.
pub(super) fn explained(error: ForgeError) -> anyhow::Error {
    if matches!(error, ForgeError::Redirected | ForgeError::Malformed(_)) {
        anyhow!("{error}; give --forge the server's own address, its `ROOT_URL`")
    } else if error.is_temporary() {
        anyhow!("{error}; check that the forge runs at that address, then run this again")
    } else {
        anyhow!("{error}")
    }
}
