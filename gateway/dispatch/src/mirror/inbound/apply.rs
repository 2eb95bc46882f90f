//! Acts on the events of one issue.
//!
//! Invariant: one transaction marks a source as processed and does all that follows from it, so a replayed
//! webhook or an overlapping poll does nothing twice. A stranger's summons is only marked, so that it
//! does not run when its author is later added to `forge.people`.

use std::sync::Arc;

use hopgate_forge_mirror::{
    Command, commands,
    model::{Issue, IssueState, Labeling},
};
use hopgate_ledger::{AuditEntry, AuditKind, RepoId, Thread, Tx, forge::Opening, now};
use hopgate_tasks::{
    Request, Result, Rules,
    audit::{GATEWAY, LONGEST_SAID},
    control, rights, text,
};
use serde_json::json;

use super::{
    clock::{self, Timing, Written},
    event::{Assigned, IssueEvent},
    facts::Facts,
    label,
    mention::Mention,
    requester::Requester,
    review_trigger,
};
use crate::{
    config::Config,
    forge::{Connection, Fallible, Roster, Speaker},
    mirror::{
        briefing::STRANGERS_WORDS,
        comment_record::CommentRecord,
        outgoing::notice,
        said::{Kind, Said},
        service::Mirror,
        summons::{commands_among, summonses_in},
        threads,
    },
};

/// What is new on one issue.
#[derive(Clone)]
pub(super) struct Batch {
    pub(super) roster: Arc<Roster>,
    pub(super) repo_id: RepoId,
    /// Names its repository as the ledger does.
    pub(super) issue: Issue,
    /// When the webhook was stored, if there was one.
    pub(super) received_at: Option<i64>,
    /// Oldest first.
    pub(super) events: Vec<IssueEvent>,
}

impl Batch {
    pub(super) async fn apply(mut self, mirror: &Mirror) -> Fallible<()> {
        let (config, forge) = (mirror.store.config(), Arc::clone(&mirror.forge));
        self.events.retain(|event| is_worth_a_write(&config, &forge, event));
        if self.events.is_empty() {
            return Ok(());
        }
        let facts = Facts::fetch(mirror, &self.issue, &self.events).await?;
        let lateness =
            if self.needs_forge_clock(mirror).await? { clock::lateness(&forge).await } else { None };
        let timing = Timing { received_at: self.received_at, lateness };
        let applied = mirror.store.write(move |rules, tx| {
            // The name has passed to another repository since the claim.
            if tx.repo_id(&self.issue.item.repo)? != Some(self.repo_id) {
                return Ok(());
            }
            let ledger_ahead = tx.now() - now();
            let handler = Handler {
                rules,
                config: &config,
                forge: &forge,
                batch: &self,
                facts: &facts,
                timing,
                ledger_ahead,
            };
            self.events.iter().try_for_each(|event| handler.handle(tx, event))
        });
        Ok(applied.await?)
    }

    /// Whether it matters when a person spoke: to the hop count, or to an answer that names no approval.
    async fn needs_forge_clock(&self, mirror: &Mirror) -> Result<bool> {
        if !self.events.iter().any(IssueEvent::needs_forge_clock) {
            return Ok(false);
        }
        let is_bare =
            |command: &Command| matches!(command, Command::Approve(id) | Command::Deny(id) if id.is_empty());
        let answers = |event: &IssueEvent| matches!(event, IssueEvent::Said(said, _) if commands(&said.text()).iter().any(is_bare));
        let issue = self.issue.clone();
        let has_hops = mirror
            .store
            .read(move |tx| Ok(threads::working_at(tx, &issue)?.is_some_and(|thread| thread.hops > 0)));
        Ok(self.events.iter().any(answers) || has_hops.await?)
    }
}

fn is_worth_a_write(config: &Config, forge: &Connection, event: &IssueEvent) -> bool {
    let IssueEvent::Said(said, _) = event else { return true };
    match said.speaker {
        Speaker::Person(_) | Speaker::Agent(_) => true,
        Speaker::Stranger => said.requests_changes || adds_a_request(config, forge, "", said),
        Speaker::Gateway => false,
    }
}

/// A batch within its transaction.
struct Handler<'a> {
    rules: &'a Rules,
    config: &'a Config,
    forge: &'a Connection,
    batch: &'a Batch,
    facts: &'a Facts,
    timing: Timing,
    ledger_ahead: i64,
}

