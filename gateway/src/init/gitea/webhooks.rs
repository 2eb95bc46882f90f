//! The webhooks, and the secret that they are signed with.

use anyhow::bail;
use hopgate_forge_mirror::{ForgeKind, Hook};

use super::setup::{Setup, explaining, or_none};
use crate::init::secret::{self, Slot};

impl Setup<'_> {
    /// A webhook's secret cannot be read back, so one that is there would have to be replaced.
    pub(super) async fn check_no_webhook(
        &self,
        repos: impl Iterator<Item = &String>,
        url: &str,
    ) -> anyhow::Result<()> {
        for repo in repos {
            let hooks = or_none(self.admin.hooks(repo).await)?.unwrap_or_default();
            if hooks.iter().any(|hook| target(hook) == url) {
                bail!(
                    "{repo} has a webhook to {url} already, whose secret another config may hold; name that config \
                     with --config, or delete the webhook"
                );
            }
        }
        Ok(())
    }

    pub(super) async fn webhooks(&mut self, repos: &[String], url: &str, slot: &Slot) -> anyhow::Result<()> {
        if slot.value.is_none() {
            slot.file()?;
        }
        let mut missing = Vec::new();
        // Hooks with a lost secret go before the new one is kept, so that a run that breaks off leaves none behind.
        for repo in repos {
            let mut ours = or_none(self.admin.hooks(repo).await)?.unwrap_or_default();
            for other in ours
                .iter()
                .map(target)
                .filter(|to| *to != url && to.contains("/forge/") && to.ends_with("/webhook"))
            {
                self.steps.found(format!(
                    "another webhook from {repo} to {other}; delete it if no gateway is there"
                ))?;
            }
            ours.retain(|hook| target(hook) == url);
            if slot.value.is_some() && ours.iter().any(|hook| is_whole(hook, self.kind)) {
                self.steps.found(format!("the webhook of {repo}"))?;
                continue;
            }
            for hook in ours {
                self.steps
                    .take(
                        format!("remove the unusable webhook of {repo}"),
                        explaining(self.admin.delete_hook(repo, hook.id)),
                    )
                    .await?;
            }
            missing.push(repo);
        }
        let secret = slot.value.clone().unwrap_or_else(secret::random);
        if slot.value.is_none() {
            self.steps
                .take(format!("make the webhooks' secret, in {}", slot.file()?.display()), async {
                    slot.keep(&secret)
                })
                .await?;
        }
        for repo in missing {
            self.steps
                .take(
                    format!("add a webhook from {repo} to {url}"),
                    explaining(self.admin.create_hook(repo, url, &secret)),
                )
                .await?;
        }
        Ok(())
    }
}

fn target(hook: &Hook) -> &str {
    hook.config.get("url").map_or("", String::as_str)
}

fn is_whole(hook: &Hook, kind: ForgeKind) -> bool {
    // Forgejo drops these two, which it does not have, even where the config takes it for a Gitea.
    let is_forgejo =
        kind == ForgeKind::Forgejo || hook.events.iter().any(|event| event == "action_run_failure");
    let is_unknown = |event: &&str| is_forgejo && matches!(*event, "status" | "workflow_job");
    hook.active
        && hook.missing_events().is_empty()
        && hook.missing_trigger_events().iter().all(is_unknown)
        && hook.config.get("content_type").is_some_and(|kind| kind == "json")
}
