//! Acts on the events of one issue.
//!
//! Invariant: one transaction marks a source as processed and does all that follows from it, so a replayed
//! webhook or an overlapping poll does nothing twice. A stranger's summons is only marked, so that it
//! does not run when its author is later added to `forge.people`.

use std::sync::Arc;

use hopgate_forge_mirror::{Summons, SummonsRules, commands, model::Issue, summonses};
use hopgate_ledger::{AuditEntry, AuditKind, Outcome, RepoId, Thread, Tx, forge::Opening, now};
use hopgate_tasks::{
    Request, Result, Rules, admission,
    audit::{GATEWAY, LONGEST_SAID},
    text,
};
use serde::Serialize;
use serde_json::json;

use super::{
    clock::{self, Timing, Written},
    commands::run_command,
    event::{Assigned, IssueEvent},
    requester::Requester,
};
use crate::{
    config::Config,
    forge::{Connection, Roster, Speaker},
    mirror::{
        briefing::STRANGERS_WORDS,
        comment_record::{CommentAction, CommentRecord},
        outgoing::notice,
        said::{Kind, Said},
        service::Mirror,
        summons::summonses_in,
        threads,
    },
};

/// What is new on one issue.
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
    pub(super) async fn apply(mut self, mirror: &Mirror) -> Result<()> {
        let (config, forge) = (mirror.store.config(), Arc::clone(&mirror.forge));
        self.events.retain(|event| is_worth_a_write(&config, event));
        if self.events.is_empty() {
            return Ok(());
        }
        let lateness = if self.may_reset_hops(mirror).await? { clock::lateness(&forge).await } else { None };
        let timing = Timing { received_at: self.received_at, lateness };
        let applied = mirror.store.write(move |rules, tx| {
            // The name has passed to another repository since the claim.
            if tx.repo_id(&self.issue.item.repo)? != Some(self.repo_id) {
                return Ok(());
            }
            let ledger_ahead = tx.now() - now();
            let handler =
                Handler { rules, config: &config, forge: &forge, batch: &self, timing, ledger_ahead };
            self.events.iter().try_for_each(|event| handler.handle(tx, event))
        });
        applied.await
    }

    /// Only then is the forge asked for its time.
    async fn may_reset_hops(&self, mirror: &Mirror) -> Result<bool> {
        if !self.events.iter().any(IssueEvent::needs_forge_clock) {
            return Ok(false);
        }
        let item = self.issue.item.clone();
        mirror.store.read(move |tx| Ok(tx.thread_by_item(&item)?.is_some_and(|thread| thread.hops > 0))).await
    }
}

fn is_worth_a_write(config: &Config, event: &IssueEvent) -> bool {
    let IssueEvent::Said(said, _) = event else { return true };
    match said.speaker {
        Speaker::Person(_) | Speaker::Agent(_) => true,
        Speaker::Stranger => adds_a_request(config, "", said),
        Speaker::Gateway => false,
    }
}

/// A batch within its transaction.
struct Handler<'a> {
    rules: &'a Rules,
    config: &'a Config,
    forge: &'a Connection,
    batch: &'a Batch,
    timing: Timing,
    ledger_ahead: i64,
}

