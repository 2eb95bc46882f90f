//! `/hopgate apply`: a task that commits the changes that reviews have suggested, with no turn.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use hopgate_forge_mirror::render;
use hopgate_launchers::{
    Failure, FailureKind,
    workspace::{Branch, GitError, Landed},
};
use hopgate_ledger::{Task, Thread};
use hopgate_tasks::{Result, lifecycle::GATEWAY};

use super::{
    author::{author, commit_audience},
    commit::{self, Committed},
    refresh::{Follow, refresh},
    remote,
    service::{Changes, failed},
    share::with_branch,
};
use crate::{
    findings::{Finding, LARGEST_FILE, Lines, ReviewLog, Whereabouts},
    runtime::Run,
};

/// What becomes of one suggestion.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Applied,
    AppliedBefore,
    Misfit,
    Overlaps,
}

/// The first stage of such a task.
pub(super) async fn apply(changes: &Arc<Changes>, run: &Run, task: &Task, thread: &Thread) -> Result<()> {
    let committed = run.cancel.run_until_cancelled(Box::pin(land(changes, task, thread))).await;
    commit::conclude(changes, run, committed).await
}

async fn land(changes: &Arc<Changes>, task: &Task, thread: &Thread) -> Result<Committed, Failure> {
    let refusal = |why: &str, remedy| Err(Failure::new(FailureKind::Error, why, remedy));
    let refreshed = refresh(changes, thread, Follow::of(task)).await?;
    if let Some(problem) = &refreshed.problem {
        return refusal(problem, "Nothing was applied; ask again when that is fixed.");
    }
    let open = remote::pull_of(changes, thread).await?.filter(|pull| pull.is_open()).map(|pull| pull.item);
    let own = changes
        .store
        .read_retrying(move |tx| Ok(open.as_ref().map(|item| tx.thread_by_item(item)).transpose()?));
    let own = own.await.map_err(failed)?.flatten().map(|pull| pull.id);
    let Some(pull) = own.filter(|pull| Some(pull) == task.terms.reviewed.as_ref()) else {
        return refusal("The pull request is not open.", "Ask an agent for the changes instead.");
    };
    let (landed, fates) =
        with_branch(changes, thread, commit(changes, task, thread, &refreshed.branch, pull)).await?;

    let mut done = Committed::with_notes(refreshed.notes);
    for (fate, lead) in [
        (Fate::Applied, "Applied"),
        (Fate::AppliedBefore, "Applied before"),
        (Fate::Misfit, "These no longer fit"),
        (Fate::Overlaps, "These overlap one that was applied, and no longer fit"),
    ] {
        let names = fates.iter().filter(|(_, own)| *own == fate);
        let names = Vec::from_iter(
            names.map(|(finding, _)| format!("finding {} ({})", finding.number, finding.place())),
        );
        done.notes.extend((!names.is_empty()).then(|| format!("{lead}: {}.", names.join(", "))));
    }
    if fates.len() < task.terms.apply.len() {
        done.notes.push("A later review has closed or withdrawn some of the suggestions.".into());
    }
    match landed {
        Some(landed) => done.announce(changes, task, thread, &landed).await?,
        None => done.notes.push("Nothing was committed.".into()),
    }
    Ok(done)
}

/// Makes one commit of the suggestions that fit. `pull` is the pull request's own thread.
async fn commit(
    changes: &Arc<Changes>,
    task: &Task,
    thread: &Thread,
    branch: &Branch,
    pull: String,
) -> Result<(Option<Landed>, Vec<(Finding, Fate)>), GitError> {
    let id = pull.clone();
    let log = changes.store.read_retrying(move |tx| ReviewLog::load(tx, &id)).await.map_err(failed)?;
    let before_a_crash = branch.landed(&task.id).await?;
    let (mut fates, mut by_path) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for finding in log.open().filter(|it| task.terms.apply.contains(&it.number) && it.suggestion.is_some()) {
        match &finding.applied_by {
            Some(by) if *by == task.id && before_a_crash.is_some() => {
                fates.push((finding.clone(), Fate::Applied))
            }
            Some(by) if is_on(branch, by).await? => fates.push((finding.clone(), Fate::AppliedBefore)),
            _ if before_a_crash.is_some() => fates.push((finding.clone(), Fate::Misfit)),
            _ => by_path.entry(finding.path.clone()).or_default().push(finding),
        }
    }
    let mut files = Vec::new();
    for (path, findings) in by_path {
        let content = branch.plain_file(&path, LARGEST_FILE).await?.unwrap_or_default();
        let (lines, mut edits) = (Lines::of(&content), Vec::<(Range<usize>, &str)>::new());
        for finding in findings {
            let fate = match (lines.as_ref().map(|lines| finding.find(lines)), &finding.suggestion) {
                (Some(Whereabouts::At(range)), Some(new)) => {
                    if edits.iter().any(|(taken, _)| taken.start < range.end && range.start < taken.end) {
                        Fate::Overlaps
                    } else {
                        edits.push((range, new));
                        Fate::Applied
                    }
                }
                _ => Fate::Misfit,
            };
            fates.push((finding.clone(), fate));
        }
        files.extend(lines.filter(|_| !edits.is_empty()).map(|lines| (path, lines.replace(edits))));
    }
    fates.sort_by_key(|(finding, _)| finding.number);
    if files.is_empty() {
        return Ok((before_a_crash, fates));
    }

    let applied =
        Vec::from_iter(fates.iter().filter(|(_, fate)| *fate == Fate::Applied).map(|(finding, _)| finding));
    let (numbers, id) = (Vec::from_iter(applied.iter().map(|finding| finding.number)), task.id.clone());
    let marked = changes.store.write_retrying(move |_, tx| {
        let mut log = ReviewLog::load(tx, &pull)?;
        for finding in &mut log.findings {
            finding.applied_by.take_if(|by| *by == id);
            if numbers.contains(&finding.number) {
                finding.applied_by = Some(id.clone());
            }
        }
        log.save(tx, &pull)
    });
    marked.await.map_err(failed)?;
    let list =
        applied.iter().map(|finding| format!("\n- {}: {}", finding.agent, render::title(&finding.text)));
    let message =
        commit::message(&format!("Apply suggestions from review\n{}", list.collect::<String>()), task);
    let message = commit_audience(changes, thread).await.plain(&message);
    let landed =
        branch.replace_files(&task.id, &files, &author(changes, thread, GATEWAY).await, &message).await?;
    Ok((Some(landed), fates))
}

/// Whether a task's commit is on the branch: it was made, and neither withdrawn nor forced away.
async fn is_on(branch: &Branch, task: &str) -> Result<bool, GitError> {
    match branch.landed(task).await? {
        Some(landed) => branch.contains(&branch.head().await?, &landed.commit).await,
        None => Ok(false),
    }
}
