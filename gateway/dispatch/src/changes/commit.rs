//! Commits what a turn changed, in its agent's name, and makes the `patch` artifact.

use std::sync::Arc;

use hopgate_forge_mirror::{defuse_closing_words_on, render};
use hopgate_launchers::{
    Failure,
    workspace::{Branch, Change, GitError, Landed, SubmoduleEdit},
};
use hopgate_ledger::{CommitId, Event, File, Stage, Task, Thread};
use hopgate_tasks::{Result, lifecycle};

use super::{
    author::{author, commit_audience},
    entries::{self, refresh_for},
    push::Push,
    remote, rounds,
    service::{Changes, branch_of, checkout, workspace},
    share::with_branch_of,
    stage::{advance, listed, report},
};
use crate::{failure, runtime::Run};

/// What a stage has made of a change.
#[derive(Default)]
pub(super) struct Committed {
    pub(super) notes: Vec<String>,
    patches: Vec<File>,
    push: Option<Push>,
    /// Whether there is a commit for the repository's check.
    needs_check: bool,
}

pub(super) async fn commit(changes: &Arc<Changes>, run: &Run, task: &Task, thread: &Thread) -> Result<()> {
    let (id, after) = (task.id.clone(), task.next.sent_back.last().copied().unwrap_or(0));
    let reply = changes.store.read_retrying(move |tx| Ok(tx.reply(&id, after, u64::MAX)?)).await?;
    let subject = hopgate_workflows::commit_subject(&reply);
    // Whatever a cancel cuts short here is made again or withdrawn before the next turn.
    let committed = run.cancel.run_until_cancelled(Box::pin(land(changes, task, thread, subject))).await;
    conclude(changes, run, committed).await
}

/// Records a stage's result, and goes on to the push. `None` is a stage that was cut short.
pub(super) async fn conclude(
    changes: &Arc<Changes>,
    run: &Run,
    committed: Option<Result<Committed, Failure>>,
) -> Result<()> {
    advance(changes, run, move |rules, tx, task| {
        let Committed { notes, patches, push, needs_check } = match &committed {
            Some(Ok(committed)) => committed,
            Some(Err(cause)) => return failure::settle(rules, tx, task, cause),
            None => return lifecycle::abandon(rules, tx, task),
        };
        notes.iter().try_for_each(|note| report(rules, tx, task, note))?;
        for patch in patches {
            tx.append(&task.id, Event::Artifact(patch.clone()))?;
        }
        task.next.stage = if *needs_check { Stage::Check } else { Stage::Push };
        Push::store(push.as_ref(), task)
    })
    .await
}

async fn land(
    changes: &Arc<Changes>,
    task: &Task,
    thread: &Thread,
    subject: Option<String>,
) -> Result<Committed, Failure> {
    let mut done = Committed::default();
    let (branch, checkout) = (branch_of(changes, task), checkout(changes, &workspace(changes, task)));
    // It has landed already if a crash came just after.
    let (mut landed, mut is_untouched) = (
        with_branch_of(changes, task, thread, branch.landed(&rounds::key(task))).await?,
        task.next.kept.is_some(),
    );
    if let (None, Some(entry)) = (&landed, &task.next.kept) {
        let refreshed = refresh_for(changes, task, thread).await?;
        done.notes.extend(refreshed.notes.into_iter().chain(refreshed.problem));
        landed = Box::pin(entries::adopt(changes, task, entry, thread)).await?;
    } else if landed.is_none() {
        let work = Box::pin(checkout.work(&branch)).await?;
        is_untouched = work.is_untouched;
        done.name("Nested repositories are left out of the commit", &work.nested);
        done.name(
            "These paths cannot be read or git does not allow them, so they are left out",
            &work.left_out,
        );
        if let Some(why) = work.unread_commits {
            done.notes.push(format!(
                "The agent's own commits cannot be taken, so its files are one: {}.",
                render::code(&why)
            ));
        }
        work.submodule_edits.into_iter().for_each(|edit| done.report_edit(changes, edit));
        if let Some(change) = work.change {
            landed = done.land(changes, task, thread, change, subject).await?;
        }
    }
    if !task.next.sent_back.is_empty() {
        landed = with_branch_of(changes, task, thread, rounds::landed(&branch, task)).await?;
    }
    if let Some(landed) = &landed {
        done.announce(changes, task, thread, landed).await?;
    }
    if task.terms.update && !has_base(&branch).await? {
        done.notes.push("The base is not merged in.".into());
    }
    // The change is safe by now, and the next turn makes the checkout again.
    if !is_untouched && let Err(error) = checkout.reset(&branch).await {
        tracing::warn!(%error, "a checkout could not be moved to its new commit");
    }
    Ok(done)
}

async fn has_base(branch: &Branch) -> Result<bool, GitError> {
    match branch.remote_tip(&branch.base().await?).await? {
        Some(base) => branch.contains(&branch.head().await?, &base).await,
        None => Ok(false),
    }
}

impl Committed {
    pub(super) fn with_notes(notes: Vec<String>) -> Self {
        Self { notes, ..Self::default() }
    }