impl Handler<'_> {
    fn handle(&self, tx: &mut Tx, event: &IssueEvent) -> Result<()> {
        match event {
            IssueEvent::Said(said, _) if said.speaker == Speaker::Stranger => {
                Ok(said.parts.iter().try_for_each(|part| tx.mark_processed(&part.source, "").map(drop))?)
            }
            IssueEvent::Said(said, written) if tx.processed(&said.source)?.is_none() => {
                let thread = self.enter(tx)?;
                handle_text(&self.requester(&thread, &said.speaker, *written), tx, &thread, said)?;
                self.correct_names(tx, &thread, said)
            }
            IssueEvent::Edited { now, before } => {
                let before = tx.processed(&now.source)?.or_else(|| before.clone()).unwrap_or_default();
                if adds_a_request(self.config, &before, now)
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
            IssueEvent::Said(..) | IssueEvent::Assigned(_) => Ok(()),
        }
    }

    fn enter(&self, tx: &mut Tx) -> Result<Thread> {
        threads::enter(self.rules, tx, self.forge.settings(), &self.batch.roster, &self.batch.issue)
    }

    fn requester<'a>(&'a self, thread: &'a Thread, speaker: &'a Speaker, written: Written) -> Requester<'a> {
        let said_at = self.timing.said_at(written, self.ledger_ahead);
        let written_at = match written {
            Written::AtOpening => self.batch.issue.created_at,
            Written::At(time) => time,
        };
        Requester {
            rules: self.rules,
            config: self.config,
            caller: self.forge.caller(),
            thread: &thread.id,
            speaker,
            said_at,
            written_at: written_at.timestamp_millis(),
        }
    }

    /// Gives the issue's text to the agent as its task.
    fn assign(&self, tx: &mut Tx, assigned: &Assigned) -> Result<()> {
        let Assigned { source, by, agent, written, is_edited } = assigned;
        let thread = self.enter(tx)?;
        let Opening { title, body, .. } = tx.opening(&thread.id)?.unwrap_or_default();
        let is_mentioned =
            summonses_in(self.config, &body, by.agent()).iter().any(|summons| summons.agent == *agent);
        if matches!(written, Written::AtOpening) && is_mentioned {
            return Ok(());
        }
        if *is_edited {
            let advice = "An edit does not summon, and this issue may have changed since it was assigned. To go \
                          ahead, assign it again or write a mention.";
            return notice(tx, &thread.id, advice);
        }
        let mut task = format!("{title}\n\n{body}").trim().to_owned();
        if thread.untrusted {
            task = format!("Work on this issue. {STRANGERS_WORDS}\n{}", text::quote(&task));
        }
        self.requester(&thread, by, *written).summon(tx, source, Request::new(agent, task))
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

    /// A forge offers accounts' names after an `@`, and only an agent's own name summons it.
    fn correct_names(&self, tx: &mut Tx, thread: &Thread, said: &Said) -> Result<()> {
        let accounts = self.batch.roster.accounts().filter(|(_, login)| self.rules.agent(login).is_err());
        for (agent, login) in accounts.filter(|_| said.speaker.is_person()) {
            if !summonses(&said.text(), &[login], SummonsRules::default()).is_empty() {
                let advice = format!(
                    "`@{login}` is an account, and summons nobody. Write `@{agent}` in a new comment."
                );
                return notice(tx, &thread.id, &advice);
            }
        }
        Ok(())
    }
}

/// The audit's detail of a text that was read. One that is a comment is read back as a [`CommentRecord`].
#[derive(Serialize)]
struct TextRecord<'a> {
    did: CommentAction,
    source: &'a str,
    issue: Option<u64>,
    comment: Option<u64>,
    digest: String,
}

/// Records a new text, then runs its commands and summonses.
fn handle_text(requester: &Requester<'_>, tx: &mut Tx, thread: &Thread, said: &Said) -> Result<()> {
    let (mut summonses, mut found_commands) = (Vec::<Summons>::new(), Vec::new());
    for part in &said.parts {
        let words = requester.rules.masker.mask(&part.text);
        tx.mark_processed(&part.source, &words)?;
        if said.kind != Kind::Opening && !words.trim().is_empty() {
            let detail = json!(TextRecord {
                did: CommentAction::Read,
                source: &part.source,
                issue: thread.issue,
                comment: part.comment,
                digest: text::digest([&words])
            });
            let copy = format!("{}{}", part.lead, text::cut(&words, LONGEST_SAID));
            tx.audit(
                AuditEntry::new(&thread.id, AuditKind::Comment, requester.name(), &detail).saying(Some(copy)),
            )?;
        }
        for mut summons in summonses_in(requester.config, &words, said.speaker.agent()) {
            summons.task.insert_str(0, &part.lead);
            match summonses.iter_mut().find(|earlier| earlier.agent == summons.agent) {
                Some(earlier) => earlier.task.extend(["\n\n", &summons.task]),
                None => summonses.push(summons),
            }
        }
        found_commands.extend(commands(&words));
    }
    let mut asking = tx.open_thread_tasks(&thread.id)?;
    asking.retain(|task| task.outcome == Some(Outcome::Question));
    let mut requests: Vec<_> =
        summonses.into_iter().map(|summons| Request::new(summons.agent, summons.task)).collect();
    if said.speaker.is_person() {
        admission::reset_hops(tx, &thread.id, requester.said_at)?;
        for command in &found_commands {
            let done = run_command(requester, tx, command);
            requester.report_refusal(tx, done)?;
        }
        // With one question open, a person's next words to nobody in particular are its answer.
        let is_plain = requests.is_empty() && found_commands.is_empty() && !said.text().starts_with('@');
        if let ([only], Kind::Comment, true) = (asking.as_slice(), said.kind, is_plain) {
            requests.push(Request::new(&only.agent, said.text()));
        }
    }
    for mut request in requests {
        let asked = tx
            .open_thread_tasks(&thread.id)?
            .into_iter()
            .find(|task| task.outcome == Some(Outcome::Question) && task.agent == request.agent);
        request.task = asked.map(|task| task.id);
        requester.summon(tx, &said.source, request)?;
    }
    Ok(())
}

/// Whether an edited text has a summons or a command that it did not have before.
pub(super) fn adds_a_request(config: &Config, before: &str, now: &Said) -> bool {
    let agents =
        |text| summonses_in(config, text, now.speaker.agent()).into_iter().map(|summons| summons.agent);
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