impl Handler<'_> {
    fn handle(&self, tx: &mut Tx, event: &IssueEvent) -> Result<()> {
        match event {
            IssueEvent::Said(said, _) if said.speaker == Speaker::Stranger => {
                review_trigger::skip_stranger(self.rules, tx, &self.batch.issue, said)?;
                Ok(said.parts.iter().try_for_each(|part| tx.mark_processed(&part.source, "").map(drop))?)
            }
            IssueEvent::Said(said, written) if tx.processed(&said.source)?.is_none() => {
                self.as_speaker(tx, &said.speaker, *written, |requester, tx| {
                    super::text::handle(requester, tx, said)
                })
            }
            IssueEvent::Edited { now, before } => {
                let before = tx.processed(&now.source)?.or_else(|| before.clone()).unwrap_or_default();
                if adds_a_request(self.config, self.forge, &before, now)
                    && tx.mark_processed(&format!("edit:{}", now.source), "")?
                {
                    let thread = self.enter(tx)?;
                    notice(tx, &thread.id, edit_notice(now.kind))?;
                }
                Ok(())
            }
            IssueEvent::Revised => self.revise(tx),
            IssueEvent::Assigned(assigned)
                if tx.mark_processed(&assigned.source, "")? && assigned.by.name().is_some() =>
            {
                self.assign(tx, assigned)
            }
            IssueEvent::Labeled(by, labeling) => self.label(tx, by, labeling),
            IssueEvent::Closed { source, by } if tx.mark_processed(source, "")? => self.close(tx, by),
            IssueEvent::Touched { comment, how, by } => {
                if let Some(thread) = tx.thread_by_item(&self.batch.issue.item)? {
                    let detail = json!(CommentRecord {
                        did: *how,
                        comment: *comment,
                        issue: thread.issue,
                        marker: None,
                        digest: None
                    });
                    tx.audit(AuditEntry::new(&thread.id, AuditKind::Comment, by, &detail))?;
                }
                Ok(())
            }
            IssueEvent::Said(..) | IssueEvent::Assigned(_) | IssueEvent::Closed { .. } => Ok(()),
        }
    }

    fn enter(&self, tx: &mut Tx) -> Result<Thread> {
        threads::enter(self.rules, tx, self.forge.settings(), &self.batch.roster, &self.batch.issue)
    }

    fn as_speaker(
        &self,
        tx: &mut Tx,
        speaker: &Speaker,
        written: Written,
        act: impl FnOnce(&Requester<'_>, &mut Tx) -> Result<()>,
    ) -> Result<()> {
        let (here, issue) = (self.enter(tx)?, &self.batch.issue);
        let thread = threads::working(tx, &here, issue.state == IssueState::Open)?;
        let said_at = self.timing.said_at(written, self.ledger_ahead);
        let written_at = match written {
            Written::AtOpening => self.batch.issue.created_at,
            Written::At(time) => time,
        };
        let requester = Requester {
            rules: self.rules,
            config: self.config,
            forge: self.forge,
            caller: self.forge.caller(),
            roster: &self.batch.roster,
            facts: self.facts,
            issue,
            here: &here,
            thread: &thread.id,
            speaker,
            said_at,
            written_at: written_at.timestamp_millis(),
        };
        act(&requester, tx)
    }

    /// Cancels the tasks of an issue that a person has closed, or those that were asked for on such a pull request.
    fn close(&self, tx: &mut Tx, by: &Speaker) -> Result<()> {
        let Some(here) = tx.thread_by_item(&self.batch.issue.item)? else { return Ok(()) };
        let mut open = tx.open_thread_tasks(&here.id)?;
        if let Some(origin) = &here.origin {
            open.extend(tx.open_thread_tasks(origin)?.into_iter().filter(|task| task.shown_in() == here.id));
        }
        open.retain(|task| !task.canceling);
        let by = by.name().unwrap_or_default();
        for task in &open {
            control::cancel(self.rules, tx, &task.id, by)?;
        }
        if open.is_empty() {
            return Ok(());
        }
        notice(tx, &here.id, &format!("{by} closed this, so its {} open task(s) are canceled.", open.len()))
    }

    /// Gives the issue's text to the agent as its task.
    fn assign(&self, tx: &mut Tx, assigned: &Assigned) -> Result<()> {
        let Assigned { source, by, agent, written, is_edited, is_review } = assigned;
        let thread = self.enter(tx)?;
        let Opening { title, body, .. } = tx.opening(&thread.id)?.unwrap_or_default();
        let is_mentioned = summonses_in(self.config, self.forge, &body, by.agent())
            .iter()
            .any(|summons| summons.agent == *agent);
        if matches!(written, Written::AtOpening) && is_mentioned {
            return Ok(());
        }
        if *is_edited {
            let advice = "An edit does not summon, and this issue may have changed since it was assigned. To go \
                          ahead, assign it again or write a mention.";
            return notice(tx, &thread.id, advice);
        }
        if *is_review {
            let mut request = Request::new(
                agent,
                "Review this pull request. Give your verdict and line comments with the `review` tool.",
            );
            let skill = self.rules.agent(agent).ok().and_then(|agent| agent.skill("review"));
            request.skill =
                skill.map(|it| it.name.clone()).filter(|it| rights::may_use_skill(self.forge.caller(), it));
            let mention = Mention { is_read_only: true, ..request.into() };
            return self.as_speaker(tx, by, *written, |requester, tx| requester.summon(tx, source, mention));
        }
        let mut task = format!("{title}\n\n{body}").trim().to_owned();
        if thread.untrusted {
            task = format!("Work on this issue. {STRANGERS_WORDS}\n{}", text::quote(&task));
        }
        self.as_speaker(tx, by, *written, |requester, tx| {
            requester.summon(tx, source, Request::new(agent, task).into())
        })
    }

    fn label(&self, tx: &mut Tx, by: &Speaker, labeling: &Labeling) -> Result<()> {
        let issue = &self.batch.issue;
        if !tx.mark_processed(&label::source_of(issue, labeling), "")?
            || !label::counts(self.rules, tx, issue, labeling, by.is_person())?
        {
            return Ok(());
        }
        let has_copy = tx.thread_by_item(&issue.item)?.is_some();
        let written = if labeling.at_opening { Written::AtOpening } else { Written::At(labeling.act.at) };
        self.as_speaker(tx, by, written, |person, tx| label::handle(person, tx, labeling, has_copy))
    }

    /// Takes over the issue's present text, and tells the sessions that were briefed with the old one.
    fn revise(&self, tx: &mut Tx) -> Result<()> {
        let thread = self.enter(tx)?;
        let before = tx.opening(&thread.id)?.unwrap_or_default();
        threads::keep_opening(self.rules, tx, &thread, &self.batch.issue, before.ours)?;
        let now = tx.opening(&thread.id)?.unwrap_or_default();
        if now != before && !thread.untrusted && !tx.thread_tasks(&thread.id)?.is_empty() {
            let words = text::cut(
                &format!("The issue's text is now:\n\n{}\n\n{}", now.title, now.body),
                LONGEST_SAID,
            );
            let entry =
                AuditEntry::new(&thread.id, AuditKind::Comment, GATEWAY, &json!({ "did": "revised" }));
            tx.audit(entry.saying(Some(words)))?;
        }
        Ok(())
    }
}

/// Whether an edited text has a summons or a command that it did not have before.
pub(super) fn adds_a_request(config: &Config, forge: &Connection, before: &str, now: &Said) -> bool {
    let agents = |text| {
        summonses_in(config, forge, text, now.speaker.agent()).into_iter().map(|summons| summons.agent)
    };
    let commands = |text| commands_among(config, forge, &[], text);
    let (summoned, commanded): (Vec<_>, _) = (agents(before).collect(), commands(before));
    now.parts.iter().any(|part| {
        agents(&part.text).any(|agent| !summoned.contains(&agent))
            || (now.speaker.agent().is_none()
                && commands(&part.text).iter().any(|command| !commanded.contains(command)))
    })
}

fn edit_notice(kind: Kind) -> &'static str {
    match kind {
        Kind::Opening => {
            "An edit does not summon, and this issue has changed since it was opened. To go ahead, write the \
             mention in a new comment."
        }
        Kind::Comment | Kind::Review => {
            "An edit does not summon an agent or give a command. To go ahead, write it in a new comment."
        }
    }
}
