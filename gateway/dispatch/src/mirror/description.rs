//! The title and text of a pull request that a thread's agents have made, from its commits and their answers.
//!
//! Invariant: a title or a text is replaced only while it is one that the gateway wrote.

use hopgate_forge_mirror::{Audience, Marker, model::Pull, render};
use hopgate_launchers::workspace::Outline;
use hopgate_ledger::{Task, Thread, Tx};
use hopgate_tasks::{Result, text};
use hopgate_workflows::{pull_title, without_suggestions};

use super::outgoing::{PULL_MARKER, PUSHED};

const LONGEST_SUMMARY: usize = 8_000;
/// Of the answers that came with later pushes, the latest so many are shown, each up to this size.
const MOST_UPDATES: usize = 10;
const LONGEST_UPDATE: usize = 2_000;

pub(super) struct Description {
    pub(super) title: String,
    pub(super) body: String,
}

impl Description {
    /// For the pull request after `task` has pushed. What a person has made of the `open` one stays.
    ///
    /// It is recorded as ours before it is sent, so a lost answer cannot make it pass for a person's.
    pub(super) fn write(
        tx: &mut Tx,
        thread: &Thread,
        task: &Task,
        outline: &Outline,
        open: Option<&Pull>,
        audience: &Audience,
    ) -> Result<Self> {
        let mut answers = Vec::new();
        if let Some(open) = open {
            for earlier in tx.thread_tasks(&thread.id)?.iter().filter(|earlier| earlier.id != task.id) {
                if earlier.next.pull.as_ref() == Some(&open.url) && earlier.next.report.contains(PUSHED) {
                    answers.push(tx.reply(&earlier.id, 0, u64::MAX)?);
                }
            }
        }
        answers.push(tx.reply(&task.id, 0, u64::MAX)?);

        let suggested = answers.iter().rev().find_map(|answer| pull_title(answer));
        let title = match suggested.unwrap_or_else(|| outline.title.clone()) {
            title if title.is_empty() => tx.opening(&thread.id)?.unwrap_or_default().title,
            title => title,
        };
        let mut new = Self {
            title: audience.plain(&render::title(&title)),
            body: audience.markdown(&body(thread, &answers, outline, task.next.check.is_some())),
        };
        for (new, old) in
            [(&mut new.title, open.map(|it| &it.title)), (&mut new.body, open.map(|it| &it.body))]
        {
            match old {
                Some(old) if tx.processed(&source(thread, old))?.is_none() => new.clone_from(old),
                _ => drop(tx.mark_processed(&source(thread, new), "")?),
            }
        }
        Ok(new)
    }
}

fn source(thread: &Thread, text: &str) -> String {
    format!("pull-text:{}:{}", thread.id, text::digest([text.trim()]))
}

/// The line that ties a pull request to its thread's issue, if that is in the same repository.
pub(super) fn link(thread: &Thread) -> String {
    match thread.item().filter(|item| thread.forge_repo().as_ref() == Some(&item.repo)) {
        Some(item) if item.is_pull() => format!("Follows {}\n\n", thread.link().unwrap_or_default()),
        Some(item) => format!("Closes #{}\n\n", item.number),
        None => String::new(),
    }
}

/// Beside a check's results the answers are `quoted`, so that none can pass for those.
fn body(thread: &Thread, answers: &[String], outline: &Outline, quoted: bool) -> String {
    let shown = |answer: &String, most| {
        let tamed = render::tame(render::cut(Marker::strip(without_suggestions(answer).trim()), most), true);
        if !quoted || tamed.is_empty() {
            return tamed;
        }
        // A quote can move the borders of code.
        let quote =
            render::tame(&Vec::from_iter(tamed.lines().map(|line| format!("> {line}"))).join("\n"), true);
        format!("The agent's own words, which are not checked:\n\n{quote}")
    };
    let mut parts = Vec::from_iter(answers.first().map(|first| shown(first, LONGEST_SUMMARY)));
    let later = answers.iter().skip(1).map(|answer| shown(answer, LONGEST_UPDATE));
    let later = Vec::from_iter(later.filter(|answer| !answer.is_empty()));
    for (answer, number) in later.iter().zip(1..).skip(later.len().saturating_sub(MOST_UPDATES)) {
        parts.push(format!("### Update {number}\n\n{answer}"));
    }
    if !outline.subjects.is_empty() {
        let subjects = outline.subjects.iter().map(|subject| format!("- {}", render::code(subject)));
        parts.push(format!("### Commits\n\n{}", Vec::from_iter(subjects).join("\n")));
    }
    parts.retain(|part| !part.is_empty());
    Marker::new(PULL_MARKER, &thread.id).stamp(&(link(thread) + &parts.join("\n\n")))
}
