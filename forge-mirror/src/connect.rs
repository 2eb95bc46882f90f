//! Picks the implementation for a kind of forge.

use std::sync::Arc;

use crate::{
    access::ForgeAccess, error::ForgeError, forge::Forge, gitea::GiteaForge, github::GitHub, gitlab::GitLab,
    kind::ForgeKind,
};

/// A client for this forge. Nothing is sent yet.
pub fn connect(access: &ForgeAccess) -> Result<Arc<dyn Forge>, ForgeError> {
    Ok(match access.kind {
        ForgeKind::Gitea | ForgeKind::Forgejo => Arc::new(GiteaForge::connect(access)?),

        ForgeKind::GitHub => Arc::new(GitHub::new(access)?),

        ForgeKind::GitLab => Arc::new(GitLab::new(access)?),
    })
}
