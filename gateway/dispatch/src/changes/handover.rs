//! Gets a seat's checkout ready for a turn.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use hopgate_forge_mirror::render::code;
use hopgate_launchers::{
    Failure,
    workspace::{Branch, Checkout, GitError},
};
use hopgate_ledger::{Repository, Task, Thread};

use super::{
    author::named,
    entries::refresh_for,
    remote::Source,
    revision::Revision,
    service::{Changes, branch, branch_of, checkout, repository_of},
    set_aside,
    share::with_branch,
    stage::listed,
    submodules::Submodules,
};

/// A checkout that a turn can start in.
pub(crate) struct Ready {
    /// For the task, and for its agent.
    pub(crate) notes: Vec<String>,
    /// For its agent alone: the repository, the base, and how the branch stands to that.
    pub(crate) standing: String,
    /// The default branch, or for a local repository the thread's base.
    /// `None` if the remote is down and this node has never seen it.
    pub(crate) base: Option<Revision>,
    /// What is checked out.
    pub(crate) head: Revision,
    /// What the sandbox must see for git to work.
    pub(crate) read_paths: Vec<PathBuf>,
}

/// Brings a seat's checkout to the branch's tip. `hidden` is what the agent's sandbox hides of it.
pub(crate) async fn prepare(
    changes: &Arc<Changes>,
    task: &Task,
    thread: &Thread,
    workspace: &Path,
    hidden: &[String],
) -> Result<Ready, Failure> {
    let refreshed = refresh_for(changes, task, thread).await?;
    let (branch, mut notes) = (refreshed.branch, refreshed.notes);
    notes.extend(refreshed.problem);
    if refreshed.place.is_none() {
        // A turn can do without the remote, but not without its files: a pointer would stay in the checkout.
        let source = Source::of(changes, thread).await?;
        branch.fetch_lfs(&source.mirror, &source.remote, &branch.head().await?).await?;
    }
    let checkout = checkout(changes, workspace);
    if let Some(name) = task.terms.base.as_ref().filter(|_| task.terms.read_only) {
        let tip = branch.remote_tip(name).await?.ok_or_else(|| GitError::UnknownRef(name.clone()))?;
        let source = Source::of(changes, thread).await?;
        branch.fetch_lfs(&source.mirror, &source.remote, &tip).await?;
        checkout.reset_to(&branch.as_mirror(), &tip).await?;
        let ready = Box::pin(complete(changes, task, thread, &checkout, false)).await?;
        checkout.hide(hidden).await?;
        let standing = format!(
            "{} For this request, the checkout is its branch {}.",
            name_repository(thread)?,
            code(name)
        );
        return Ok(Ready { standing, ..ready });
    }
    let before = checkout.commit().ok();
    notes.extend(Box::pin(set_aside::before_turn(changes, task, thread)).await?);
    if !Box::pin(checkout.update(&branch)).await? {
        notes.push(
            "The checkout keeps an unfinished turn's changes, and so is behind the thread's branch.".into(),
        );
    }
    let is_due = refreshed.place.is_some() && before != Some(checkout.commit()?);
    let mut ready = Box::pin(complete(changes, task, thread, &checkout, is_due)).await?;
    ready.notes.splice(..0, notes);
    ready.standing = standing(thread, &branch).await?;
    if checkout.is_unfinished() {
        let note = "An earlier turn left a merge or a rebase under way. Nothing is pushed until it is finished or aborted.";
        ready.notes.push(note.into());
    }
    if task.terms.update {
        checkout.start_merge(&branch.base().await?, &named(changes, thread, &task.worker)).await?;
    }
    checkout.hide(hidden).await?;
    Ok(ready)
}

fn name_repository(thread: &Thread) -> Result<String, GitError> {
    let name = match repository_of(thread)? {
        Repository::Forge(repo) => repo.to_string(),
        // Where it lies on this machine is none of the agent's business.
        Repository::Local(folder) => folder.file_name().unwrap_or_default().to_string_lossy().into_owned(),
    };
    Ok(format!("The repository is {}.", code(&name)))
}

