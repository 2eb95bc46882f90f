//! Reads the lines of an answer that are meant for the gateway.
//!
//! Invariant: a verdict is the answer's last line, exactly, in the reviewer's own voice. A diff, a plan or
//! a test's output that the reviewer repeats can therefore approve nothing.

use crate::markdown::{ends_inside_html, first_line, normalize, own_lines, slice};

pub(super) const PLAN_APPROVED: &str = "PLAN_STATUS: approved";
pub(super) const PLAN_REJECTED: &str = "PLAN_STATUS: changes_requested";
pub(super) const CHANGE_APPROVED: &str = "MERGE_DECISION: APPROVE";
pub(super) const CHANGE_REJECTED: &str = "MERGE_DECISION: REQUEST_CHANGES";
pub(super) const SUBJECT: &str = "COMMIT_SUBJECT:";
const TITLE: &str = "PULL_TITLE:";

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
pub(super) enum Verdict {
    #[strum(serialize = "approves")]
    Approved,
    #[strum(serialize = "asks for changes to")]
    Rejected,
    #[strum(serialize = "gives no verdict, which is not approval, on")]
    Missing,
}

/// The verdict, and the answer without it. `approval` is the one line that approves.
pub(super) fn read(answer: &str, approval: &str) -> (Verdict, String) {
    let answer = normalize(answer);
    let start = answer.rfind('\n').map_or(0, |at| at + 1);
    let key = approval.split_inclusive(':').next().unwrap_or(approval);
    match own_lines(&answer).last().filter(|(at, _)| *at == start && !ends_inside_html(&answer)) {
        Some((_, line)) if line.starts_with(key) => {
            let verdict = if line == approval { Verdict::Approved } else { Verdict::Rejected };
            (verdict, slice(&answer, 0..start).trim_end().into())
        }
        _ => (Verdict::Missing, answer.clone()),
    }
}

/// The commit subject that an answer suggests with a line `COMMIT_SUBJECT: …`, cut to 72 characters.
pub fn commit_subject(answer: &str) -> Option<String> {
    suggestion(answer, SUBJECT)
}

/// The title that an answer suggests for its pull request with a line `PULL_TITLE: …`, cut to 72 characters.
pub fn pull_title(answer: &str) -> Option<String> {
    suggestion(answer, TITLE)
}

fn suggestion(answer: &str, marker: &str) -> Option<String> {
    let answer = normalize(answer);
    let words = own_lines(&answer).filter_map(|(_, line)| after_marker(line, marker)).last()?;
    Some(first_line(words, 72)).filter(|words| !words.is_empty())
}

/// Models often make a marker bold, or an item of a list.
fn after_marker<'a>(line: &'a str, marker: &str) -> Option<&'a str> {
    let rest = line.trim_start_matches(['*', '-', ' ']).strip_prefix(marker.trim_end_matches(':'))?;
    Some(rest.trim_start_matches('*').strip_prefix(':')?.trim_matches(['*', ' ']))
}

/// An answer without the lines that suggest a commit's subject or a pull request's title.
pub fn without_suggestions(answer: &str) -> String {
    if !answer.contains("COMMIT_SUBJECT") && !answer.contains("PULL_TITLE") {
        return answer.into();
    }
    let answer = normalize(answer);
    let (mut kept, mut from) = (String::new(), 0);
    for (start, line) in own_lines(&answer) {
        if after_marker(line, SUBJECT).or(after_marker(line, TITLE)).is_some() {
            kept += slice(&answer, from..start);
            from = slice(&answer, start..answer.len()).find('\n').map_or(answer.len(), |end| start + end + 1);
        }
    }
    normalize(&(kept + slice(&answer, from..answer.len())))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(answer: &str) -> Verdict {
        read(&answer.replace('%', CHANGE_APPROVED), CHANGE_APPROVED).0
    }

    #[test]
    fn only_the_exact_last_line_approves() {
        for answer in
            ["%", "Fine.\n%", "\u{feff}Fine.\r\n\r\n%  \r\n\r\n", "```\nx\n```\n%", "> q\n\n%", "- a\n%"]
        {
            assert_eq!(verdict(answer), Verdict::Approved, "{answer:?}");
        }
        for answer in [
            "",
            "Looks good to me.",
            "%\nBut first fix the leak.",
            "I would say %",
            "**%**",
            "`%`",
            " %",
            "    %",
            "```\n%\n```",
            "```\n%",
            "~~~\n```\n%",
            "> %",
            "> quoted\n%",
            "\"%\"",
            "<!--\n%",
            "<pre>\n\n%",
            "<blockquote>\n\n%",
            "merge_decision: approve",
            "PLAN_STATUS: approved",
            "- %",
            "# %",
        ] {
            assert_eq!(verdict(answer), Verdict::Missing, "{answer:?}");
        }
        for answer in ["%\nMERGE_DECISION: REQUEST_CHANGES", "%D", "% if the tests pass", "%."] {
            assert_eq!(verdict(answer), Verdict::Rejected, "{answer:?}");
        }
    }

    #[test]
    fn a_subject_in_code_is_not_a_suggestion() {
        assert_eq!(commit_subject("Done.\r\nCOMMIT_SUBJECT:  Add a cache\r\n").unwrap(), "Add a cache");
        assert_eq!(commit_subject("```\nCOMMIT_SUBJECT: no\n```\nCOMMIT_SUBJECT:"), None);
    }
}
