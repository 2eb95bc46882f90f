//! Who has which role, and whether each of them can work, found out before anything is spent.

use futures::future::join_all;
use hopgate_launchers::{AgentSpec, Payer};
use hopgate_workflows::{LoopSettings, Role};

use super::{Attempt, Work, stop};
use crate::{Request, Workflow, WorkflowKind, rights, text};

impl Workflow {
    /// One line for each role of a review loop: its agent, model and effort, and where these come from.
    /// `settings` are those in force, and `given` the ones that the latest request has set.
    pub fn describe_roles(&self, settings: &LoopSettings, given: &LoopSettings) -> Vec<String> {
        let preset = match &self.kind {
            WorkflowKind::ReviewLoop(preset) => preset,
            WorkflowKind::Graph(_) => return Vec::new(),
        };
        let choosing_as = |source: &LoopSettings| {
            let mut probe = settings.clone();
            (probe.models, probe.efforts) = (source.models.clone(), source.efforts.clone());
            probe
        };
        let (given, preset) = (choosing_as(given), choosing_as(preset));
        let describe = |role| {
            let spec = self.spec(settings.agent(role));
            let choice =
                |what: &str, of: fn(&LoopSettings, Role) -> Option<&str>, own: Option<&String>| match (
                    of(settings, role),
                    own,
                ) {
                    (Some(value), _) if of(&given, role).is_some() => {
                        format!("{what} {value} (from --{what})")
                    }
                    (Some(value), _) if of(&preset, role) == Some(value) => {
                        format!("{what} {value} (from the workflow's config)")
                    }
                    (Some(value), _) => format!("{what} {value} (from the saved settings)"),
                    (None, Some(value)) => format!("{what} {value} (from the agent's config)"),
                    (None, None) => format!("{what} unset (the CLI's default)"),
                };
            let model = choice("model", LoopSettings::model, spec.and_then(|spec| spec.model.as_ref()));
            let effort = choice("effort", LoopSettings::effort, spec.and_then(|spec| spec.effort.as_ref()));
            text::line(&format!("{role}: {}, {model}, {effort}", settings.agent(role)), 1000)
        };
        let mut lines: Vec<_> = settings.roles().into_iter().map(describe).collect();
        if settings.agent(Role::Implementer).eq_ignore_ascii_case(settings.agent(Role::Reviewer)) {
            lines.push(
                "The implementer and the reviewer are the same agent, so hopgate will not merge this.".into(),
            );
        }
        lines
    }
}

impl Work<'_> {
    /// Reports every agent that cannot work, not only the first.
    pub(super) async fn check_crew(&self) -> Attempt<()> {
        let (settings, workflow) = (self.state.settings(), &self.driver.workflow);
        let mut problems: Vec<_> =
            settings.roles().into_iter().filter_map(|role| self.problem_of(role)).collect();
        let has_role = |spec: &&AgentSpec| {
            settings.roles().iter().any(|role| settings.agent(*role).eq_ignore_ascii_case(&spec.name))
        };
        let node = &self.driver.run.core.node;
        let runs_here = |spec: &&AgentSpec| !node.is_shared() || node.launches(&spec.name);
        let trials = workflow.specs.iter().filter(has_role).filter(runs_here).map(async |spec| {
            match spec.try_program().await {
                Err(failure) => Some(format!(
                    "`{}`: {}. {}",
                    spec.name,
                    failure.reason.trim_end_matches('.'),
                    failure.remedy
                )),
                Ok(_) if spec.payer() == Payer::Missing => Some(format!(
                    "`{}` has no login and no key. Log in with its CLI, or set its `api_key`.",
                    spec.name
                )),
                Ok(_) => None,
            }
        });
        problems.extend(join_all(trials).await.into_iter().flatten());
        if problems.is_empty() {
            Ok(())
        } else {
            stop(format!("No turn was started. {}", problems.join(" ")))
        }
    }

    fn problem_of(&self, role: Role) -> Option<String> {
        let (core, settings) = (&self.driver.run.core, self.state.settings());
        let name = text::line(settings.agent(role), 80);
        let unfit =
            |why: &str| Some(format!("The {role}, `{name}`, {why}, or name another with `--{role}`."));
        let Ok(agent) = core.agent(&name) else {
            return unfit("is no agent here. Install its CLI or add it to the config");
        };
        let mut request = Request::new(&name, "a trial");
        (request.model, request.effort) =
            (settings.model(role).map(Into::into), settings.effort(role).map(Into::into));
        let refusal = rights::skill_for(&self.driver.task.terms.caller, &agent, None).err();
        if let Some(refusal) = refusal.or_else(|| request.checked(&core.masker).err()) {
            return Some(format!("For the {role}: {refusal}."));
        }
        let edits = crate::changes::has_checkout(&agent, &self.thread) && !agent.read_only;
        match role {
            _ if agent.is_workflow => unfit("is a workflow. Leave the role to its default"),
            Role::Implementer if !edits => unfit("cannot edit files. Change its config"),
            _ => None,
        }
    }
}
