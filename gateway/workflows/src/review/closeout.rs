//! The closeout: what was verified, and just as plainly what was not.

use super::verdict::SUBJECT;
use crate::markdown::{normalize, section};

pub(super) const LABELS: [&str; 4] =
    ["Verified:", "Attempted-blocked (cause):", "Deferred (tracked in):", "Not claimed:"];
const LONGEST_CLOSEOUT: usize = 16 << 10;

/// The body of the text's `## Closeout` section, if it has every label and something after each.
pub(super) fn find(text: &str) -> Option<String> {
    let text = normalize(text);
    let body = section(&text, |title| title.trim_end_matches(':') == "closeout")?;
    let lines: Vec<_> = body.lines().filter(|line| !line.starts_with(SUBJECT)).collect();
    let (mut filled, mut current) = ([false; LABELS.len()], None);
    for line in &lines {
        let (label, words) = labelled(line).map_or((current, *line), |(label, words)| (Some(label), words));
        current = label;
        if let Some(filled) = current.and_then(|label| filled.get_mut(label)) {
            *filled |= words.contains(|c: char| !c.is_whitespace() && !"*_`".contains(c));
        }
    }
    let body = lines.join("\n").trim_end().to_owned();
    (filled.iter().all(|filled| *filled) && body.len() <= LONGEST_CLOSEOUT).then_some(body)
}

/// Which label a line starts with, and its words. The brackets may hold the cause itself, or be left out.
fn labelled(line: &str) -> Option<(usize, &str)> {
    let line = line.trim_start_matches(|c: char| !c.is_alphabetic());
    LABELS.iter().enumerate().find_map(|(number, label)| {
        let name = label.split([':', '(']).next()?.trim();
        let (start, rest) = line.split_at_checked(name.len())?;
        let rest = rest.trim_start();
        let rest = if rest.starts_with('(') { rest.split_once(')')?.1 } else { rest };
        let words = rest.trim_start_matches(['*', '_', '`']).strip_prefix(':')?;
        start.eq_ignore_ascii_case(name).then_some((number, words))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const WHOLE: &str =
        "Verified: tests\nAttempted-blocked (cause): none\nDeferred (tracked in): none\nNot claimed: speed";

    #[test]
    fn a_closeout_is_read_as_agents_write_it() {
        assert_eq!(
            find(&format!("Done.\n## Closeout\n{WHOLE}\nCOMMIT_SUBJECT: x\n## Other\ny")).unwrap(),
            WHOLE
        );
        let dressed = "## closeout\r\n- **Verified:**\r\n  - tests\r\n- **Attempted-blocked (no network: DNS)**: e2e\r\n\
                       - Deferred: none\r\n- `Not claimed:` speed";
        assert!(find(dressed).is_some());
    }

    #[test]
    fn a_missing_label_a_blank_form_or_code_is_no_closeout() {
        for label in LABELS {
            assert_eq!(find(&format!("## Closeout\n{}", WHOLE.replace(label, "Other:"))), None, "{label}");
        }
        assert_eq!(find(&format!("## Closeout\n{}", LABELS.join("\n"))), None);
        assert_eq!(find(&format!("```\n## Closeout\n{WHOLE}\n```")), None);
        assert_eq!(find(WHOLE), None);
    }
}
