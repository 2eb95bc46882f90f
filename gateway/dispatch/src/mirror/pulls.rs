//! A thread's one pull request: opening it, finding its head, and merging it.

use std::{sync::Arc, time::Duration};

use hopgate_forge_mirror::{
    Checks, ForgeError, Gitea, Marker, MergeStyle, NewPull, Pull, defuse_closing_words, render,
};
use hopgate_ledger::{AuditEntry, AuditKind, Tx};
use serde_json::json;

use super::{
    Forge, configured,
    fault::{Fallible, Fault, promptly},
    inbound,
    outbound::{Outgoing, PULL_MARKER, lane},
    roster::lacks_access,
};
use crate::{
    Error, Task, Thread,
    core::{Core, load_task, new_id, not_found},
    error::Result,
    lifecycle::LONGEST_SAID,
    request::is_local,
};

const LONGEST_SUMMARY: usize = 8_000;
/// How long a caller waits for a pull request that is still in the outbox.
const OPENING_PATIENCE: Duration = Duration::from_secs(60);

/// Where a thread's pull request stands.
#[derive(Debug, Clone)]
pub(crate) struct PullHead {
    pub(crate) number: u64,
    /// Where its branch lives. For a fork that is not the thread's repository.
    pub(crate) repo: String,
    pub(crate) branch: String,
    pub(crate) sha: String,
    pub(crate) base: String,
    pub(crate) open: bool,
}

impl Forge {
    /// Has the thread's pull request opened for a branch that was just pushed. The push itself updates an open one.
    pub(crate) fn pushed(&self, tx: &mut Tx, task: &Task, branch: &str, base: &str) -> Result<()> {
        let letter =
            Outgoing::Pull { task: task.id.clone(), branch: branch.to_owned(), base: base.to_owned() };
        Ok(tx.enqueue(&lane(&task.thread), &letter)?)
    }

    /// Opens a pull request for a workflow, or gives the open one from that branch this title and body.
    pub(crate) async fn open_or_update_pull(
        &self,
        core: &Arc<Core>,
        task: &Task,
        repo: &str,
        pull: NewPull<'_>,
    ) -> Result<Pull> {
        let repo = &repo.to_lowercase();
        let body =
            render::Rendered::notice(&Marker::new(PULL_MARKER, &task.thread), &core.masker.mask(pull.body))
                .body;
        let title = render::title(&core.masker.mask(pull.title));
        let pull = NewPull::new(pull.head, pull.base, &title, &body);
        let written = async {
            let written = match self.gitea().open_pull_from(repo, pull.head).await? {
                Some(open) => self.gitea().edit_pull(repo, open.number, pull.title, pull.body).await?,
                None => open_once(&self.gitea(), repo, pull).await?,
            };
            adopt(core, self, task, repo, &written, true).await?;
            Ok::<_, Fault>(written)
        };
        written.await.map_err(|fault| fault.for_caller(repo))
    }

    /// Has an agent say something on a pull request from [`Forge::open_or_update_pull`], once for each `key`.
    pub(crate) fn comment_on_pull(
        &self,
        tx: &mut Tx,
        repo: &str,
        number: u64,
        agent: &str,
        key: &str,
        text: &str,
    ) -> Result<()> {
        let thread = tx
            .thread_by_issue(repo, number)?
            .ok_or_else(|| not_found("pull request", &format!("{repo}#{number}")))?;
        if tx.mark_processed(&format!("workflow:{}:{key}", thread.id), "")? {
            let entry =
                AuditEntry::new(&thread.id, AuditKind::Comment, agent, &json!({ "did": "commented" }));
            tx.audit(entry.saying(Some(crate::text::cut(text, LONGEST_SAID))))?;
            tx.enqueue(
                &lane(&thread.id),
                &Outgoing::Comment { id: new_id(), agent: agent.into(), text: text.into() },
            )?;
        }
        Ok(())
    }

