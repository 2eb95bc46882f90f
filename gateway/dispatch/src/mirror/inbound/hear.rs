//! Acts on what was said on an issue.
//!
//! Invariant: one transaction marks a source as heard and does all that follows from it, so a replayed
//! webhook or an overlapping poll does nothing twice. A stranger's summons is only marked, so that it
//! does not run when its author is later added to `forge.people`.

use std::sync::Arc;

use hopgate_forge_mirror::{Issue, Marker, Summons, SummonsRules, commands, summonses};
use hopgate_ledger::{AuditEntry, AuditKind, Tx, forge::Opening};
use serde_json::json;

use super::{
    commands::obey,
    said::{Kind, Said},
};
use crate::{
    Door, Error, Outcome, Request, Scope, Thread,
    admission::{Origin, admit},
    core::{Core, load_thread},
    error::Result,
    forge::{
        briefing::STRANGERS_WORDS,
        configured,
        outbound::{self, ISSUE_MARKER, PULL_MARKER},
        roster::{Roster, Speaker},
        summonses_in,
    },
    hops::Asker,
    lifecycle::{GATEWAY, LONGEST_SAID},
    rights, text, threads,
};

pub(super) enum News {
    Said(Said),
    /// A text that is, or may be, no longer as it was written. Only a webhook knows what it was `before`.
    Edited {
        now: Said,
        before: Option<String>,
    },
    /// A person has changed the issue's own text.
    Revised,
    /// `at_opening` if it came with the new issue, and `is_edited` if the issue's text may have changed since.
    Assigned {
        source: String,
        by: Speaker,
        agent: String,
        at_opening: bool,
        is_edited: bool,
    },
    /// Somebody edited or deleted a comment.
    Touched {
        comment: u64,
        how: &'static str,
        by: String,
    },
}

/// What is new on one issue, oldest first.
pub(super) struct Heard {
    pub(super) roster: Arc<Roster>,
    pub(super) repo: String,
    pub(super) issue: Issue,
    pub(super) news: Vec<News>,
}

impl Heard {
    pub(super) async fn store(mut self, core: &Arc<Core>) -> Result<()> {
        self.news.retain(|news| match news {
            News::Said(said) if said.speaker == Speaker::Stranger => adds_an_order(core, "", said),
            News::Said(said) => said.speaker != Speaker::Gateway,
            _ => true,
        });
        if self.news.is_empty() {
            return Ok(());
        }
        core.write(move |core, tx| self.news.iter().try_for_each(|news| self.take(core, tx, news))).await
    }

    fn take(&self, core: &Core, tx: &mut Tx, news: &News) -> Result<()> {
        let enter = |tx: &mut Tx| enter(core, tx, &self.roster, &self.repo, &self.issue);
        match news {
            News::Said(said) if said.speaker == Speaker::Stranger => {
                Ok(said.parts.iter().try_for_each(|part| tx.mark_processed(&part.source, "").map(drop))?)
            }
            News::Said(said) if tx.processed(&said.source)?.is_none() => {
                let thread = enter(tx)?;
                hear(core, tx, &thread, said)?;
                self.correct_names(core, tx, &thread, said)
            }
            News::Edited { now, before } => {
                let before = tx.processed(&now.source)?.or_else(|| before.clone()).unwrap_or_default();
                if adds_an_order(core, &before, now) && tx.mark_processed(&format!("edit:{}", now.source), "")? {
                    let thread = enter(tx)?;
                    configured(core)?.notice(tx, &thread.id, edit_notice(now.kind))?;
                }
                Ok(())
            }
            News::Revised => {
                let thread = enter(tx)?;
                revise(core, tx, &thread, &self.issue)
            }
            News::Assigned { source, by, agent, at_opening, is_edited }
                if tx.mark_processed(source, "")? && by.name().is_some() =>
            {
                let thread = enter(tx)?;
                let Opening { title, body, .. } = tx.opening(&thread.id)?.unwrap_or_default();
                let is_mentioned =
                    summonses_in(core, &body, by.agent()).iter().any(|summons| summons.agent == *agent);
                if *at_opening && is_mentioned {
                    return Ok(());
                }
                if *is_edited {
                    let advice = "An edit does not summon, and this issue may have changed since it was assigned. To go \
                                  ahead, assign it again or write a mention.";
                    return configured(core)?.notice(tx, &thread.id, advice);
                }
                let mut task = format!("{title}\n\n{body}").trim().to_owned();
                if thread.untrusted {
                    task = format!("Work on this issue. {STRANGERS_WORDS}\n{}", text::quote(&task));
                }
                summon(core, tx, &thread, by, source, Request::new(agent, task))
            }
            News::Touched { comment, how, by } => {
                if let Some(thread) = tx.thread_by_issue(&self.repo, self.issue.number)? {
                    let detail = json!({ "did": how, "comment": comment });
                    tx.audit(AuditEntry::new(&thread.id, AuditKind::Comment, by, &detail))?;
                }
                Ok(())
            }
            News::Said(_) | News::Assigned { .. } => Ok(()),
        }
    }

