//! Writes a comment exactly once, although a forge cannot recognise a repeated request.
//!
//! Invariant: a write is in the ledger before it is sent. If its answer never came, the next try looks for
//! its marker among our own accounts' comments before it sends anything. What still slips through is
//! taken back by [`duplicates`].

use std::sync::Arc;

use hopgate_forge_mirror::{Forge, ForgeError, Marker, model::Comment, render::Rendered};
use hopgate_ledger::{AuditEntry, AuditKind, ItemRef, RepoRef, Thread, forge::Post};
use hopgate_tasks::text;

use super::{
    attempt::{LANDING_TIME, another_node_is_sending, attempt, wait_for_landing},
    duplicates, issue,
};
use crate::{
    forge::{Fallible, Fault, Roster, Speaker, lacks_access},
    mirror::{
        comment_record::{CommentAction, CommentRecord},
        restored,
        said::Said,
        service::Mirror,
    },
};

/// Writes to a thread's issue.
pub(super) struct Poster<'a> {
    pub(super) mirror: &'a Mirror,
    pub(super) thread: Thread,
    pub(super) item: ItemRef,
    pub(super) roster: Arc<Roster>,
}

/// A comment of ours that is on the forge.
pub(super) struct Posted {
    pub(super) comment: Comment,
    /// The account that may change it.
    pub(super) account: Arc<dyn Forge>,
    /// Whether it is from the agent's own account.
    pub(super) is_own: bool,
}

impl<'a> Poster<'a> {
    /// Opens the thread's issue if it has none.
    pub(super) async fn open(mirror: &'a Mirror, mut thread: Thread, repo: &RepoRef) -> Fallible<Self> {
        let roster = mirror.forge.roster().await?;
        if thread.issue.is_none() {
            thread = issue::open(mirror, &roster, &thread, repo).await?;
        }
        Ok(Self { mirror, item: thread.item().ok_or(Fault::IssueDeleted)?, thread, roster })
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
        self.attach(&*posted.account, &posted.comment, &render(agent.filter(|_| !posted.is_own))).await
    }

    /// Like [`Poster::post`], without the attachments. `None` if the comment needs nothing more.
    pub(super) async fn post_text(
        &self,
        marker: &Marker,
        agent: Option<&str>,
        render: impl Fn(Option<&str>) -> Rendered,
    ) -> Fallible<Option<Posted>> {
        let own = agent.and_then(|agent| self.mirror.forge.account_of(&self.roster, agent));
        let posted = |comment: Comment| {
            let is_own = !self.roster.is_system(&comment.user);
            let account =
                own.clone().filter(|_| is_own).unwrap_or_else(|| self.mirror.forge.system_account());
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
            match self.create(&**own, marker, earlier.take(), &render(None)).await {
                Err(Fault::Forge(error)) if lacks_access(&error) => {
                    tracing::warn!(agent, %error, "an agent's account cannot comment; the system account tries");
                    self.mirror.require_own_repo(&self.thread).await?;
                }
                created => return Ok(created?.map(posted)),
            }
        }
        Ok(self.create(self.mirror.forge.client(), marker, earlier, &render(agent)).await?.map(posted))
    }

    /// Gives a comment its final text and the attachments that go with that.
    pub(super) async fn complete(
        &self,
        marker: &Marker,
        posted: &Posted,
        rendered: &Rendered,
    ) -> Fallible<()> {
        let edited = self.edit(&*posted.account, marker, posted.comment.id, rendered).await;
        edited.map_err(|fault| fault.of_extra("the list of a reply's files"))
    }

    async fn edit(&self, account: &dyn Forge, marker: &Marker, id: u64, rendered: &Rendered) -> Fallible<()> {
        let body = self.body_of(rendered).await?;
        let (thread, key, digest) = (self.thread.id.clone(), marker.key().to_owned(), text::digest([&body]));
        self.mirror
            .store
            .write(move |_, tx| Ok(tx.save_forge_post(&thread, &key, Some(id), &digest)?))
            .await?;
        let edited = account.edit_comment(&self.item, id, &body).await?;
        self.record(marker, &edited, text::digest([&body])).await?;
        self.attach(account, &edited, rendered).await
    }

    /// What is sent. It promises attachments only where there can be any.
    async fn body_of(&self, rendered: &Rendered) -> Fallible<String> {
        let plain = (!self.mirror.forge.kind().has_attachments()).then(|| rendered.without_attachments());
        self.mirror.addressed(&self.thread.id, &plain.as_ref().unwrap_or(rendered).body).await
    }

