//! The plan as a contract: finding it in an answer, what an update may not drop, and its constraints.

use crate::markdown::{first_line, headings, normalize, own_lines, slice};

pub(super) const OPEN: &str = "<plan>";
pub(super) const CLOSE: &str = "</plan>";
const CONSTRAINT_WORDS: [&str; 4] = ["SEQUENCING", "DECISION", "stop-the-line", "founder-acked"];
const LONGEST_PLAN: usize = 256 << 10;
/// All of them go into the pull request, whose size is limited.
const LONGEST_CONSTRAINTS: usize = 16 << 10;

/// The plan between its two marker lines, if there is one, and the rest of the answer.
pub(super) fn marked(answer: &str) -> (Option<String>, String) {
    let answer = normalize(answer);
    let open =
        own_lines(&answer).find(|(_, line)| line.trim() == OPEN).map(|(at, line)| (at, at + line.len()));
    // The opening line begins a block of HTML, which shifts what Markdown takes for code after it.
    let close = answer.rfind(&format!("\n{CLOSE}"));
    match (open, close) {
        (Some((before, start)), Some(end)) if start <= end => {
            let after = slice(&answer, end + 1 + CLOSE.len()..answer.len());
            (Some(normalize(slice(&answer, start..end))), format!("{}{after}", slice(&answer, 0..before)))
        }
        _ => (None, answer.clone()),
    }
}

/// The plan in the answer of a turn that was asked for one. Without markers, it begins at the first heading.
pub(super) fn offered(answer: &str) -> Option<String> {
    let (plan, answer) = marked(answer);
    plan.or_else(|| {
        let start = headings(&answer).first()?.range.start;
        // A constraint must not be lost with the text before the heading.
        let start = if constraints(slice(&answer, 0..start)).is_empty() { start } else { 0 };
        Some(slice(&answer, start..answer.len()).into())
    })
}

/// Why a text cannot be a plan.
pub(super) fn fit(plan: &str) -> Result<(), String> {
    if normalize(plan).is_empty() {
        Err("it is empty".into())
    } else if plan.len() > LONGEST_PLAN {
        Err(format!("it is longer than {} KiB", LONGEST_PLAN >> 10))
    } else if constraints(plan).iter().map(String::len).sum::<usize>() > LONGEST_CONSTRAINTS {
        Err(format!("its constraints are longer than {} KiB", LONGEST_CONSTRAINTS >> 10))
    } else {
        Ok(())
    }
}

/// Why `update` cannot replace `plan`. A heading that stands twice must stay twice.
pub(super) fn may_replace(plan: &str, update: &str) -> Result<(), String> {
    fit(update)?;
    let plain = |title: &str| title.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase();
    let mut kept = std::collections::HashMap::<_, usize>::new();
    headings(update).iter().for_each(|heading| *kept.entry(plain(&heading.title)).or_default() += 1);
    let mut dropped = headings(plan);
    dropped.retain(|heading| match kept.get_mut(&plain(&heading.title)) {
        Some(count @ 1..) => {
            *count -= 1;
            false
        }
        _ => true,
    });
    let named: Vec<_> =
        dropped.iter().take(20).map(|it| format!("“{}”", first_line(&it.title, 80))).collect();
    if named.is_empty() { Ok(()) } else { Err(format!("it drops the heading {}", named.join(", "))) }
}

/// The lines that bind the implementer, each once and without a list or heading marker.
pub(super) fn constraints(plan: &str) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    let binds = |line: &&str| {
        let (line, lower) = (line.replace("MERGE_DECISION", ""), line.to_lowercase());
        // The two words in capitals are everyday words in any other case.
        CONSTRAINT_WORDS.iter().any(|word| line.contains(word) || lower.contains(word))
    };
    let bare = |line: &str| match line.trim().split_once(' ') {
        Some((marker, rest)) if marker.len() <= 6 && marker.chars().all(|c| "-*+#".contains(c)) => {
            rest.trim().to_owned()
        }
        _ => line.trim().to_owned(),
    };
    plan.lines().filter(binds).map(bare).filter(|line| seen.insert(line.clone())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plan_is_found_with_or_without_markers() {
        let plan = "# Plan\n```\n</plan>\n```\n## Steps";
        assert_eq!(offered(&format!("Here:\r\n<plan>\r\n{plan}\r\n</plan>\r\nBye.")).unwrap(), plan);
        assert_eq!(offered("Here it is.\n\n# Plan\nDo it.").unwrap(), "# Plan\nDo it.");
        assert_eq!(offered("DECISION: no cache\n# Plan").unwrap(), "DECISION: no cache\n# Plan");
        assert_eq!(offered("It is good as it is.\n```\n# a comment\n<plan>\nx\n</plan>\n```"), None);
    }

    #[test]
    fn a_heading_cannot_be_dropped_hidden_or_merged() {
        let plan = "# Plan\n## Tests\n## Risks\n## Tests";
        assert_eq!(may_replace(plan, "# plan\n### Risks\n## New\n## Tests\n## **Tests**"), Ok(()));
        for risks in ["", "```\n## Risks\n```", "> ## Risks", "<!--\n## Risks\n-->"] {
            let refusal = may_replace(plan, &format!("# Plan\n## Tests\n## Tests\n{risks}")).unwrap_err();
            assert_eq!(refusal, "it drops the heading “Risks”");
        }
        assert!(may_replace(plan, "# Plan\n## Tests\n## Risks").is_err());
    }

    #[test]
    fn constraints_are_the_marked_lines() {
        let plan = "- DECISION: keep v1\nA decision is due.\n## SEQUENCING: schema first\n1. Stop-the-line if red\n\
                    (founder-acked) no new crates\nDECISION: keep v1\nMERGE_DECISION: APPROVE";
        let expected = [
            "DECISION: keep v1",
            "SEQUENCING: schema first",
            "1. Stop-the-line if red",
            "(founder-acked) no new crates",
        ];
        assert_eq!(constraints(plan), expected);
    }
}
