//! Tries a pull request's merge in the repository's mirror, for the trigger `conflict`.

use async_trait::async_trait;
use hopgate_forge_mirror::model::Pull;
use hopgate_launchers::workspace::GitError;
use hopgate_ledger::Repository;

use super::{remote::Source, service::Changes};
use crate::mirror::triggers::MergeTester;

#[async_trait]
impl MergeTester for Changes {
    async fn conflicts(&self, pull: &Pull) -> Result<Option<Vec<String>>, GitError> {
        let mut source = Source::of_repo(self, &Repository::Forge(pull.item.repo.clone()))?;
        source.fetch(self).await?;
        source.mirror.conflicts(pull.head.sha.as_str(), pull.base.sha.as_str()).await
    }
}