    /// Gitea offers accounts' names after an `@`, and only an agent's own name summons it.
    fn correct_names(&self, core: &Core, tx: &mut Tx, thread: &Thread, said: &Said) -> Result<()> {
        let accounts = self.roster.accounts().filter(|(_, login)| core.agent(login).is_err());
        for (agent, login) in accounts.filter(|_| said.speaker.is_person()) {
            if !summonses(&said.text(), &[login], SummonsRules::default()).is_empty() {
                let advice = format!(
                    "`@{login}` is an account, and summons nobody. Write `@{agent}` in a new comment."
                );
                return configured(core)?.notice(tx, &thread.id, &advice);
            }
        }
        Ok(())
    }
}

/// The thread of an issue, which is made if there is none, with a copy of the issue's text.
pub(in crate::forge) fn enter(
    core: &Core,
    tx: &mut Tx,
    roster: &Roster,
    repo: &str,
    issue: &Issue,
) -> Result<Thread> {
    let marker = roster.marker(&issue.user, &issue.body);
    let marked =
        |kind| marker.as_ref().and_then(|marker| marker.id_of(kind)).map(|id| tx.thread(id)).transpose();
    let (opened_for, pulled_for) = (marked(ISSUE_MARKER)?.flatten(), marked(PULL_MARKER)?.flatten());
    let thread = match (tx.thread_by_issue(repo, issue.number)?, opened_for) {
        (Some(known), _) => known,
        // We opened it, and the forge's answer has not reached us.
        (None, Some(waiting)) if waiting.issue.is_none() => {
            outbound::bind(core, tx, &waiting.id, repo, issue)?
        }
        (None, _) => {
            let mut place = configured(core)?.place_of(roster, repo, issue);
            place.untrusted |= pulled_for.is_some_and(|origin| origin.untrusted);
            threads::create(tx, place, None)?
        }
    };
    if tx.opening(&thread.id)?.is_none() {
        keep_opening(core, tx, &thread, issue, false)?;
    }
    Ok(thread)
}

pub(in crate::forge) fn keep_opening(
    core: &Core,
    tx: &mut Tx,
    thread: &Thread,
    issue: &Issue,
    ours: bool,
) -> Result<()> {
    let (title, body) = (core.masker.mask(&issue.title), core.masker.mask(Marker::strip(&issue.body)));
    let detail = json!({ "did": "read", "issue": issue.number, "digest": text::digest([&title, &body]) });
    tx.audit(AuditEntry::new(&thread.id, AuditKind::Comment, &issue.user.login, &detail))?;
    Ok(tx.save_opening(&thread.id, &Opening::new(&issue.user.login, title, body, ours))?)
}

/// Takes over the issue's present text, and tells the sessions that were briefed with the old one.
fn revise(core: &Core, tx: &mut Tx, thread: &Thread, issue: &Issue) -> Result<()> {
    let before = tx.opening(&thread.id)?.unwrap_or_default();
    keep_opening(core, tx, thread, issue, before.ours)?;
    let now = tx.opening(&thread.id)?.unwrap_or_default();
    if now != before && !thread.untrusted && !tx.thread_tasks(&thread.id)?.is_empty() {
        let news =
            text::cut(&format!("The issue's text is now:\n\n{}\n\n{}", now.title, now.body), LONGEST_SAID);
        let entry = AuditEntry::new(&thread.id, AuditKind::Comment, GATEWAY, &json!({ "did": "revised" }));
        tx.audit(entry.saying(Some(news)))?;
    }
    Ok(())
}