    async fn land(
        &mut self,
        changes: &Arc<Changes>,
        task: &Task,
        thread: &Thread,
        change: Change,
        subject: Option<String>,
    ) -> Result<Option<Landed>, Failure> {
        let refreshed = refresh_for(changes, task, thread).await?;
        self.notes.extend(refreshed.notes.into_iter().chain(refreshed.problem));
        let (branch, author) = (refreshed.branch, author(changes, thread, &task.worker).await);
        let subject = match subject {
            _ if task.terms.update => update_subject(&branch.base().await?),
            Some(suggested) => render::title(&suggested),
            None => render::title(&changes.store.mask(&branch.subject_for(&change).await?)),
        };
        let audience = commit_audience(changes, thread).await;
        let tame = |text: &str| audience.plain(&defuse_closing_words_on(audience.kind(), text));
        let subject = tame(&subject);
        let clean = |message: &str| {
            let (suggested, rest) =
                (hopgate_workflows::commit_subject(message), hopgate_workflows::without_suggestions(message));
            match format!("{}\n\n{rest}", suggested.unwrap_or_default()).trim() {
                "" => subject.clone(),
                message => tame(&changes.store.mask(message)),
            }
        };
        let (key, message) = (rounds::key(task), message(&subject, task));
        let landing = with_branch_of(
            changes,
            task,
            thread,
            branch.land_commits(&key, change, &author, &message, &clean),
        )
        .await?;
        if landing.is_squashed {
            self.notes.push(
                "The agent's commits are joined into one, as they were too many or held conflict markers."
                    .into(),
            );
        }
        let unpinned = "These nested repositories or submodules are at commits that only the checkout has, which are left out";
        self.name(unpinned, &landing.unpinned);
        Ok(landing.landed)
    }

    /// Makes the patch of a change that has landed, and plans its push.
    pub(super) async fn announce(
        &mut self,
        changes: &Arc<Changes>,
        task: &Task,
        thread: &Thread,
        landed: &Landed,
    ) -> Result<(), Failure> {
        let branch = branch_of(changes, task);
        let limit = changes.store.config().rules.limits.artifact_size;
        match branch.patch_within(&landed.before, &landed.commit, limit).await {
            Ok(patch) => self.attach(changes, "patch", patch),
            Err(GitError::TooLarge(_)) => self.notes.push(
                "The patch is larger than `limits.artifact_size`, so only the branch has the change.".into(),
            ),
            Err(error) => return Err(error.into()),
        }
        if landed.withheld {
            self.notes.push(WITHHELD.into());
            return Ok(());
        }
        if landed.aside {
            self.notes.push(
                "This change conflicts with another in the thread, so it goes to a side branch.".into(),
            );
        }
        // The review loop checks its steps' commits itself.
        self.needs_check = !task.terms.keep_local && !only_follows(&branch, thread, landed).await?;
        if self.needs_check && !task.terms.is_entry && !remote::follows_origin(thread) {
            let push = Push::plan(changes, task, CommitId::stored(&landed.commit), landed.aside).await?;
            if push.holds_secret() && !self.notes.iter().any(|note| note == MASKED) {
                self.notes.push(
                    "One of the commits holds what looks like a secret, and commits are not masked.".into(),
                );
            }
            self.push = Some(push);
        }
        Ok(())
    }

    fn report_edit(&mut self, changes: &Changes, edit: SubmoduleEdit) {
        let name = format!("submodules/{}.patch", edit.path);
        let mut note = format!(
            "The submodule {} was edited. That is another repository, so the edit is not pushed. It stays in the checkout",
            render::code(&edit.path)
        );
        if let Some(patch) =
            edit.patch.filter(|patch| patch.len() <= changes.store.config().rules.limits.artifact_size)
        {
            note += &format!(", and the artifact {} has it", render::code(&name));
            self.attach(changes, &name, patch);
        }
        self.notes.push(note + ".");
    }

    fn attach(&mut self, changes: &Changes, name: &str, patch: Vec<u8>) {
        if patch.is_empty() {
            return;
        }
        let mut masked = File::new(name, "text/x-diff", patch.clone());
        changes.store.config().rules.masker.mask_file(&mut masked);
        if masked.content != patch {
            self.notes.push(MASKED.into());
        }
        self.patches.push(masked);
    }

    fn name(&mut self, what: &str, paths: &[String]) {
        if !paths.is_empty() {
            self.notes.push(format!("{what}: {}.", listed(paths)));
        }
    }
}

pub(crate) const WITHHELD: &str = "This change does not fit on the branch since commits were removed from it, so it \
                                   is not pushed. The task's `patch` has it; ask again to have it made anew.";
const MASKED: &str = "The change holds what looks like a secret, which the patch has masked.";

/// Whether a thread that has pushed nothing has only moved along its base, which is no change to propose.
async fn only_follows(branch: &Branch, thread: &Thread, landed: &Landed) -> Result<bool, GitError> {
    let is_unpushed = !remote::is_on_pull(thread) && branch.published().await? == branch.first().await?;
    match branch.remote_tip(&branch.base().await?).await? {
        Some(base) if is_unpushed => branch.contains(&base, &landed.commit).await,
        _ => Ok(false),
    }
}

pub(super) fn message(subject: &str, task: &Task) -> String {
    format!("{subject}\n\nHopgate-Task: {}\n", task.id)
}

pub(super) fn update_subject(base: &str) -> String {
    render::title(&format!("Merge branch '{base}'"))
}
