//! Asks the forge what a webhook left out, or what no webhook delivered.
//!
//! Invariant: a text that we fetch summons only if it is known to be as its author wrote it. Any writer
//! can edit anyone's text, and the author's name stays on it.

use chrono::{DateTime, Utc};
use hopgate_forge_mirror::model::{Activity, Assignment, Comment, Edited, Issue, ItemEvent, Review, User};

use super::{
    clock::Written,
    event::{Assigned, IssueEvent},
    label,
};
use crate::{
    forge::{Fallible, Roster},
    mirror::{
        restored,
        said::{Kind, Part, Said, source},
        service::Mirror,
    },
};

/// Turns the activity on one issue into events.
pub(super) struct ActivityFetcher<'a> {
    pub(super) mirror: &'a Mirror,
    pub(super) roster: &'a Roster,
    pub(super) issue: &'a Issue,
    /// Of the repository's name.
    pub(super) generation: u32,
}

impl ActivityFetcher<'_> {
    /// All that was done from `since` on, and the issue's comments of any age.
    pub(super) async fn since(&self, since: DateTime<Utc>) -> Fallible<(Vec<IssueEvent>, Vec<Comment>)> {
        let may_summon = |user: &User, text: &str| self.roster.speaker(user, text).name().is_some();
        let mut history = self.mirror.forge.client().activity(self.issue, since, &may_summon).await?;
        if restored::is_sealed(self.mirror, self.roster, self.issue, &history.comments) {
            for activity in &mut history.activity {
                if let Activity::Opened(edited) | Activity::Assigned(Assignment { edited, .. }) = activity
                    && *edited == Edited::Unknown
                {
                    *edited = Edited::No;
                }
            }
        }
        Ok((self.events(history.activity).await?, history.comments))
    }

    /// The assignments or reviews that a webhook only hints at, none older than `since`.
    pub(super) async fn behind(&self, event: &ItemEvent, since: DateTime<Utc>) -> Fallible<Vec<IssueEvent>> {
        self.events(self.mirror.forge.client().activity_behind(event, since).await?).await
    }

    async fn events(&self, activity: Vec<Activity>) -> Fallible<Vec<IssueEvent>> {
        let Self { roster, issue, generation, .. } = *self;
        let (forge, mut events) = (self.mirror.forge.name(), Vec::new());
        for activity in activity {
            match activity {
                Activity::Opened(edited) => {
                    let said = Said::opening(roster.speaker(&issue.user, &issue.body), issue, generation);
                    events.push(text(said, Written::AtOpening, edited));
                }
                Activity::Commented(comment, edited) => {
                    let said = Said::comment(forge, roster.speaker(&comment.user, &comment.body), &comment);
                    events.push(text(said, Written::At(comment.created_at), edited));
                }
                Activity::CommentedOnLine(line, edited) => {
                    let said = Said::of(
                        Kind::Comment,
                        roster.speaker(&line.user, &line.body),
                        Part::of_line(forge, &line),
                    );
                    events.push(text(said, Written::At(line.created_at), edited));
                }
                Activity::Assigned(assignment) => events.extend(self.assignment(&assignment, false).await?),
                Activity::ReviewRequested(request) => events.extend(self.assignment(&request, true).await?),
                Activity::Labeled(labeling) => {
                    let config = self.mirror.store.config();
                    if !label::triggers_for(&config.rules, &issue.item.repo, &labeling.label).is_empty() {
                        events.push(IssueEvent::Labeled(roster.speaker(&labeling.act.by, ""), labeling));
                    }
                }
                Activity::Closed(act) => {
                    let by = roster.speaker(&act.by, "");
                    events.extend(by.is_person().then(|| IssueEvent::Closed {
                        source: source(forge, "closing", act.id, act.at),
                        by,
                    }));
                }
                Activity::Reviewed(review, sent_at) => events.extend(self.review(&review, sent_at)),
                _ => {}
            }
        }
        Ok(events)
    }

    /// `None` unless an agent was assigned by somebody else.
    async fn assignment(&self, assignment: &Assignment, is_review: bool) -> Fallible<Option<IssueEvent>> {
        let by = self.roster.speaker(&assignment.by, "");
        let Some(agent) =
            self.roster.agent_of(&assignment.assignee).filter(|agent| by.agent() != Some(agent))
        else {
            return Ok(None);
        };
        // The task is made from the ledger's copy of the issue, if there is one, and only a person's edit changes that.
        let is_edited = !is_review && assignment.edited != Edited::No && !self.has_copy().await?;
        let written = if assignment.at_opening { Written::AtOpening } else { Written::At(assignment.at) };
        let source = source(self.mirror.forge.name(), "assignment", assignment.id, assignment.at);
        Ok(Some(IssueEvent::Assigned(Assigned {
            source,
            by,
            agent: agent.to_owned(),
            written,
            is_edited,
            is_review,
        })))
    }

    async fn has_copy(&self) -> Fallible<bool> {
        let item = self.issue.item.clone();
        let copy = self.mirror.store.read(move |tx| match tx.thread_by_item(&item)? {
            Some(thread) => Ok(tx.opening(&thread.id)?),
            None => Ok(None),
        });
        Ok(copy.await?.is_some())
    }

    /// Each line comment follows the review once more, alone. That counts only for one that was written in the
    /// review's last second, after the review had been processed.
    fn review(&self, review: &Review, sent_at: DateTime<Utc>) -> Vec<IssueEvent> {
        let forge = self.mirror.forge.name();
        let mut whole = Said::review(forge, self.roster.speaker(&review.user, &review.body), review);
        whole.parts.extend(review.lines.iter().map(|line| Part::of_line(forge, line)));
        let alone = review.lines.iter().map(|line| {
            Said::of(Kind::Comment, self.roster.speaker(&line.user, &line.body), Part::of_line(forge, line))
        });
        [whole].into_iter().chain(alone).map(|said| IssueEvent::Said(said, Written::At(sent_at))).collect()
    }
}

/// An edit matters only for a speaker who may summon.
fn text(said: Said, written: Written, edited: Edited) -> IssueEvent {
    if edited == Edited::No || said.speaker.name().is_none() {
        IssueEvent::Said(said, written)
    } else {
        IssueEvent::Edited { now: said, before: None }
    }
}
