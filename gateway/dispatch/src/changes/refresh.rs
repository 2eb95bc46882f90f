//! Brings a thread's branch up to date with the remote.

use std::sync::Arc;

use hopgate_forge_mirror::{
    model::{Pull, PullState},
    render::code,
};
use hopgate_launchers::{
    Failure,
    workspace::{Branch, Followed, Following, GitError},
};
use hopgate_ledger::{Task, Thread};
use hopgate_tasks::{lifecycle::GATEWAY, rows::load_thread};

use super::{
    author::author,
    cancel,
    remote::{self, Place, Source},
    service::{Changes, branch, failed},
    share::with_branch,
    stage::listed,
};

const DROPPED: &str = "History was replaced, and this thread's unpushed commits do not fit on it. They are dropped; \
                       their tasks' `patch` artifacts have the changes.";

/// How far a branch goes along with the remote.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Follow {
    /// It also follows its base, and starts again there once its pull request is merged or turned down.
    Base,
    /// The same for a turn that changes nothing, which may be asked about a change that was turned down.
    Reading,
    /// It only takes up what was pushed to it. The review loop judges commits, which must not move under it.
    Pushes,
}

impl Follow {
    pub(super) fn of(task: &Task) -> Self {
        match (task.terms.keep_local, task.terms.read_only) {
            (true, _) => Self::Pushes,
            (false, true) => Self::Reading,
            (false, false) => Self::Base,
        }
    }
}

/// A branch that is as fresh as it can be.
pub(crate) struct Refreshed {
    pub(crate) branch: Branch,
    /// Why it is not in step with the remote.
    pub(crate) problem: Option<String>,
    /// What else the thread should be told.
    pub(super) notes: Vec<String>,
    /// `None` if the remote could not be reached.
    pub(super) place: Option<Place>,
}

/// Starts the thread's branch if it is new, and takes up what has happened on the remote.
/// An unreachable remote stops only a new branch.
pub(crate) async fn refresh(
    changes: &Arc<Changes>,
    thread: &Thread,
    follow: Follow,
) -> Result<Refreshed, Failure> {
    let branch = branch(changes, &thread.id);
    // A fetch from the old name's new owner would look as if the branch had been deleted.
    if let Some(mirror) = changes.mirror_of(thread) {
        Box::pin(mirror.keep_up_with_rename(thread)).await;
    }
    match with_branch(changes, thread, catch_up(changes, &thread.id, follow)).await {
        Ok((refreshed, _)) => Ok(refreshed),
        Err(error @ GitError::Unreachable(_)) if branch.exists().await? => {
            let problem = Some(format!("The branch may be out of date, as {error}"));
            Ok(Refreshed { branch, problem, notes: Vec::new(), place: None })
        }
        Err(error) => Err(error.into()),
    }
}

