//! Keeps the label `needs-human` on an issue for as long as a task is held there.

use hopgate_forge_mirror::HELD_LABEL;
use tokio::sync::Mutex;

use super::post::Outlet;
use crate::{Outcome, forge::fault::Fallible};

/// Gitea would make a second label of the same name.
static CREATING: Mutex<()> = Mutex::const_new(());

pub(super) async fn update(outlet: &Outlet<'_>) -> Fallible<()> {
    let (gitea, repo, issue) = (&outlet.forge.gitea(), outlet.repo, outlet.issue);
    let thread = outlet.thread.id.clone();
    let open = outlet.core.read(move |tx| Ok(tx.open_thread_tasks(&thread)?)).await?;
    let is_held = open.iter().any(|task| task.outcome == Some(Outcome::HopCap));
    let mut present = gitea.issue(repo, issue).await?.labels;
    present.retain(|label| label.name == HELD_LABEL);
    if !is_held {
        for label in &present {
            gitea.remove_label(repo, issue, label.id).await?;
        }
    } else if present.is_empty() {
        let creating = CREATING.lock().await;
        let label = match gitea.labels(repo).await?.into_iter().find(|label| label.name == HELD_LABEL) {
            Some(label) => label,
            None => gitea.create_held_label(repo).await?,
        };
        drop(creating);
        gitea.add_label(repo, issue, label.id).await?;
    }
    Ok(())
}
