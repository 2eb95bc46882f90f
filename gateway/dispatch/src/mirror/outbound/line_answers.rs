//! Answers line comments where they were made.
//!
//! Gitea's API cannot reply to a line comment. A review's comment on the same line is shown in the same conversation.

use hopgate_forge_mirror::model::NewLineComment;
use hopgate_ledger::DiffLine;
use hopgate_tasks::{rows::load_task, text};
use hopgate_workflows::without_suggestions;

use super::{poster::Poster, review};
use crate::{
    forge::Fallible,
    mirror::review::{Conclusion, QueuedReview},
};

const LONGEST_ANSWER: usize = 4_000;
/// Of an answer that is repeated at several lines.
const LONGEST_REPEATED: usize = 400;

pub(super) async fn deliver(
    poster: &Poster<'_>,
    task: &str,
    after: u64,
    through: u64,
    attempts: u32,
) -> Fallible<()> {
    let id = task.to_owned();
    let read = poster.mirror.store.read(move |tx| Ok((load_task(tx, &id)?, tx.reply(&id, after, through)?)));
    let (task, answer) = read.await?;
    let answer = without_suggestions(&answer);
    if answer.trim().is_empty() || !poster.item.is_pull() {
        return Ok(());
    }
    let longest = if task.terms.lines.len() == 1 { LONGEST_ANSWER } else { LONGEST_REPEATED };
    let remark = |line: &DiffLine| {
        let words = paragraph_on(&answer, line)
            .map_or_else(|| text::cut(answer.trim(), longest), |own| text::cut(own, LONGEST_ANSWER));
        let mut remark = NewLineComment::new(line.path.clone(), line.number, words);
        remark.is_old = line.is_old;
        remark
    };
    let review = QueuedReview {
        id: format!("{}:{after}", task.id),
        pull: poster.item.clone(),
        head: poster.mirror.forge.client().pull(&poster.item).await?.head.sha,
        conclusion: Conclusion::Answer,
        text: String::new(),
        lines: task.terms.lines.iter().map(remark).collect(),
        task: task.id,
        agent: task.worker,
    };
    review::deliver(poster, &review, attempts).await
}

/// The paragraph or item of a list that starts with the line's `PATH:LINE`, without that.
fn paragraph_on<'a>(answer: &'a str, line: &DiffLine) -> Option<&'a str> {
    let place = format!("{}:{}", line.path, line.number);
    answer.split("\n\n").flat_map(|paragraph| paragraph.split("\n- ")).find_map(|paragraph| {
        let start = paragraph.trim_start_matches(['-', '*', '`', '#', ' ', '\n']);
        let rest = start.strip_prefix("On ").unwrap_or(start).trim_start_matches('`').strip_prefix(&place)?;
        let words =
            rest.trim_start_matches(['`', '*']).trim_start_matches([':', '-', '–', '—', ' ', '\n']).trim();
        (!rest.starts_with(|c: char| c.is_ascii_digit()) && !words.is_empty()).then_some(words)
    })
}
