//! Says whom the gateway's writes in a thread may notify.
//!
//! Invariant: a text passes the [`Audience`] last, and before its digest is recorded. So what is read back from the
//! forge is what the ledger knows.

use hopgate_forge_mirror::Audience;

use super::service::Mirror;
use crate::forge::Fallible;

impl Mirror {
    /// The accounts of the config, and whoever opened the thread's issue. An agent's name alone is no account.
    pub(crate) async fn audience(&self, thread: &str) -> Fallible<Audience> {
        let (roster, id) = (self.forge.roster().await?, thread.to_owned());
        let (thread, opening) = self.store.read(move |tx| Ok((tx.thread(&id)?, tx.opening(&id)?))).await?;
        // A loop's issue may be on another forge than its pull request.
        let is_here =
            thread.and_then(|it| it.item()).is_some_and(|item| item.repo.forge() == self.forge.name());
        let opener = opening.filter(|opening| is_here && !opening.ours).map(|opening| opening.author);
        Ok(Audience::new(self.forge.settings().kind, roster.logins().chain(opener.as_deref())))
    }

    /// A comment as it may be sent in the thread.
    pub(super) async fn addressed(&self, thread: &str, markdown: &str) -> Fallible<String> {
        // Most mention nobody, and need no look at the ledger.
        if Audience::nobody(self.forge.settings().kind).markdown(markdown) == markdown {
            return Ok(markdown.to_owned());
        }
        Ok(self.audience(thread).await?.markdown(markdown))
    }
}