async fn standing(thread: &Thread, branch: &Branch) -> Result<String, GitError> {
    let (base, (behind, conflicts)) = (code(&branch.base().await?), branch.behind_base().await?);
    let mut standing = format!("{} The base of your branch is {base}.", name_repository(thread)?);
    if behind > 0 {
        standing += &format!(" The branch is {behind} commit(s) behind it.");
    }
    if !conflicts.is_empty() {
        standing += &format!(" The two conflict in {}.", listed(&conflicts));
    }
    Ok(standing)
}

/// Makes a new folder one commit of the thread's branch repository, for a check to run in.
pub(crate) async fn prepare_check(
    changes: &Arc<Changes>,
    task: &Task,
    thread: &Thread,
    workspace: &Path,
    commit: &str,
) -> Result<Ready, Failure> {
    let (branch, checkout) = (branch_of(changes, task), checkout(changes, workspace));
    let source = Source::of(changes, thread).await?;
    branch.fetch_lfs(&source.mirror, &source.remote, commit).await?;
    checkout.reset_to(&branch.as_mirror(), commit).await?;
    Box::pin(complete(changes, task, thread, &checkout, false)).await
}

/// [`Ready::base`], which is fetched if this node has never seen it.
pub(crate) async fn default_branch(changes: &Arc<Changes>, thread: &Thread) -> Result<Revision, Failure> {
    let branch = branch(changes, &thread.id);
    if changes.node.is_shared() && super::remote::is_local(thread) {
        with_branch(changes, thread, async { Ok(()) }).await?;
    }
    match base_of(changes, thread, &branch).await? {
        Some(known) => Ok(known),
        None => Revision::fetch(changes, &repository_of(thread)?).await,
    }
}

/// Adds the submodules to a checkout. If `is_due`, their repositories are fetched even where the commit is known.
async fn complete(
    changes: &Arc<Changes>,
    task: &Task,
    thread: &Thread,
    checkout: &Checkout,
    is_due: bool,
) -> Result<Ready, Failure> {
    let (branch, repo) = (branch_of(changes, task), &repository_of(thread)?);
    let base = base_of(changes, thread, &branch).await?;
    let mut head = Revision::new(repo, branch.as_mirror(), &checkout.commit()?);
    if task.terms.untrusted || thread.untrusted {
        // With no default branch to go by, a commit that does not exist vouches for nothing.
        let nothing = || Revision::new(repo, branch.as_mirror(), &"0".repeat(40));
        head.trusted = Some(Arc::new(base.clone().unwrap_or_else(nothing)));
    }
    let mut ready = Ready {
        notes: Vec::new(),
        standing: String::new(),
        base,
        head,
        read_paths: vec![branch.path().into()],
    };
    if checkout.may_have_submodules() {
        let mut submodules = Submodules::fetch(changes, &ready.head, &task.terms.caller, is_due).await?;
        ready.read_paths.extend(submodules.check_out(checkout).await?);
        ready.notes = submodules.notes;
    }
    Ok(ready)
}

async fn base_of(changes: &Changes, thread: &Thread, branch: &Branch) -> Result<Option<Revision>, Failure> {
    let repo = &repository_of(thread)?;
    if repo.is_local() {
        let name = branch.base().await?;
        let is_pinned = thread.git_ref.as_ref().is_some_and(|named| *named != name);
        let tip = branch.remote_tip(&name).await?.filter(|_| !is_pinned);
        return Ok(Some(Revision::new(repo, branch.as_mirror(), &tip.unwrap_or(branch.first().await?))));
    }
    let mirror = Source::of_repo(changes, repo)?.mirror;
    Ok(mirror.last_default().await?.map(|(_, commit)| Revision::new(repo, mirror, &commit)))
}
