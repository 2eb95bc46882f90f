//! Merges a thread's pull request, and says truly what came of it.
//!
//! Invariant: a merge is reported as refused only if the pull request was seen not to be merged. An earlier request
//! whose answer was lost may have merged it, so one that cannot be read has an unknown outcome.

use hopgate_forge_mirror::{
    Audience, defuse_closing_words,
    model::{Checks, MergeOutcome, MergeStyle, Pull},
    render::code,
};
use hopgate_ledger::{CommitId, RepoRef, Thread};
use hopgate_tasks::{Error, Result};

use super::service::Mirror;
use crate::forge::{Fallible, promptly};

/// What came of asking for a merge, with a sentence for people.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum MergeReport {
    /// That head is merged, by this call or an earlier one.
    Merged(String),
    /// The forge will merge it later.
    Queued(String),
    /// Nothing was merged, and asking again is no use.
    Refused(String),
    /// It may be merged. Asking again may tell.
    Unknown(String),
}

impl Mirror {
    /// The style that is `configured`, or else the first that the repository allows.
    pub(crate) async fn merge_style(
        &self,
        repo: &RepoRef,
        configured: Option<MergeStyle>,
    ) -> Result<MergeStyle> {
        let found = promptly(self.forge.repo_now(repo)).await;
        let allowed = found.map_err(|fault| fault.for_caller(self.forge.settings(), repo))?.merge_styles;
        let names = Vec::from_iter(allowed.iter().map(|style| style.name())).join(", ");
        match (configured, allowed.first()) {
            (_, None) => {
                Err(Error::Invalid(format!("{repo} allows no merge style; turn one on in its settings")))
            }
            (Some(style), _) if !allowed.contains(&style) => Err(Error::Invalid(format!(
                "`merge_style` is \"{}\", and {repo} allows only {names}; change the one or the other",
                style.name()
            ))),
            (configured, Some(first)) => Ok(configured.unwrap_or(*first)),
        }
    }

    /// Merges the thread's pull request `number` if its head is still `head` and its base `base`. Harmless to repeat.
    pub(crate) async fn merge(
        &self,
        thread: &Thread,
        number: u64,
        head: &CommitId,
        base: &str,
        style: MergeStyle,
    ) -> MergeReport {
        let (link, forge) = (self.forge.pull_link(number), self.forge.settings());
        let outcome = match self.pull_in(thread, number).await {
            Ok(Some(pull)) => self.merge_pull(&pull, head, base, style).await,
            Ok(None) => Ok(MergeOutcome::Refused("the thread has no pull request".into())),
            Err(fault) => {
                return MergeReport::Unknown(format!(
                    "Pull request {link} cannot be read: {}",
                    fault.explain(forge)
                ));
            }
        };
        match outcome {
            Ok(MergeOutcome::Merged) => MergeReport::Merged(format!("Pull request {link} is merged.")),
            Ok(MergeOutcome::Queued) => {
                MergeReport::Queued(format!("Pull request {link} is in the forge's merge queue."))
            }
            Ok(MergeOutcome::Refused(why)) => MergeReport::Refused(format!("The merge was refused: {why}.")),
            Ok(MergeOutcome::Unknown | _) => MergeReport::Unknown(format!(
                "The forge's answer to the merge of pull request {link} was lost."
            )),
            // An earlier request may still be running inside the forge.
            Err(fault) if fault.is_temporary() => {
                MergeReport::Unknown(format!("The merge was interrupted: {}", fault.explain(forge)))
            }
            Err(fault) => MergeReport::Refused(format!("The merge failed: {}", fault.explain(forge))),
        }
    }

    async fn merge_pull(
        &self,
        pull: &Pull,
        head: &CommitId,
        base: &str,
        style: MergeStyle,
    ) -> Fallible<MergeOutcome> {
        if pull.is_merged() && pull.head.sha == *head {
            return Ok(MergeOutcome::Merged);
        }
        if pull.base.name != base {
            return Ok(MergeOutcome::Refused(format!("its base has changed to {}", code(&pull.base.name))));
        }
        let client = self.forge.client();
        // Without a branch rule, a forge merges over a failed check.
        if let (Checks::Failing(names), false) =
            (client.checks(&pull.item.repo, head).await?, pull.is_merged())
        {
            return Ok(MergeOutcome::Refused(format!(
                "these checks have failed: {}",
                code(&names.join(", "))
            )));
        }
        // The policy has let this head through, and a forge merges no draft.
        let title = self.without_check(pull).await?.map_or_else(|| pull.title.clone(), |plain| plain.title);
        if title != pull.title && pull.head.sha == *head {
            client.edit_pull(&pull.item, &title, &pull.body).await?;
        }
        let title = format!("{} ({})", defuse_closing_words(&title), pull.link());
        let title = Audience::nobody(self.forge.settings().kind).plain(&title);
        Ok(client.merge(&pull.item, head, style, &title).await?)
    }
}
