//! A contest's reply: each entry's result and cost, why one is kept, and that one's answer.
//!
//! Invariant: the gateway's own words come first, so nothing that an agent wrote can hide or precede them.

use super::{Entry, Step, choice::Reason};

pub(super) fn reply(entries: &[Entry], kept: Option<(&Entry, Reason)>, judge: Option<&Step>) -> String {
    let mut table =
        "| Entry | Agent | Result | Check | New tests on the base | Base's tests | Lines changed | Cost |\n\
                     |---|---|---|---|---|---|---|---|"
            .to_owned();
    for entry in entries {
        table += &row(entry, kept.is_some_and(|(kept, _)| kept.number == entry.number));
    }
    let mut parts = vec![table];
    parts.extend(kept.map(|(entry, reason)| decision(entry, reason, judge)));
    let failure = |name: String, step: &Step| {
        let reason = step.result.as_ref()?.as_ref().err()?.replace('`', "'");
        Some(format!("- {name} ({}) failed: `{reason}`", step.agent))
    };
    let failures = entries.iter().filter_map(|entry| failure(format!("Entry {}", entry.number), &entry.step));
    let failures = failures.chain(judge.and_then(|judge| failure("The judge".into(), judge)));
    parts.push(Vec::from_iter(failures).join("\n"));
    if let Some((entry, answer)) = kept.and_then(|(entry, _)| Some((entry, entry.step.answer()?))) {
        parts.push(format!("### What {} says of it\n\n{answer}", entry.step.agent));
    }
    parts.retain(|part| !part.is_empty());
    parts.join("\n\n")
}

fn row(entry: &Entry, is_kept: bool) -> String {
    let Entry { number, step: Step { agent, .. }, measured } = entry;
    let cost = &measured.cost;
    if !entry.has_change() {
        let result = if entry.step.answer().is_some() { "no change" } else { "failed" };
        return format!("\n| {number} | {agent} | {result} | | | | | {cost} |");
    }
    let word =
        |passed: Option<bool>, absent| passed.map_or(absent, |it| if it { "passed" } else { "failed" });
    let (new, old) =
        if measured.head_passed.is_some() { ("none", "unchanged") } else { ("not run", "not run") };
    let new_tests = match measured.new_tests_passed_on_base {
        Some(false) if measured.base_fails => "failed, as the base does",
        passed => word(passed, new),
    };
    format!(
        "\n| {number} | {agent} | {} | {} | {} | {} | {} | {cost} |",
        if is_kept { "**kept**" } else { "not kept" },
        word(measured.head_passed, "not run"),
        new_tests,
        word(measured.base_tests_passed, old),
        measured.lines,
    )
}

fn decision(entry: &Entry, reason: Reason, judge: Option<&Step>) -> String {
    let why = match reason {
        Reason::OnlyChange => "it is the only one with a change".into(),
        Reason::Check => "it alone passes the check".into(),
        Reason::RedThenGreen => "it passes the check with new tests that fail on the base".into(),
        Reason::KeepsTests => "of the best, it alone does not break the base's tests".into(),
        Reason::Judge => format!("of the best, {} chose it", judge.map_or("the judge", |judge| &judge.agent)),
        Reason::SmallestDiff => "of the best, it has the smallest diff".into(),
        Reason::First => "of the best with the smallest diff, it comes first".to_owned(),
    };
    let mut decision = format!("Entry {} is kept: {why}.", entry.number);
    if reason != Reason::Judge && judge.is_some_and(|judge| judge.answer().is_some()) {
        decision += " The judge named none of them.";
    }
    if entry.measured.head_passed == Some(false) {
        decision += " **No entry passes the check.**";
    }
    decision
}
