//! Writes a comment exactly once, although Gitea has no idempotency.
//!
//! Invariant: a write is in the ledger before it is sent. If its answer never came, the next try looks for
//! its marker among our own accounts' comments before it sends anything. What still slips through is
//! taken back by [`duplicates`].

use std::{sync::Arc, time::Duration};

use hopgate_forge_mirror::{Comment, ForgeError, Gitea, Marker, render::Rendered};
use hopgate_ledger::{AuditEntry, AuditKind, forge::Post};
use serde_json::json;

use super::{duplicates, issue};
use crate::{
    Error, Thread,
    core::Core,
    forge::{
        Forge,
        fault::{Fallible, Fault},
        inbound::said::Said,
        roster::{Roster, Speaker, lacks_access},
    },
    text,
};

/// How long Gitea may go on with a comment whose connection is gone.
const SETTLING_TIME: Duration = Duration::from_secs(3);

const RIVAL: &str = "another node is sending the same write";

/// A thread that has its issue.
pub(super) struct Outlet<'a> {
    pub(super) core: &'a Arc<Core>,
    pub(super) forge: &'a Forge,
    pub(super) thread: Thread,
    pub(super) repo: &'a str,
    pub(super) issue: u64,
    roster: Arc<Roster>,
}

/// A comment of ours that is on the forge.
pub(super) struct Posted {
    pub(super) comment: Comment,
    /// The account that may change it.
    pub(super) account: Gitea,
    /// Whether it is from the agent's own account.
    pub(super) is_own: bool,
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
        let Some(posted) = self.post_text(marker, agent, &render).await? else { return Ok(()) };
        self.attach(&posted.account, &posted.comment, &render(agent.filter(|_| !posted.is_own))).await
    }

    /// Like [`Outlet::post`], without the attachments. `None` if the comment needs nothing more.
    pub(super) async fn post_text(
        &self,
        marker: &Marker,
        agent: Option<&str>,
        render: impl Fn(Option<&str>) -> Rendered,
    ) -> Fallible<Option<Posted>> {
        let own = agent.and_then(|agent| self.forge.account_of(&self.roster, agent));
        let posted = |comment: Comment| {
            let is_own = !self.roster.is_system(&comment.user);
            let account = own.clone().filter(|_| is_own).unwrap_or_else(|| self.forge.gitea());
            Posted { comment, account, is_own }
        };
        let mut earlier = self.earlier(marker).await?;
        if let Some(landed) = self.landed(marker, earlier.as_ref()).await? {
            return Ok(Some(posted(landed)));
        }
        if earlier.as_ref().is_some_and(|earlier| earlier.comment.is_some()) {
            // It arrived, and somebody has deleted it.
            return Ok(None);
        }
        if let Some(own) = &own {
            match self.create(own, marker, earlier.take(), &render(None)).await {
                Err(Fault::Forge(error)) if lacks_access(&error) => {
                    tracing::warn!(agent, %error, "an agent's account cannot comment; the system account tries");
                }
                created => return Ok(created?.map(posted)),
            }
        }
        Ok(self.create(&self.forge.gitea(), marker, earlier, &render(agent)).await?.map(posted))
    }

    /// Gives a comment its final text and the attachments that go with that.
    pub(super) async fn complete(
        &self,
        marker: &Marker,
        posted: &Posted,
        rendered: &Rendered,
    ) -> Fallible<()> {
        let edited = self.edit(&posted.account, marker, posted.comment.id, rendered).await;
        edited.map_err(|fault| fault.of_extra("the list of a reply's files"))
    }

    async fn edit(&self, account: &Gitea, marker: &Marker, id: u64, rendered: &Rendered) -> Fallible<()> {
        let (thread, key, digest) =
            (self.thread.id.clone(), marker.key().to_owned(), text::digest([&rendered.body]));
        self.core.write(move |_, tx| Ok(tx.save_forge_post(&thread, &key, Some(id), &digest)?)).await?;
        let edited = account.edit_comment(self.repo, id, &rendered.body).await?;
        self.record(marker, &edited, text::digest([&rendered.body])).await?;
        self.attach(account, &edited, rendered).await
    }

    /// Posts a comment from the system account, or edits it to say this.
    pub(super) async fn keep(&self, marker: &Marker, rendered: &Rendered) -> Fallible<()> {
        let gitea = &self.forge.gitea();
        let mut earlier = self.earlier(marker).await?;
        let known = match earlier.as_ref().and_then(|earlier| earlier.comment) {
            Some(id) => Some(id),
            None => self.landed(marker, earlier.as_ref()).await?.map(|landed| landed.id),
        };
        if let Some(id) = known {
            match self.edit(gitea, marker, id, rendered).await {
                // Somebody has deleted it, and every task has a status.
                Err(Fault::Forge(ForgeError::NotFound)) => {
                    earlier = self.earlier(marker).await?.filter(|post| post.comment == Some(id))
                }
                edited => return edited,
            }
        }
        match self.create(gitea, marker, earlier, rendered).await? {
            Some(comment) => self.attach(gitea, &comment, rendered).await,
            None => Ok(()),
        }
    }

    async fn earlier(&self, marker: &Marker) -> Fallible<Option<Post>> {
        let (thread, key) = (self.thread.id.clone(), marker.key().to_owned());
        Ok(self.core.read(move |tx| Ok(tx.forge_post(&thread, &key)?)).await?)
    }

    /// The comment that an earlier try left.
    async fn landed(&self, marker: &Marker, earlier: Option<&Post>) -> Fallible<Option<Comment>> {
        let Some(earlier) = earlier else { return Ok(None) };
        settle_after(earlier, SETTLING_TIME).await;
        let mut comments = self.forge.gitea().comments(self.repo, self.issue).await?.into_iter();
        let landed = comments.find(|comment| {
            self.roster.marker(&comment.user, &comment.body).as_ref() == Some(marker)
                && earlier.comment.is_none_or(|known| known == comment.id)
        });
        // What landed may be an older try than the last, so its digest is its own unless it was edited.
        if let (Some(landed), None) = (&landed, earlier.comment) {
            let is_edited = landed.updated_at > landed.created_at;
            let digest = if is_edited { earlier.digest.clone() } else { text::digest([&landed.body]) };
            if !self.record(marker, landed, digest).await? {
                return Err(Error::Unavailable(RIVAL.into()).into());
            }
        }
        Ok(landed)
    }

    /// `None` if another node's comment came first.
    async fn create(
        &self,
        account: &Gitea,
        marker: &Marker,
        earlier: Option<Post>,
        rendered: &Rendered,
    ) -> Fallible<Option<Comment>> {
        let sending = account.comment(self.repo, self.issue, &rendered.body);
        let comment = attempt(self.core, (&self.thread.id, marker), earlier, &rendered.body, sending).await?;
        if self.record(marker, &comment, text::digest([&rendered.body])).await? {
            Ok(Some(comment))
        } else {
            duplicates::remove_comment(account, self.repo, comment.id).await.map(|()| None)
        }
    }

    /// Returns false, and records nothing, if the ledger has another comment for this marker.
    async fn record(&self, marker: &Marker, comment: &Comment, digest: String) -> Fallible<bool> {
        let (thread, key, id) = (self.thread.id.clone(), marker.key().to_owned(), comment.id);
        let detail =
            json!({ "did": "wrote", "marker": key, "issue": self.issue, "comment": id, "digest": digest });
        let entry = AuditEntry::new(&thread, AuditKind::Comment, &comment.user.login, &detail);
        let source = Said::comment(Speaker::Gateway, comment).source;
        let recorded = self.core.write(move |_, tx| {
            if tx.forge_post(&thread, &key)?.and_then(|post| post.comment).is_some_and(|other| other != id) {
                return Ok(false);
            }
            tx.audit(entry)?;
            // It stays ours even if an editor takes its marker away.
            tx.mark_processed(&source, "")?;
            tx.save_forge_post(&thread, &key, Some(id), &digest)?;
            Ok(true)
        });
        Ok(recorded.await?)
    }

    async fn attach(&self, account: &Gitea, comment: &Comment, rendered: &Rendered) -> Fallible<()> {
        let refused = |error| Fault::Forge(error).of_extra("an attachment");
        for (name, content) in &rendered.attachments {
            let there = account.attachments(self.repo, comment.id).await.map_err(refused)?;
            if !there.iter().any(|attachment| attachment.name == *name) {
                account.attach(self.repo, comment.id, name, content.as_bytes()).await.map_err(refused)?;
            }
        }
        Ok(())
    }
}

