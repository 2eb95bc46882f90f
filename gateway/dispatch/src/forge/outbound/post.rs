//! Writes a comment exactly once, although Gitea has no idempotency.
//!
//! Invariant: a write is in the ledger before it is sent. If its answer never came, the next try looks for
//! its marker among our own accounts' comments before it sends anything.

use std::{sync::Arc, time::Duration};

use hopgate_forge_mirror::{Comment, ForgeError, Gitea, Marker, render::Rendered};
use hopgate_ledger::{AuditEntry, AuditKind, forge::Post};
use serde_json::json;

use super::issue;
use crate::{
    Thread,
    core::Core,
    forge::{
        Forge,
        fault::{Fallible, Fault},
        inbound::said::Said,
        roster::{Roster, Speaker, lacks_access},
    },
    text,
};

/// How long Gitea may go on with a write whose connection is gone.
const SETTLING_MILLIS: i64 = 3_000;

/// A thread that has its issue.
pub(super) struct Outlet<'a> {
    pub(super) core: &'a Arc<Core>,
    pub(super) forge: &'a Forge,
    pub(super) thread: Thread,
    pub(super) repo: &'a str,
    pub(super) issue: u64,
    roster: Arc<Roster>,
}

impl<'a> Outlet<'a> {
    /// Opens the thread's issue if it has none.
    pub(super) async fn open(
        core: &'a Arc<Core>,
        forge: &'a Forge,
        mut thread: Thread,
        repo: &'a str,
    ) -> Fallible<Self> {
        let roster = forge.roster().await?;
        if thread.issue.is_none() {
            thread = issue::open(core, forge, &roster, &thread, repo).await?;
        }
        Ok(Self { core, forge, issue: thread.issue.unwrap_or_default(), thread, repo, roster })
    }

    /// Posts a comment that never changes, from the agent's account if it has one that works.
    ///
    /// `render` is given the agent's name if the system account posts for it.
    pub(super) async fn post(
        &self,
        marker: &Marker,
        agent: Option<&str>,
        render: impl Fn(Option<&str>) -> Rendered,
    ) -> Fallible<()> {
        let own = agent.and_then(|agent| self.forge.account_of(&self.roster, agent));
        let earlier = self.earlier(marker).await?;
        if let Some(landed) = self.landed(marker, earlier.as_ref()).await? {
            let is_own = !self.roster.is_system(&landed.user);
            let rendered = render(agent.filter(|_| !is_own));
            return self
                .attach(own.as_ref().filter(|_| is_own).unwrap_or(&self.forge.gitea), &landed, &rendered)
                .await;
        }
        if earlier.is_some_and(|earlier| earlier.comment.is_some()) {
            // It arrived, and somebody has deleted it.
            return Ok(());
        }
        if let Some(own) = &own {
            match self.create(own, marker, &render(None)).await {
                Err(Fault::Forge(error)) if lacks_access(&error) => {
                    tracing::warn!(agent, %error, "an agent's account cannot comment; the system account tries");
                }
                posted => return posted,
            }
        }
        self.create(&self.forge.gitea, marker, &render(agent)).await
    }

    /// Posts a comment from the system account, or edits it to say this.
    pub(super) async fn keep(&self, marker: &Marker, rendered: &Rendered) -> Fallible<()> {
        let gitea = &self.forge.gitea;
        let earlier = self.earlier(marker).await?;
        let known = match earlier.as_ref().and_then(|earlier| earlier.comment) {
            Some(id) => Some(id),
            None => self.landed(marker, earlier.as_ref()).await?.map(|landed| landed.id),
        };
        if let Some(id) = known {
            let (thread, key, digest) =
                (self.thread.id.clone(), marker.key().to_owned(), text::digest([&rendered.body]));
            self.core.write(move |_, tx| Ok(tx.save_forge_post(&thread, &key, Some(id), &digest)?)).await?;
            match gitea.edit_comment(self.repo, id, &rendered.body).await {
                // Somebody has deleted it, and every task has a status.
                Err(ForgeError::NotFound) => {}
                edited => {
                    let edited = edited?;
                    self.record(marker, &edited, text::digest([&rendered.body])).await?;
                    return self.attach(gitea, &edited, rendered).await;
                }
            }
        }
        self.create(gitea, marker, rendered).await
    }

