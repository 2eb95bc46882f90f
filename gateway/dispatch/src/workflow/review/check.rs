//! Runs the check as if the implementer did: with its sandbox, mounts, hosts and limits, but no key or login.
//!
//! The check runs code that an agent wrote, in a checkout of its own from which nothing is ever committed.

use std::sync::Arc;

use futures::StreamExt;
use hopgate_launchers::{self as launchers, Ending, FailureKind, Sandbox, Turn};
use hopgate_tasks::policy::Proposal;
use hopgate_workflows::{Event, Evidence, Role};
use serde_json::json;

use super::{
    setback::{Attempt, Setback, stop},
    work::Work,
};
use crate::{
    changes,
    environment::{self, Source},
    shell,
};

/// How much of the output's start, and how much of its end, is kept.
const KEPT_OUTPUT: usize = 256 << 10;

impl Work<'_> {
    pub(super) async fn check(&self, command: &str, head: &str) -> Attempt<Event> {
        // A resume after the approval may have named an implementer that the caller has no right to.
        if let Some(problem) = self.problem_of(Role::Implementer) {
            return stop(format!("The check cannot run. {problem}"));
        }
        let driver = &*self.driver;
        let summary = format!("Run this check:\n{command}");
        self.permit(Proposal::new("command", json!({ "command": command }), summary), None).await?;

        // No seat has this name, as an agent's starts with a letter or digit.
        let folder = self.changes().data_dir.join("threads").join(&self.thread.id).join("_check");
        let mut turn = Turn::new(&driver.task.id, command, driver.over.child_token())
            .in_folders(folder.join("home"), folder.join("workspace"));
        turn.registries = self.store().config().registries(self.thread.repository().as_ref());
        for path in [&turn.home, &turn.workspace] {
            tokio::fs::create_dir_all(path).await.map_err(launchers::workspace::GitError::from)?;
        }
        let ready =
            changes::prepare_check(self.changes(), &driver.task, &self.thread, &turn.workspace).await?;
        turn.read_paths.clone_from(&ready.read_paths);
        if ready.head.commit.as_str() != head {
            return stop("The branch moved before the check could run. Resume to review it anew.");
        }

        let runner =
            self.shell().map_err(|error| Setback::Stop(format!("The check cannot run: {error}.")))?;
        let _entered = match Source::of(&ready, &driver.task) {
            Some(sources) => Some(
                environment::enter(
                    &driver.services.environments,
                    &driver.run,
                    sources,
                    runner.needs().environment,
                    &mut turn,
                )
                .await?,
            ),
            None => None,
        };
        changes::checkout(self.changes(), &turn.workspace).exclude().await?;
        let mut events = runner.run(turn, Arc::new(driver.live_turn()));
        let (mut start, mut end, mut left_out) = (String::new(), String::new(), 0);
        let ending = loop {
            let text = match events.next().await {
                Some(launchers::Event::Text(text)) => text,
                Some(launchers::Event::Refused(what)) => format!("\n[refused: {what}]\n"),
                Some(launchers::Event::Result(ending)) => break ending,
                Some(_) => continue,
                None => break Ending::Canceled,
            };
            if start.len() < KEPT_OUTPUT { &mut start } else { &mut end }.push_str(&text);
            if end.len() > 2 * KEPT_OUTPUT {
                left_out += end.drain(..end.floor_char_boundary(end.len() - KEPT_OUTPUT)).as_str().len();
            }
        };
        let gap = if left_out > 0 {
            format!("\n[… {left_out} bytes are left out here …]\n")
        } else {
            String::new()
        };
        let mut output = format!("{start}{gap}{end}");
        let passed = match ending {
            Ending::Done => true,
            Ending::Failed(failure) if failure.kind == FailureKind::Sandbox => return Err(failure.into()),
            Ending::Failed(failure) => {
                output += &format!("\n[{}]\n", failure.reason.replace("the CLI", "the check"));
                false
            }
            Ending::Question(_) | Ending::Canceled | Ending::SessionGone | _ => {
                return stop("The check was cut short.");
            }
        };
        Ok(Event::Checked(Evidence::new(passed, self.store().mask(&output))))
    }

    fn shell(&self) -> Result<Arc<dyn launchers::Runner>, Box<dyn std::error::Error>> {
        let mut shell = shell::spec("check", false)?;
        shell.sandbox = if self.store().config().sandbox_off { Sandbox::Off } else { Sandbox::On };
        if let Some(own) = self.driver.workflow.spec(self.state.settings().agent(Role::Implementer)).cloned()
        {
            (shell.read_paths, shell.hidden, shell.env) = (own.read_paths, own.hidden, own.env);
            (shell.allow_hosts, shell.limits) = (own.allow_hosts, own.limits);
        }
        Ok(shell.runner()?)
    }
}