    /// Posts a status comment from the system account, or edits it to say this.
    pub(super) async fn upsert_comment(&self, marker: &Marker, rendered: &Rendered) -> Fallible<()> {
        let rendered = &restored::with_seal(self.mirror, &self.thread, rendered).await?;
        let client = self.mirror.forge.client();
        let mut earlier = self.earlier(marker).await?;
        let known = match earlier.as_ref().and_then(|earlier| earlier.comment) {
            Some(id) => Some(id),
            None => self.landed(marker, earlier.as_ref()).await?.map(|landed| landed.id),
        };
        if let Some(id) = known {
            match self.edit(client, marker, id, rendered).await {
                // Somebody has deleted it, and every task has a status.
                Err(Fault::Forge(ForgeError::NotFound)) => {
                    self.mirror.require_own_repo(&self.thread).await?;
                    earlier = self.earlier(marker).await?.filter(|post| post.comment == Some(id));
                }
                edited => return edited,
            }
        }
        match self.create(client, marker, earlier, rendered).await? {
            Some(comment) => self.attach(client, &comment, rendered).await,
            None => Ok(()),
        }
    }

    /// The ledger's record of an earlier try at this write.
    pub(super) async fn earlier(&self, marker: &Marker) -> Fallible<Option<Post>> {
        let (thread, key) = (self.thread.id.clone(), marker.key().to_owned());
        Ok(self.mirror.store.read(move |tx| Ok(tx.forge_post(&thread, &key)?)).await?)
    }

    /// The comment that an earlier try left.
    async fn landed(&self, marker: &Marker, earlier: Option<&Post>) -> Fallible<Option<Comment>> {
        let Some(earlier) = earlier else { return Ok(None) };
        wait_for_landing(&self.mirror.store, earlier, LANDING_TIME).await;
        let mut comments = self.mirror.forge.client().comments(&self.item).await?.into_iter();
        let landed = comments.find(|comment| {
            self.roster.marker(&comment.user, &comment.body).as_ref() == Some(marker)
                && earlier.comment.is_none_or(|known| known == comment.id)
        });
        // What landed may be an older try than the last, so its digest is its own unless it was edited.
        if let (Some(landed), None) = (&landed, earlier.comment) {
            let is_edited = landed.updated_at > landed.created_at;
            let digest = if is_edited { earlier.digest.clone() } else { text::digest([&landed.body]) };
            if !self.record(marker, landed, digest).await? {
                return Err(another_node_is_sending().into());
            }
        }
        Ok(landed)
    }

    /// `None` if another node's comment came first.
    async fn create(
        &self,
        account: &dyn Forge,
        marker: &Marker,
        earlier: Option<Post>,
        rendered: &Rendered,
    ) -> Fallible<Option<Comment>> {
        let body = self.body_of(rendered).await?;
        let sending = account.comment(&self.item, &body);
        let comment = attempt(&self.mirror.store, (&self.thread.id, marker), earlier, &body, sending).await?;
        if self.record(marker, &comment, text::digest([&body])).await? {
            Ok(Some(comment))
        } else {
            duplicates::remove_comment(account, &self.item, comment.id).await.map(|()| None)
        }
    }

    /// Returns false, and records nothing, if the ledger has another comment for this marker.
    async fn record(&self, marker: &Marker, comment: &Comment, digest: String) -> Fallible<bool> {
        let (thread, key, id) = (self.thread.id.clone(), marker.key().to_owned(), comment.id);
        let detail = CommentRecord {
            did: CommentAction::Wrote,
            comment: id,
            issue: Some(self.item.number),
            marker: Some(key.clone()),
            digest: Some(digest.clone()),
        };
        let entry =
            AuditEntry::new(&thread, AuditKind::Comment, &comment.user.login, &serde_json::json!(detail));
        let source = Said::comment(self.mirror.forge.name(), Speaker::Gateway, comment).source;
        let recorded = self.mirror.store.write(move |_, tx| {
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

    /// Posts what was to be attached as further comments, each once.
    pub(super) async fn continue_in_comments(
        &self,
        account: &dyn Forge,
        rendered: &Rendered,
    ) -> Fallible<()> {
        for (marker, part) in rendered.continuations() {
            let earlier = self.earlier(&marker).await?;
            if earlier.as_ref().is_none_or(|earlier| earlier.comment.is_none())
                && self.landed(&marker, earlier.as_ref()).await?.is_none()
            {
                self.create(account, &marker, earlier, &part).await?;
            }
        }
        Ok(())
    }

    async fn attach(&self, account: &dyn Forge, comment: &Comment, rendered: &Rendered) -> Fallible<()> {
        if !self.mirror.forge.kind().has_attachments() {
            return self.continue_in_comments(account, rendered).await;
        }
        let refused = |error| Fault::Forge(error).of_extra("an attachment");
        for (name, content) in &rendered.attachments {
            let there = account.attachments(&self.item, comment.id).await.map_err(refused)?;
            if !there.iter().any(|attachment| attachment.name == *name) {
                account.attach(&self.item, comment.id, name, content.as_bytes()).await.map_err(refused)?;
            }
        }
        Ok(())
    }
}