    async fn earlier(&self, marker: &Marker) -> Fallible<Option<Post>> {
        let (thread, key) = (self.thread.id.clone(), marker.key().to_owned());
        Ok(self.core.read(move |tx| Ok(tx.forge_post(&thread, &key)?)).await?)
    }

    /// The comment that an earlier try left.
    async fn landed(&self, marker: &Marker, earlier: Option<&Post>) -> Fallible<Option<Comment>> {
        let Some(earlier) = earlier else { return Ok(None) };
        settle_after(earlier).await;
        let mut comments = self.forge.gitea.comments(self.repo, self.issue).await?.into_iter();
        let landed = comments
            .find(|comment| self.roster.marker(&comment.user, &comment.body).as_ref() == Some(marker));
        if let (Some(landed), None) = (&landed, earlier.comment) {
            self.record(marker, landed, earlier.digest.clone()).await?;
        }
        Ok(landed)
    }

    async fn create(&self, account: &Gitea, marker: &Marker, rendered: &Rendered) -> Fallible<()> {
        let sending = account.comment(self.repo, self.issue, &rendered.body);
        let comment = attempt(self.core, &self.thread.id, marker, &rendered.body, sending).await?;
        self.record(marker, &comment, text::digest([&rendered.body])).await?;
        self.attach(account, &comment, rendered).await
    }

    async fn record(&self, marker: &Marker, comment: &Comment, digest: String) -> Fallible<()> {
        let (thread, key, id) = (self.thread.id.clone(), marker.key().to_owned(), comment.id);
        let detail =
            json!({ "did": "wrote", "marker": key, "issue": self.issue, "comment": id, "digest": digest });
        let entry = AuditEntry::new(&thread, AuditKind::Comment, &comment.user.login, &detail);
        let source = Said::comment(Speaker::Gateway, comment).source;
        let recorded = self.core.write(move |_, tx| {
            tx.audit(entry)?;
            // It stays ours even if an editor takes its marker away.
            tx.hear(&source, "")?;
            Ok(tx.save_forge_post(&thread, &key, Some(id), &digest)?)
        });
        Ok(recorded.await?)
    }

    async fn attach(&self, account: &Gitea, comment: &Comment, rendered: &Rendered) -> Fallible<()> {
        for (name, content) in &rendered.attachments {
            if !account.attachments(self.repo, comment.id).await?.iter().any(|there| there.name == *name) {
                account.attach(self.repo, comment.id, name, content.as_bytes()).await?;
            }
        }
        Ok(())
    }
}

/// Stores that `body` is being sent, then sends it.
pub(super) async fn attempt<T>(
    core: &Arc<Core>,
    thread: &str,
    marker: &Marker,
    body: &str,
    sending: impl Future<Output = Result<T, ForgeError>>,
) -> Fallible<T> {
    let (id, key, digest) = (thread.to_owned(), marker.key().to_owned(), text::digest([body]));
    core.write(move |_, tx| Ok(tx.save_forge_post(&id, &key, None, &digest)?)).await?;
    let sent = sending.await;
    if sent.as_ref().is_err_and(|error| !error.may_have_landed()) {
        let (id, key) = (thread.to_owned(), marker.key().to_owned());
        core.write(move |_, tx| Ok(tx.forget_forge_post(&id, &key)?)).await?;
    }
    Ok(sent?)
}

/// Waits until an earlier try has either landed or never will.
pub(super) async fn settle_after(earlier: &Post) {
    let left = (earlier.at + SETTLING_MILLIS - hopgate_ledger::now()).clamp(0, SETTLING_MILLIS);
    tokio::time::sleep(Duration::from_millis(left.unsigned_abs())).await;
}
