//! How each repository's environment stands on this machine.

use bytesize::ByteSize;
use hopgate_dispatch::{EnvironmentState, list_environments};
use hopgate_launchers::environment::Underlay;

use super::finding::Finding;
use crate::config::Config;

pub(super) async fn examine(config: &Config) -> Vec<Finding> {
    let (folder, settings) = (&config.data_folder.0, &config.settings);
    let mut findings = Vec::new();
    for path in settings.environments.read_paths.iter().filter(|path| !path.exists()) {
        let found = format!("{} does not exist", path.display());
        findings.push(Finding::failed("environments", found, "Correct `environments.read_paths`."));
    }
    let mut records = list_environments(folder);
    records.retain(|record| record.thread.is_none());
    records.sort_by(|a, b| a.repo.cmp(&b.repo));
    // Of each repository, the one that was used or tried last.
    records.dedup_by(|a, b| a.repo == b.repo);
    let subject = |repo: &str| format!("environment of {repo}");
    for record in &records {
        let (subject, reason) = (subject(&record.repo), record.reason.as_deref().unwrap_or_default());
        findings.push(match record.state {
            EnvironmentState::Ready => Finding::ok(
                &subject,
                format!("ready, {}, set up at {:.12}", ByteSize(record.size), record.commit),
            ),
            EnvironmentState::Failed => {
                Finding::failed(&subject, reason, record.remedy.as_deref().unwrap_or_default().trim_end())
            }
            EnvironmentState::Building | _ => Finding::ok(&subject, record.state.to_string()),
        });
    }
    let defined = settings.repos.iter().filter(|repo| repo.environment.is_some() && !repo.name.contains('*'));
    for repo in defined.filter(|repo| records.iter().all(|record| record.repo != repo.name)) {
        let found = format!("not set up yet; the first task or `hopgate env build {}` does that", repo.name);
        findings.push(Finding::ok(&subject(&repo.name), found));
    }
    let summary = match folder.ancestors().find(|path| path.exists()) {
        _ if findings.is_empty() => "none is set up; `hopgate env init` gives a repository one",
        Some(folder) if settings.environments.copy_on_write && Underlay::works_in(folder).await => {
            "turns see their snapshot copy-on-write"
        }
        _ => {
            "each agent in a thread gets a copy of its snapshot, as overlays are off or the kernel refuses them here"
        }
    };
    findings.insert(0, Finding::ok("environments", summary));
    findings
}
