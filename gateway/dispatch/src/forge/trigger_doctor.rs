//! The part of `hopgate doctor` that checks whether webhooks bring the events that triggers wait for.

use hopgate_forge_mirror::ForgeKind;
use hopgate_tasks::triggers::{Trigger, TriggerKind};

use super::{connection::Connection, finding::ForgeCheck, webhook_doctor::how_to_subscribe};
use crate::settings::ForgeSettings;

/// Checks each watched repository that has a trigger on a forge event. With none, the forge is not asked.
///
/// What [`check_forge`](super::check_forge) reports is not reported again.
pub async fn check_forge_triggers(
    settings: &ForgeSettings,
    triggers: &[Trigger],
    webhook_url: &str,
) -> Vec<ForgeCheck> {
    let mut checks = Vec::new();
    let is_wanted = settings.webhook_secret.is_some() && triggers.iter().any(|it| it.on.is_forge_event());
    let (true, Ok(forge)) = (is_wanted, Connection::new(settings.clone(), &[])) else { return checks };
    for watch in forge.settings().watched() {
        for (name, repo) in forge.covered_by(watch).await.unwrap_or_default() {
            let applies = |trigger: &&Trigger| trigger.repos.is_empty() || trigger.lists(&name.to_string());
            let mut needed = Vec::from_iter(
                triggers.iter().filter(applies).flat_map(|it| events_for(it.on, settings.kind)).copied(),
            );
            needed.sort_unstable();
            needed.dedup();
            if needed.is_empty() || name == forge.settings().audit() {
                continue;
            }
            let subject = format!("triggers' events in {name}");
            if !repo.permissions.admin && settings.app.is_none() {
                let found =
                    format!("only an admin can see them; its webhook should send {}", needed.join(", "));
                checks.push(ForgeCheck::passed(subject, found));
                continue;
            }
            let Ok(mut missing) = forge.client().admin().missing_trigger_events(&name, webhook_url).await
            else {
                continue;
            };
            missing.retain(|event| needed.contains(event));
            checks.push(match missing.as_slice() {
                [] => ForgeCheck::passed(subject, "its webhook leaves none out"),
                missing => ForgeCheck::failed(
                    subject,
                    format!("its webhook leaves out {}", missing.join(", ")),
                    how_to_subscribe(settings),
                ),
            });
        }
    }
    checks
}

/// Besides those of the mirror.
fn events_for(kind: TriggerKind, forge: ForgeKind) -> &'static [&'static str] {
    match (kind, forge) {
        (TriggerKind::CheckFailed, ForgeKind::GitHub) => &["check_run", "status"],
        (TriggerKind::CheckFailed, ForgeKind::GitLab) => &["pipeline_events"],
        (TriggerKind::CheckFailed, ForgeKind::Forgejo) => &["action_run_failure"],
        (TriggerKind::CheckFailed, _) => &["status", "workflow_job"],
        (TriggerKind::Conflict, ForgeKind::GitLab) => &["push_events"],
        (TriggerKind::Conflict, _) => &["push"],
        (_, ForgeKind::GitHub | ForgeKind::GitLab) => &[],
        (TriggerKind::PullOpened | TriggerKind::PullUpdated, _) => &["pull_request_sync"],
        (TriggerKind::Label, _) => &["issue_label", "pull_request_label"],
        _ => &[],
    }
}