    /// The pull request that the thread is on, or else the one that was opened for it.
    pub(crate) async fn pull_head(&self, core: &Arc<Core>, thread: &Thread) -> Result<Option<PullHead>> {
        let repo = thread.repo.as_deref().unwrap_or_default();
        let pull = self.pull_of(core, thread).await.map_err(|fault| fault.for_caller(repo))?;
        Ok(pull.map(|pull| {
            let fork =
                || pull.head.repo.as_ref().map(|fork| fork.full_name.to_lowercase()).unwrap_or_default();
            PullHead {
                repo: if pull.is_from_fork() { fork() } else { repo.to_owned() },
                open: pull.state == "open",
                number: pull.number,
                branch: pull.head.name,
                sha: pull.head.sha,
                base: pull.base.name,
            }
        }))
    }

    pub(super) async fn pull_of(&self, core: &Core, thread: &Thread) -> Fallible<Option<Pull>> {
        let Some(repo) = thread.repo.as_ref().filter(|repo| !is_local(repo)) else { return Ok(None) };
        if let Some(own) = self.own_pull(repo, thread).await? {
            return Ok(Some(own));
        }
        let Some(number) = number_when_opened(core, &thread.id).await? else { return Ok(None) };
        promptly(async { Ok(Some(self.gitea().pull(repo, number).await?)) }).await
    }

    /// The pull request that the thread is on, until that has ended and the thread has a branch of its own.
    async fn own_pull(&self, repo: &str, thread: &Thread) -> Fallible<Option<Pull>> {
        let Some(number) = thread.issue.filter(|_| thread.is_pull) else { return Ok(None) };
        let pull = promptly(async { Ok(self.gitea().pull(repo, number).await?) }).await?;
        Ok(Some(pull).filter(|pull| thread.branch.is_none() || pull.state == "open"))
    }

    /// The style that is `configured`, or else the first that the repository allows.
    pub(crate) async fn merge_style(&self, repo: &str, configured: Option<MergeStyle>) -> Result<MergeStyle> {
        let found = promptly(async { Ok(self.gitea().repo(repo).await?) }).await;
        let allowed = found.map_err(|fault| fault.for_caller(repo))?.merge_styles();
        let names = Vec::from_iter(allowed.iter().map(|style| style.name())).join(", ");
        match (configured, allowed.first()) {
            (_, None) => {
                Err(Error::Invalid(format!("{repo} allows no merge style; turn one on in its settings")))
            }
            (Some(style), _) if !allowed.contains(&style) => Err(Error::Invalid(format!(
                "`merge_style` is \"{}\", and {repo} allows only {names}; change the one or the other",
                style.name()
            ))),
            (configured, Some(first)) => Ok(configured.unwrap_or(*first)),
        }
    }

    /// Merges the thread's pull request if its head is still `head` and its base `base`. Either way, says what happened.
    pub(crate) async fn merge(
        &self,
        core: &Arc<Core>,
        thread: &Thread,
        head: &str,
        base: &str,
        style: MergeStyle,
    ) -> Result<String, String> {
        let repo = thread.repo.as_deref().unwrap_or_default();
        let merged = async {
            let refused = |message: String| Err(Fault::Forge(ForgeError::Refused { status: 409, message }));
            let Some(pull) = self.pull_of(core, thread).await? else {
                return refused("the thread has no pull request".into());
            };
            if pull.base.name != base {
                return refused(format!("its base has changed to {}", render::code(&pull.base.name)));
            }
            // Without a branch rule, Gitea merges over a failed check.
            if let (Checks::Failing(names), false) = (self.gitea().checks(repo, head).await?, pull.merged) {
                return refused(format!("these checks have failed: {}", render::code(&names.join(", "))));
            }
            let title = format!("{} (#{})", defuse_closing_words(&pull.title), pull.number);
            self.gitea().merge(repo, pull.number, head, style, &title, "").await?;
            Ok(format!("Pull request #{} is merged.", pull.number))
        };
        merged.await.map_err(|fault| match fault {
            Fault::Forge(ForgeError::Refused { message, .. }) => format!("The merge was refused: {message}."),
            fault => format!("The merge failed: {fault}"),
        })
    }
}

