//! Which tasks wait for a remote before their turn, and so must not hold up the others when it hangs.

use hopgate_ledger::Thread;

use super::{remote::follows_origin, service::Changes};
use crate::runtime::Run;

fn has_remote(thread: &Thread) -> bool {
    thread.forge_repo().is_some() || follows_origin(thread)
}

/// [`Run::on_forge`] for work on a thread's repository. A folder of this machine is never waited for.
pub(crate) fn on_remote<T>(
    run: &Run,
    thread: &Thread,
    work: impl Future<Output = T>,
) -> impl Future<Output = T> {
    let (work, has_remote) = (Box::pin(work), has_remote(thread));
    async move { if has_remote { run.on_forge(work).await } else { work.await } }
}

/// Whether a task would only join the many that the forge keeps waiting. It reads nothing while the forge is well.
pub(crate) async fn is_behind_forge(changes: &Changes, run: &Run) -> bool {
    if !run.is_forge_crowded() {
        return false;
    }
    let Ok((task, thread)) = changes.load(&run.task).await else { return false };
    let agent = changes.store.config().agent(&task.worker);
    !task.state.is_settled() && has_remote(&thread) && agent.is_ok_and(|agent| agent.has_checkout(&thread))
}
