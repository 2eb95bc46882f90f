//! Checks that the agent of each role can work, before anything is spent.

use futures::future::join_all;
use hopgate_launchers::{AgentSpec, Payer};
use hopgate_tasks::{Request, rights, text};
use hopgate_workflows::Role;

use super::{
    setback::{Attempt, stop},
    work::Work,
};
use crate::workflow::stranded;

impl Work<'_> {
    /// Reports every agent that cannot work, not only the first.
    pub(super) async fn check_crew(&self) -> Attempt<()> {
        let (settings, workflow) = (self.state.settings(), &self.driver.workflow);
        let mut problems: Vec<_> =
            settings.roles().into_iter().filter_map(|role| self.problem_of(role)).collect();
        let has_role = |spec: &&AgentSpec| {
            settings.roles().iter().any(|role| settings.agent(*role).eq_ignore_ascii_case(&spec.name))
        };
        let mut tried_here = Vec::new();
        for spec in workflow.specs.iter().filter(has_role) {
            if !self.changes().node.launches(&spec.name) {
                let name = spec.name.clone();
                // Another node has it. If none does, a trial here shows what is missing.
                let Some(problem) =
                    self.store().read_retrying(move |tx| stranded::problem(tx, &name)).await?
                else {
                    continue;
                };
                problems.push(problem);
            }
            tried_here.push(spec);
        }
        let trials = tried_here.into_iter().map(async |spec| match spec.try_program().await {
            Err(failure) => {
                Some(format!("`{}`: {}. {}", spec.name, failure.reason.trim_end_matches('.'), failure.remedy))
            }
            Ok(_) if spec.payer() == Payer::Missing => Some(format!(
                "`{}` has no login and no key. Log in with its CLI, or set its `api_key`.",
                spec.name
            )),
            Ok(_) => None,
        });
        problems.extend(join_all(trials).await.into_iter().flatten());
        if problems.is_empty() {
            Ok(())
        } else {
            stop(format!("No turn was started. {}", problems.join(" ")))
        }
    }

    pub(super) fn problem_of(&self, role: Role) -> Option<String> {
        let (config, settings) = (self.store().config(), self.state.settings());
        let name = text::line(settings.agent(role), 80);
        let unfit =
            |why: &str| Some(format!("The {role}, `{name}`, {why}, or name another with `--{role}`."));
        let (Ok(agent), Ok(agent_rules)) = (config.agent(&name), config.rules.agent(&name)) else {
            return unfit("is no agent here. Install its CLI or add it to the config");
        };
        let mut request = Request::new(&name, "a trial");
        (request.model, request.effort) =
            (settings.model(role).map(Into::into), settings.effort(role).map(Into::into));
        let refusal = rights::skill_for(&self.driver.task.terms.caller, agent_rules, None).err();
        if let Some(refusal) = refusal.or_else(|| request.checked(&config.rules.masker).err()) {
            return Some(format!("For the {role}: {refusal}."));
        }
        let edits = agent.can_edit(&self.thread);
        if agent.is_workflow {
            unfit("is a workflow. Leave the role to its default")
        } else if role == Role::Implementer && !edits {
            unfit("cannot edit files. Change its config")
        } else {
            None
        }
    }
}