fn hear(core: &Core, tx: &mut Tx, thread: &Thread, said: &Said) -> Result<()> {
    let author = said.speaker.name().unwrap_or_default();
    let (mut summonses, mut orders) = (Vec::<Summons>::new(), Vec::new());
    for part in &said.parts {
        let words = core.masker.mask(&part.text);
        tx.mark_processed(&part.source, &words)?;
        if said.kind != Kind::Opening && !words.trim().is_empty() {
            let detail = json!({
                "did": "read", "source": part.source, "issue": thread.issue, "comment": part.comment,
                "digest": text::digest([&words]),
            });
            let copy = format!("{}{}", part.lead, text::cut(&words, LONGEST_SAID));
            tx.audit(AuditEntry::new(&thread.id, AuditKind::Comment, author, &detail).saying(Some(copy)))?;
        }
        for mut summons in summonses_in(core, &words, said.speaker.agent()) {
            summons.task.insert_str(0, &part.lead);
            match summonses.iter_mut().find(|earlier| earlier.agent == summons.agent) {
                Some(earlier) => earlier.task.extend(["\n\n", &summons.task]),
                None => summonses.push(summons),
            }
        }
        orders.extend(commands(&words));
    }
    let mut asking = tx.open_thread_tasks(&thread.id)?;
    asking.retain(|task| task.outcome == Some(Outcome::Question));
    let mut requests: Vec<_> =
        summonses.into_iter().map(|summons| Request::new(summons.agent, summons.task)).collect();
    if said.speaker.is_person() {
        tx.set_thread_hops(&thread.id, 0)?;
        for order in &orders {
            let done = obey(core, tx, &thread.id, &said.speaker, order);
            tell_of_refusal(core, tx, &thread.id, done)?;
        }
        // With one question open, a person's next words to nobody in particular are its answer.
        let is_plain = requests.is_empty() && orders.is_empty() && !said.text().starts_with('@');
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
        summon(core, tx, thread, &said.speaker, &said.source, request)?;
    }
    Ok(())
}

fn summon(
    core: &Core,
    tx: &mut Tx,
    thread: &Thread,
    by: &Speaker,
    source: &str,
    mut request: Request,
) -> Result<()> {
    request.door = Door::Forge;
    let admitted = origin(core, tx, &thread.id, by).and_then(|origin| {
        admit(core, tx, request.checked(&core.masker)?, Origin { source: Some(source.to_owned()), ..origin })
    });
    tell_of_refusal(core, tx, &thread.id, admitted.map(drop))
}

/// A speaker on the forge, with the rights of the client `forge`.
pub(super) fn origin(core: &Core, tx: &Tx, thread: &str, by: &Speaker) -> Result<Origin> {
    let (caller, thread) = (&configured(core)?.settings().caller, load_thread(tx, thread)?);
    rights::require(caller, Scope::Execute)?;
    thread.repo.iter().try_for_each(|repo| rights::require_repo(caller, repo))?;
    let asker = if by.is_person() { Asker::Person } else { Asker::Agent };
    Ok(Origin {
        author: by.name().unwrap_or_default().to_owned(),
        asker,
        ..Origin::client(caller.clone(), thread)
    })
}

/// A commenter has no call to fail, so the thread says what was refused. Refusals come before any write.
fn tell_of_refusal(core: &Core, tx: &mut Tx, thread: &str, done: Result<()>) -> Result<()> {
    match done {
        Ok(()) | Err(Error::Ledger(_)) => done,
        Err(refusal) => configured(core)?.notice(tx, thread, &format!("That was not done: {refusal}.")),
    }
}

/// Whether an edited text has a summons or a command that it did not have before.
fn adds_an_order(core: &Core, before: &str, now: &Said) -> bool {
    let agents =
        |text| summonses_in(core, text, now.speaker.agent()).into_iter().map(|summons| summons.agent);
    let (summoned, ordered): (Vec<_>, _) = (agents(before).collect(), commands(before));
    now.parts.iter().any(|part| {
        agents(&part.text).any(|agent| !summoned.contains(&agent))
            || (now.speaker.agent().is_none()
                && commands(&part.text).iter().any(|order| !ordered.contains(order)))
    })
}

fn edit_notice(kind: Kind) -> &'static str {
    match kind {
        Kind::Opening => {
            "An edit does not summon, and this issue has changed since it was opened. To go ahead, write the \
             mention in a new comment."
        }
        _ => "An edit does not summon an agent or give a command. To go ahead, write it in a new comment.",
    }
}