/// [`refresh`] for whoever has the branch already. Where nothing has moved, it costs one request to git's server.
pub(super) async fn catch_up(
    changes: &Arc<Changes>,
    id: &str,
    follow: Follow,
) -> Result<(Refreshed, Source), GitError> {
    // Another seat may have renamed the branch since this one's task was launched.
    let (branch, id) = (branch(changes, id), id.to_owned());
    let mut thread = changes.store.read_retrying(move |tx| load_thread(tx, &id)).await.map_err(failed)?;
    let mut notes = Vec::new();
    if branch.exists().await? && !cancel::withdraw(changes, &thread, &branch).await? {
        notes.push(DROPPED.to_owned());
    }

    let mut source = Source::of(changes, &thread).await?;
    let also = remote::own_pull_ref(&thread);
    let ((), pull) =
        tokio::try_join!(source.fetch_with(changes, also.as_deref()), remote::pull_of(changes, &thread))?;
    let mut place = Place::of(&source.mirror, &thread, pull.clone()).await?;
    if thread.restarted > 0 && !branch.has_started_over(thread.restarted).await? {
        let is_pushed = match &place.target {
            Some(target) => source.mirror.tip(&target.branch).await?.is_some(),
            None => false,
        };
        if place.pull.is_none() && (is_pushed || thread.branch.is_some()) {
            thread = rename(changes, &source, thread, None).await?;
            place = Place::of(&source.mirror, &thread, None).await?;
        }
        let (commit, base) = source.start(&thread, &place).await?;
        source.mirror.complete(&source.remote, &commit).await?;
        branch.start_over(thread.restarted, &source.mirror, &commit, &base).await?;
    } else if !branch.exists().await? {
        let (commit, base) = source.start(&thread, &place).await?;
        source.mirror.complete(&source.remote, &commit).await?;
        branch.start(&source.mirror, &commit, &base).await?;
    }

    let is_ours = |pull: &Pull| {
        place.pull.is_some()
            || place
                .target
                .as_ref()
                .is_some_and(|target| [&pull.head.name, &pull.head.label].contains(&&target.branch))
    };
    let open = pull.clone().filter(|pull| pull.is_open() && is_ours(pull) && follow != Follow::Pushes);
    // A deleted branch closes its pull request too, and its name is free again.
    let is_rejected =
        match pull.as_ref().filter(|pull| pull.state == PullState::Closed && place.pull.is_none()) {
            Some(pull) => follow == Follow::Base && source.mirror.tip(&pull.head.name).await?.is_some(),
            None => false,
        };
    let merged =
        pull.filter(|pull| follow != Follow::Pushes && (pull.is_merged() || is_rejected) && is_ours(pull));
    let mut following = Following::default();
    if let Some(pull) = &merged {
        // The merge may be newer than the fetch that ran beside the question.
        source.fetch_with(changes, also.as_deref()).await?;
        if source.mirror.tip(&pull.base.name).await?.is_some() {
            branch.set_base(&pull.base.name).await?;
        }
        following.merged = Some(pull.head.sha.to_string());
    } else if let Some(pull) = place.pull.as_ref().or(open.as_ref()) {
        branch.set_base(&pull.base.name).await?;
    }
    let base = branch.base().await?;
    let base_tip = source.mirror.tip(&base).await?;
    if let Some(tip) = &base_tip {
        source.mirror.complete(&source.remote, tip).await?;
    }
    // A thread that was started at a tag or a commit stays there.
    let is_pinned = thread.git_ref.as_ref().is_some_and(|name| *name != base);
    following.base = follow != Follow::Pushes && !is_pinned && place.pull.is_none();
    following.tracked.clone_from(&place.tracked);
    let followed =
        branch.catch_up(&source.mirror, &following, &author(changes, &thread, GATEWAY).await).await?;

    if let Some(pull) = &merged {
        thread = rename(changes, &source, thread, Some(base.clone())).await?;
        place = Place::of(&source.mirror, &thread, None).await?;
        notes.push(format!(
            "Pull request {} {}, so this starts from {}.",
            pull.link(),
            if is_rejected { "was closed without a merge" } else { "is merged" },
            code(&base)
        ));
    } else if followed == Followed::Restarted {
        notes.push(format!("The thread's branch was deleted, so this starts from {}.", code(&base)));
    }
    notes.extend((followed == Followed::Dropped).then(|| DROPPED.to_owned()));
    let problem = (followed == Followed::Conflict).then(|| {
        "What was pushed to the branch meanwhile conflicts with this thread's unpushed commits.".into()
    });

    let absent = branch.fetch_lfs(&source.mirror, &source.remote, &branch.head().await?).await?;
    if !absent.is_empty() {
        notes.push(format!("These LFS files could not be fetched, and stay pointers: {}.", listed(&absent)));
    }
    // The agent may merge the base in.
    if let Some(tip) = branch.remote_tip(&base).await? {
        branch.fetch_lfs(&source.mirror, &source.remote, &tip).await?;
    }
    Ok((Refreshed { branch, problem, notes, place: Some(place) }, source))
}

/// Gives a thread a branch name that is free, for its next pull request, and with `base` another start.
async fn rename(
    changes: &Arc<Changes>,
    source: &Source,
    thread: Thread,
    base: Option<String>,
) -> Result<Thread, GitError> {
    let short = remote::short_name(&thread).unwrap_or_default();
    let last = thread.branch.as_ref().and_then(|name| name.rsplit_once(&format!("{short}-"))?.1.parse().ok());
    let mut number: u32 = last.unwrap_or(1);
    let name = loop {
        number = number.saturating_add(1);
        let name = remote::own_name(&source.mirror, &format!("{short}-{number}")).await?;
        if source.mirror.tip(&name).await?.is_none() {
            break name;
        }
    };
    let renamed = changes.store.write_retrying(move |_, tx| {
        let mut thread = load_thread(tx, &thread.id)?;
        (thread.branch, thread.git_ref) = (Some(name.clone()), base.clone().or(thread.git_ref));
        tx.save_thread(&thread)?;
        Ok(thread)
    });
    renamed.await.map_err(failed)
}
