//! Commits what a turn changed, in its agent's name, and makes the `patch` artifact.

use std::sync::Arc;

use hopgate_forge_mirror::render;
use hopgate_launchers::Failure;
use hopgate_ledger::Stage;
use serde_json::json;

use super::{advance, checkout, publish::Push, refresh, remote, report, with_branch};
use crate::{Event, File, Task, Thread, core::Core, error::Result, lifecycle, scheduler::Run, text, turn};

#[derive(Default)]
struct Committed {
    notes: Vec<String>,
    patch: Option<File>,
    push: Option<Push>,
}

pub(super) async fn commit(run: &Run, task: &Task, thread: &Thread) -> Result<()> {
    let id = task.id.clone();
    let words =
        run.core.consult(move |tx| Ok((tx.requests(&id)?.into_iter().next(), tx.reply(&id, 0, u64::MAX)?)));
    let (request, reply) = words.await?;
    let message =
        format!("{}\n\nHopgate-Task: {}\n", subject(&request.unwrap_or_default().text, &reply), task.id);
    let committed = land(&run.core, task, thread, &message).await;
    advance(run, move |core, tx, task| {
        let Committed { notes, patch, push } = match &committed {
            Ok(committed) => committed,
            Err(failure) => return lifecycle::fail(core, tx, task, failure),
        };
        notes.iter().try_for_each(|note| report(core, tx, task, note))?;
        if let Some(patch) = patch {
            tx.append(&task.id, Event::Artifact(patch.clone()))?;
        }
        (task.next.stage, task.next.push) = (Stage::Push, push.as_ref().map(|push| json!(push)));
        Ok(())
    })
    .await
}

async fn land(core: &Arc<Core>, task: &Task, thread: &Thread, message: &str) -> Result<Committed, Failure> {
    let mut done = Committed::default();
    let (branch, checkout) = (super::branch(core, &thread.id), checkout(core, &turn::workspace(core, task)));
    let landed = match with_branch(core, thread, branch.landed(&task.id)).await? {
        Some(before_a_crash) => before_a_crash,
        None => {
            let (change, nested) = checkout.change().await?;
            if !nested.is_empty() {
                let names = render::code(&text::line(&nested.join(", "), 500));
                done.notes.push(format!("Nested repositories are left out of the commit: {names}."));
            }
            let Some(change) = change else { return Ok(done) };
            done.notes.extend(refresh(core, thread).await?.1);
            let author = remote::author(core, thread, &task.worker);
            with_branch(core, thread, branch.land(&task.id, change, &author, message)).await?
        }
    };
    checkout.reset(&branch).await?;

    let patch = branch.patch(&format!("{}^", landed.commit), &landed.commit).await?;
    if patch.len() > core.limits.artifact_size {
        done.notes.push(
            "The patch is larger than `limits.artifact_size`, so only the branch has the change.".into(),
        );
    } else if !patch.is_empty() {
        let size = patch.len();
        let mut patch = File::new("patch", "text/x-diff", patch);
        core.masker.mask_file(&mut patch);
        if patch.content.len() != size {
            done.notes.push("The change holds what looks like a secret, which the patch has masked.".into());
        }
        done.patch = Some(patch);
    }
    if landed.aside {
        done.notes
            .push("This change conflicts with another in the thread, so it goes to a side branch.".into());
    }
    if !task.terms.keep_local && !remote::follows_origin(thread) {
        done.push = Some(Push::plan(core, task, &landed.commit, landed.aside).await?);
    }
    Ok(done)
}

/// One line that closes no issue: the agent's suggestion, or else the start of the request.
fn subject(request: &str, reply: &str) -> String {
    render::title(hopgate_workflows::commit_subject(reply).as_deref().unwrap_or(request))
}
