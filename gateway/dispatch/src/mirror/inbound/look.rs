//! Asks the forge what a webhook left out, or what no webhook delivered.
//!
//! Invariant: a text that we fetch summons only if it is known to be as its author wrote it. Any writer
//! can edit anyone's text on Gitea, and the author's name stays on it.

use std::{collections::HashSet, sync::Arc};

use chrono::{DateTime, TimeDelta, Utc};
use hopgate_forge_mirror::{Comment, Issue, TimelineEvent};
use hopgate_ledger::Tx;

use super::{
    hear::{Heard, News},
    said::{Kind, Part, Said, source},
};
use crate::{
    core::Core,
    forge::{Forge, fault::Fallible, outbound::duplicates, roster::Roster},
};

/// Opening an issue takes Gitea several steps, which a second's border can fall between.
const OPENING_TIME: TimeDelta = TimeDelta::seconds(1);

/// News with its place in the issue's one series of comments and timeline entries.
type Numbered = Vec<(u64, News)>;

pub(super) struct Look<'a> {
    pub(super) core: &'a Arc<Core>,
    pub(super) forge: &'a Forge,
    pub(super) roster: &'a Roster,
    pub(super) repo: &'a str,
    pub(super) issue: &'a Issue,
    pub(super) since: DateTime<Utc>,
}

/// Deals with everything on an issue from `since` on that has not been heard.
pub(super) async fn catch_up(
    core: &Arc<Core>,
    forge: &Forge,
    repo: &str,
    number: u64,
    since: DateTime<Utc>,
) -> Fallible<()> {
    let roster = forge.roster().await?;
    let issue = forge.gitea().issue(repo, number).await?;
    let look = Look { core, forge, roster: &roster, repo, issue: &issue, since };
    let timeline = look.timeline().await?;
    let comments = forge.gitea().comments(repo, number).await?;
    let mut found = look.texts(&comments).await?;
    found.extend(look.missed_assignments(&timeline).await?);
    found.extend(look.reviews_in(&timeline).await?);
    let news = in_order(found);
    Heard { roster: Arc::clone(&roster), repo: repo.to_owned(), issue: issue.clone(), news }
        .store(core)
        .await?;
    duplicates::remove(core, forge, &roster, repo, &issue, &comments).await
}

/// An answer to a line comment comes as a plain comment. Only its review knows the file and line.
pub(super) async fn lead_of(forge: &Forge, repo: &str, pull: u64, comment: u64) -> Fallible<String> {
    let gitea = forge.gitea();
    for review in gitea.reviews(repo, pull).await?.iter().rev().filter(|review| review.comments_count > 0) {
        if let Some(line) =
            gitea.review_comments(repo, pull, review.id).await?.iter().find(|line| line.id == comment)
        {
            return Ok(Part::from(line).lead);
        }
    }
    Ok(String::new())
}

fn in_order(mut found: Numbered) -> Vec<News> {
    found.sort_by_key(|(id, _)| *id);
    found.into_iter().map(|(_, news)| news).collect()
}