/// Stores that `body` is being sent, then sends it. It is not sent if another node has come after `earlier`.
pub(super) async fn attempt<T>(
    core: &Arc<Core>,
    (thread, marker): (&str, &Marker),
    earlier: Option<Post>,
    body: &str,
    sending: impl Future<Output = Result<T, ForgeError>>,
) -> Fallible<T> {
    let (id, key, digest) = (thread.to_owned(), marker.key().to_owned(), text::digest([body]));
    let ours = core.write(move |_, tx| {
        if tx.forge_post(&id, &key)? != earlier {
            return Err(Error::Unavailable(RIVAL.into()));
        }
        tx.save_forge_post(&id, &key, None, &digest)?;
        Ok(tx.forge_post(&id, &key)?)
    });
    let ours = ours.await?;
    let sent = sending.await;
    if sent.as_ref().is_err_and(|error| !error.may_have_landed()) {
        let (id, key) = (thread.to_owned(), marker.key().to_owned());
        let forgotten = core.write(move |_, tx| {
            if tx.forge_post(&id, &key)? == ours {
                tx.forget_forge_post(&id, &key)?;
            }
            Ok(())
        });
        forgotten.await?;
    }
    Ok(sent?)
}

/// Waits until an earlier try has had this long to land.
pub(super) async fn settle_after(earlier: &Post, time: Duration) {
    let age = Duration::from_millis(u64::try_from(hopgate_ledger::now() - earlier.at).unwrap_or(0));
    tokio::time::sleep(time.saturating_sub(age)).await;
}
