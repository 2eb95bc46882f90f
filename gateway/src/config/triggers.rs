//! `[triggers.NAME]`.

use hopgate_dispatch::{Schedule, Settings, Trigger, TriggerKind};
use hopgate_forge_mirror::ForgeName;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    resolver::{Named, Resolver},
    source::ConfigError,
    values::{List, Name, Secret, Spanned, Word},
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct TriggerTable {
    /// What it waits for.
    on: Word<TriggerKind>,
    /// An agent or a workflow. For `check-failed`, `changes-requested` and `conflict` the default is the agent that
    /// last pushed.
    agent: Option<Spanned<Name>>,
    /// `owner/name` or `owner/*`, and for a schedule or a webhook also a local path. Default: for forge events all
    /// that are watched, else none.
    repos: Option<Spanned<List<String>>>,
    /// The request, which the event follows as quoted data. Forge events have a default.
    prompt: Option<String>,
    /// One of the agent's skills. Default: none.
    skill: Option<Spanned<Name>>,
    /// For `label`: its name.
    label: Option<String>,
    /// For `schedule`: minute, hour, day, month and weekday, such as `"0 6 * * 1"`.
    cron: Option<Spanned<String>>,
    /// For `schedule`: an IANA name, such as `"Europe/Oslo"`. Default: `"UTC"`.
    timezone: Option<Spanned<String>>,
    /// For `webhook`: the bearer token.
    secret: Option<Secret>,
    /// For `webhook`. 0 is no limit. Default: that of `[clients.triggers]`, else 60.
    requests_per_minute: Option<Spanned<u32>>,
    /// For `webhook`: no stranger's text can be in its bodies, so its tasks are not `untrusted`. Default: `false`.
    trusted: Option<Spanned<bool>>,
}

impl Resolver<'_> {
    /// `settings` has the agents, the workflows and the forge. `rate` is that of `[clients.triggers]`, or 0.
    pub(super) fn triggers(
        &mut self,
        tables: Named<TriggerTable>,
        settings: &Settings,
        rate: u32,
    ) -> Result<Vec<Trigger>, ConfigError> {
        let mut triggers = Vec::new();
        for (name, table) in self.named(tables)? {
            let mut trigger = self.trigger(name.get_ref(), &table, settings)?;
            let default = if rate > 0 { rate } else { trigger.requests_per_minute };
            trigger.requests_per_minute = table.requests_per_minute.map_or(default, Spanned::into_inner);
            trigger.trusted = table.trusted.is_some_and(Spanned::into_inner);
            trigger.secret = self.optional_secret(table.secret)?;
            if let Some(problem) = trigger.problem(settings.all_forges().next().is_some()) {
                return Err(self.error(&name, problem));
            }
            self.cautions.extend(unwatched(&trigger, settings));
            triggers.push(trigger);
        }
        Ok(triggers)
    }

    fn trigger(&self, name: &str, table: &TriggerTable, settings: &Settings) -> Result<Trigger, ConfigError> {
        let mut trigger = Trigger::new(name, table.on.0);
        for (key, span, kind) in [
            ("timezone", table.timezone.as_ref().map(Spanned::span), TriggerKind::Schedule),
            (
                "requests_per_minute",
                table.requests_per_minute.as_ref().map(Spanned::span),
                TriggerKind::Webhook,
            ),
            ("trusted", table.trusted.as_ref().map(Spanned::span), TriggerKind::Webhook),
        ] {
            if let Some(span) = span.filter(|_| kind != trigger.on) {
                return Err(self
                    .source
                    .error(span, format!("`{key}` is for `on = \"{kind}\"`; remove it, or change `on`")));
            }
        }
        let workflows = settings.workflows.iter().map(|workflow| workflow.name.as_str());
        let agents = Vec::from_iter(settings.agents.iter().map(|agent| agent.name.as_str()).chain(workflows));
        trigger.agent = table.agent.as_ref().map(|agent| self.known("agent", agent, &agents)).transpose()?;
        let possible =
            settings.agents.iter().filter(|it| trigger.agent.as_ref().is_none_or(|name| *name == it.name));
        let skills =
            Vec::from_iter(possible.flat_map(|agent| &agent.skills).map(|skill| skill.name.as_str()));
        trigger.skill = table.skill.as_ref().map(|skill| self.known("skill", skill, &skills)).transpose()?;

        let text = |text: &Option<String>| {
            Some(text.as_ref()?.trim().replace("\r\n", "\n")).filter(|it| !it.is_empty())
        };
        (trigger.prompt, trigger.label) = (text(&table.prompt), text(&table.label));
        if let Some(cron) = &table.cron {
            let schedule =
                Schedule::new(cron.get_ref()).map_err(|error| self.error(cron, error.to_string()))?;
            trigger.schedule = Some(match &table.timezone {
                Some(zone) => {
                    schedule.in_zone(zone.get_ref()).map_err(|error| self.error(zone, error.to_string()))?
                }
                None => schedule,
            });
        }
        if let Some(repos) = &table.repos {
            if repos.get_ref().0.is_empty() && trigger.on.is_forge_event() {
                return Err(self
                    .error(repos, "`repos` is empty; list some, or leave it out for all that are watched"));
            }
            let name = |repo: &String| self.repo_name(&Spanned::new(repos.span(), repo.clone()), settings);
            trigger.repos = repos.get_ref().0.iter().map(name).collect::<Result<_, _>>()?;
        }
        Ok(trigger)
    }
}

/// A warning for each repository whose events a trigger waits for and the gateway does not hear.
fn unwatched(trigger: &Trigger, settings: &Settings) -> Vec<String> {
    let covers =
        |pattern: &str, name: &str| wildmatch::WildMatch::new_case_insensitive(pattern).matches(name);
    let warn = |repo: &String| {
        let (name, path) = ForgeName::split(repo);
        let forges = settings.all_forges().filter(|forge| covers(name.as_str(), forge.name.as_str()));
        let watched = forges.flat_map(|forge| &forge.repos).map(|it| ForgeName::split(it.trim()).1);
        let mut watched = watched.map(|it| it.trim_end_matches('/').trim_end_matches(".git"));
        (!watched.any(|watched| covers(watched, path) || covers(path, watched))).then(|| {
            format!(
                "the trigger `{}` never fires for `{repo}`; add that to `{}.repos`",
                trigger.name,
                name.table()
            )
        })
    };
    trigger.repos.iter().filter(|_| trigger.on.is_forge_event()).filter_map(warn).collect()
}