impl Look<'_> {
    /// For a webhook, whose copy of the issue is what the assigner saw.
    pub(super) async fn assignments(&self) -> Fallible<Vec<News>> {
        let mut found = self.assignments_in(&self.timeline().await?, |_| false);
        if !found.is_empty() {
            found.push((0, News::Revised));
        }
        Ok(in_order(found))
    }

    pub(super) async fn reviews(&self) -> Fallible<Vec<News>> {
        Ok(in_order(self.reviews_in(&self.timeline().await?).await?))
    }

    async fn timeline(&self) -> Fallible<Vec<TimelineEvent>> {
        Ok(self.forge.gitea().timeline(self.repo, self.issue.number, self.since).await?)
    }

    /// The issue's body and its comments.
    async fn texts(&self, comments: &[Comment]) -> Fallible<Numbered> {
        let Self { forge, roster, repo, issue, since, .. } = *self;
        // Each with its id, and whether its times show an edit.
        let mut texts = Vec::new();
        if issue.created_at >= since {
            let said = Said::opening(roster.speaker(&issue.user, &issue.body), repo, issue);
            texts.push((0, said, issue.updated_at > issue.created_at + OPENING_TIME));
        }
        for comment in comments.iter().filter(|comment| comment.updated_at >= since) {
            let said = Said::comment(roster.speaker(&comment.user, &comment.body), comment);
            texts.push((comment.id, said, comment.updated_at > comment.created_at));
        }
        let (texts, others): (Vec<_>, Vec<_>) =
            texts.into_iter().partition(|(_, said, _)| said.speaker.name().is_some());
        let others = others.into_iter().map(|(id, said, _)| (id, News::Said(said)));
        if texts.is_empty() {
            return Ok(others.collect());
        }
        let history: Option<HashSet<u64>> = forge.gitea().edited_texts(repo, issue.number).await?;
        let numbered = texts.into_iter().map(|(id, said, moved)| {
            let is_edited = match (&history, said.kind) {
                // An issue's time moves with every comment, so it is only the last resort.
                (Some(edited), Kind::Opening) => edited.contains(&id),
                (history, _) => moved || history.as_ref().is_some_and(|edited| edited.contains(&id)),
            };
            (id, if is_edited { News::Edited { now: said, before: None } } else { News::Said(said) })
        });
        Ok(numbered.chain(others).collect())
    }

    /// With no copy of the issue from before, its text may no longer be what the assigner saw.
    async fn missed_assignments(&self, timeline: &[TimelineEvent]) -> Fallible<Numbered> {
        let Self { core, forge, repo, issue, .. } = *self;
        let trusting = self.assignments_in(timeline, |_| false);
        let (name, number) = (repo.to_owned(), issue.number);
        let copy = move |tx: &Tx| match tx.thread_by_issue(&name, number)? {
            Some(thread) => Ok(tx.opening(&thread.id)?),
            None => Ok(None),
        };
        if trusting.is_empty() || core.read(copy).await?.is_some() {
            return Ok(trusting);
        }
        let history = forge.gitea().edited_texts(repo, number).await?;
        Ok(self.assignments_in(timeline, |event| match &history {
            Some(edited) => edited.contains(&0),
            None => issue.updated_at > event.created_at + OPENING_TIME,
        }))
    }

    fn assignments_in(
        &self,
        timeline: &[TimelineEvent],
        is_edited: impl Fn(&TimelineEvent) -> bool,
    ) -> Numbered {
        let assigned = timeline.iter().filter(|event| event.kind == "assignees" && !event.removed_assignee);
        let news = assigned.filter_map(|event| {
            let (by, agent) =
                (self.roster.speaker(&event.user, ""), self.roster.agent_of(event.assignee.as_ref()?)?);
            let at_opening =
                event.user == self.issue.user && event.created_at <= self.issue.created_at + OPENING_TIME * 5;
            let source = source("assignment", event.id, event.created_at);
            (by.agent() != Some(agent)).then(|| {
                (
                    event.id,
                    News::Assigned {
                        source,
                        by,
                        agent: agent.to_owned(),
                        at_opening,
                        is_edited: is_edited(event),
                    },
                )
            })
        });
        news.collect()
    }

    async fn reviews_in(&self, timeline: &[TimelineEvent]) -> Fallible<Numbered> {
        let Self { forge, roster, repo, issue, since, .. } = *self;
        let mut found = Vec::new();
        let reviews =
            if issue.is_pull() { forge.gitea().reviews(repo, issue.number).await? } else { Vec::new() };
        for review in reviews {
            let sent = timeline.iter().rfind(|event| event.kind == "review" && event.review_id == review.id);
            let sent = sent.filter(|event| event.created_at >= since);
            let mut said = Said::review(roster.speaker(&review.user, &review.body), &review);
            let source = said.source.clone();
            let is_new = sent.is_some() && self.core.read(move |tx| Ok(tx.processed(&source)?)).await?.is_none();
            let lines = match review.comments_count {
                0 => Vec::new(),
                _ => forge.gitea().review_comments(repo, issue.number, review.id).await?,
            };
            for line in &lines {
                // Its author may change a line comment for as long as the review is a draft.
                let sent_with_review = sent
                    .filter(|sent| is_new && line.user == review.user && line.created_at <= sent.created_at);
                let alone = Said::of(Kind::Comment, roster.speaker(&line.user, &line.body), line.into());
                if line.updated_at > sent_with_review.map_or(line.created_at, |sent| sent.created_at) {
                    if line.updated_at >= since && alone.speaker.name().is_some() {
                        found.push((line.id, News::Edited { now: alone, before: None }));
                    }
                } else if sent_with_review.is_some() {
                    said.parts.push(line.into());
                } else if line.created_at >= since {
                    found.push((line.id, News::Said(alone)));
                }
            }
            found.extend(sent.map(|sent| (sent.id, News::Said(said))));
        }
        Ok(found)
    }
}
