//! What the forge has to be asked before a person's request can be admitted, as no transaction may wait for it.

use hopgate_forge_mirror::{
    Command, MentionOptions, commands,
    model::{Issue, Pull},
};
use hopgate_ledger::ItemKind;

use super::event::IssueEvent;
use crate::{
    forge::{Fallible, promptly},
    mirror::{service::Mirror, summons::summonses_in, threads},
};

/// A text with more different bases than this has the others refused as unknown.
const MOST_BASES: usize = 10;

#[derive(Clone, Default)]
pub(super) struct Facts {
    /// The bases that are named and exist.
    pub(super) branches: Vec<String>,
    /// Known only where a base is named or the issue has one.
    pub(super) default_branch: Option<String>,
    /// The thread's pull request, unless the forge does not answer.
    pub(super) pull: Option<Pull>,
}

impl Facts {
    /// Only a request that names a base waits for a forge that is down.
    pub(super) async fn fetch(mirror: &Mirror, issue: &Issue, events: &[IssueEvent]) -> Fallible<Self> {
        let (config, client, repo) = (mirror.store.config(), mirror.forge.client(), &issue.item.repo);
        let (mut facts, mut bases, mut asks) = (Self::default(), Vec::new(), false);
        for event in events {
            asks |= matches!(event, IssueEvent::Assigned(_) | IssueEvent::Labeled(..));
            let IssueEvent::Said(said, _) = event else { continue };
            for part in said.parts.iter().filter(|_| said.speaker.is_person()) {
                // What is no command may ask an agent, also one that is not listed.
                asks |= part.text.contains('@')
                    || commands(&part.text).iter().any(|it| matches!(it, Command::Unknown(_)));
                for summons in summonses_in(&config, &mirror.forge, &part.text, None) {
                    let mut options = MentionOptions::default();
                    options.take(&summons.task);
                    asks = true;
                    bases.extend(
                        options.base.filter(|base| !bases.contains(base) && bases.len() < MOST_BASES),
                    );
                }
            }
        }
        if !asks {
            return Ok(facts);
        }
        for base in &bases {
            facts.branches.extend(client.branch_tip(repo, base).await?.map(|_| base.clone()));
        }
        if !bases.is_empty() || issue.branch.is_some() {
            facts.default_branch = Some(mirror.forge.repo(repo).await?.default_branch);
        }

        let here = issue.clone();
        let opened = mirror.store.read(move |tx| match threads::working_at(tx, &here)? {
            Some(thread) => Ok(tx.pull_of(&thread.id)?),
            None => Ok(None),
        });
        let own = (issue.is_pull() && !bases.is_empty()).then_some(issue.item.number);
        if let Some(number) = opened.await?.or(own) {
            match promptly(async { Ok(client.pull(&repo.item(ItemKind::Pull, number)).await?) }).await {
                Err(fault) if fault.is_temporary() && !bases.is_empty() => return Err(fault),
                pull => facts.pull = pull.ok(),
            }
        }
        Ok(facts)
    }
}