async fn number_when_opened(core: &Core, thread: &str) -> Fallible<Option<u64>> {
    let waited = async {
        loop {
            let id = thread.to_owned();
            let state = core.read(move |tx| {
                let is_pull = |body: &String| matches!(serde_json::from_str(body), Ok(Outgoing::Pull { .. }));
                Ok((tx.waiting_outbox_bodies(&lane(&id))?.iter().any(is_pull), tx.pull_of(&id)?))
            });
            if let (false, number) = state.await? {
                return Ok(number);
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    tokio::time::timeout(OPENING_PATIENCE, waited).await.unwrap_or(Err(Fault::Slow))
}

/// Delivers [`Outgoing::Pull`].
pub(super) async fn open(
    core: &Arc<Core>,
    forge: &Forge,
    thread: &Thread,
    task: &str,
    branch: &str,
    base: &str,
) -> Fallible<()> {
    let (Some(repo), Some(issue)) = (&thread.repo, thread.issue) else { return Ok(()) };
    if forge.own_pull(repo, thread).await?.is_some() {
        return Ok(());
    }
    let (id, task) = (thread.id.clone(), task.to_owned());
    let read = core.read(move |tx| {
        let task = load_task(tx, &task)?;
        Ok((tx.opening(&id)?.unwrap_or_default(), tx.reply(&task.id, 0, u64::MAX)?, task))
    });
    let (opening, answer, task) = read.await?;
    let pull = match forge.gitea().open_pull_from(repo, branch).await? {
        Some(open) => open,
        None => {
            let summary = render::tame(render::cut(&answer, LONGEST_SUMMARY), true);
            let verb = if thread.is_pull { "Follows" } else { "Closes" };
            let body = Marker::new(PULL_MARKER, &thread.id).stamp(&format!("{verb} #{issue}\n\n{summary}"));
            let title = render::title(&opening.title);
            let pull = NewPull::new(branch, base, &title, &body);
            open_as(forge.account_of(&*forge.roster().await?, &task.worker), &forge.gitea(), repo, pull)
                .await?
        }
    };
    adopt(core, forge, &task, repo, &pull, false).await
}

/// Makes a pull request the task's thread's own, and says so there. With `rewritten`, copies its text anew.
async fn adopt(
    core: &Arc<Core>,
    forge: &Forge,
    task: &Task,
    repo: &str,
    pull: &Pull,
    rewritten: bool,
) -> Fallible<()> {
    let (roster, issue) = (forge.roster().await?, forge.gitea().issue(repo, pull.number).await?);
    let (task, repo, branch) = (task.clone(), repo.to_owned(), pull.head.name.clone());
    let adopted = core.write(move |core, tx| {
        let mut own = inbound::enter(core, tx, &roster, &repo, &issue)?;
        own.untrusted |= task.terms.untrusted;
        tx.save_thread(&own)?;
        if rewritten {
            inbound::keep_opening(core, tx, &own, &issue, false)?;
        }
        if own.id == task.thread || tx.pull_of(&task.thread)? == Some(issue.number) {
            return Ok(());
        }
        tx.set_pull(&task.thread, issue.number)?;
        let detail = json!({ "did": "opened", "repo": repo, "pull": issue.number, "branch": branch });
        tx.audit(AuditEntry::new(&task.thread, AuditKind::Comment, &task.worker, &detail).about(&task.id))?;
        configured(core)?.notice(
            tx,
            &task.thread,
            &format!("The change is in pull request {repo}#{}.", issue.number),
        )
    });
    Ok(adopted.await?)
}

async fn open_as(
    own: Option<Gitea>,
    system: &Gitea,
    repo: &str,
    pull: NewPull<'_>,
) -> Result<Pull, ForgeError> {
    if let Some(own) = own {
        match open_once(&own, repo, pull).await {
            Err(error) if lacks_access(&error) => {}
            opened => return opened,
        }
    }
    open_once(system, repo, pull).await
}

/// A try whose answer was lost may arrive between this one's look and its request. Its pull request then serves.
async fn open_once(account: &Gitea, repo: &str, pull: NewPull<'_>) -> Result<Pull, ForgeError> {
    match account.open_pull(repo, pull).await {
        Err(exists @ ForgeError::Refused { status: 409, .. }) => {
            account.open_pull_from(repo, pull.head).await?.ok_or(exists)
        }
        opened => opened,
    }
}
