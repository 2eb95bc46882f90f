//! How a check reads on a pull request: a block above its text, and a draft's title while the check fails.
//!
//! Invariant: the block holds no word of an agent or of a test's output outside inline code. It says whether the
//! title's `WIP:` is the gateway's, so that a person's own is never taken away.

use hopgate_forge_mirror::{Marker, model::Pull, render::code};
use hopgate_ledger::{BaseTestsResult, CheckRecord, HeadResult, NewTestsResult, RunExit, RunKind, Task, Tx};
use hopgate_tasks::Result;

const OPEN: &str = "<!-- hopgate check -->\n";
const OPEN_DRAFT: &str = "<!-- hopgate check: draft -->\n";
const CLOSE: &str = "\n<!-- /hopgate check -->";
const DRAFT: &str = "WIP: ";

/// What there is to say of a pull request's head.
pub(super) struct CheckText {
    words: String,
    has_failed: bool,
    /// A sentence on where its logs are.
    pub(super) logs: &'static str,
}

impl CheckText {
    /// `None` if neither that commit nor the task was checked.
    pub(super) fn read(tx: &Tx, task: &Task, head: &str) -> Result<Option<Self>> {
        let logs = "The logs are with hopgate's comment on that commit.";
        Ok(match tx.check(&task.thread, head)? {
            Some(record) => Some(Self { logs, words: report(&record), has_failed: !record.passed() }),
            None => task.next.check.map(|earlier| Self {
                words: format!(
                    "**Commit {head:.12} is not checked.** The check {} on an earlier one.",
                    earlier.head
                ),
                has_failed: earlier.head == HeadResult::Failed,
                logs,
            }),
        })
    }
}

/// A title and a body that have no check yet, with this one.
pub(super) fn add(check: Option<&CheckText>, title: &str, body: &str) -> (String, String) {
    let Some(CheckText { words, has_failed, logs }) = check else { return (title.into(), body.into()) };
    let is_draft = ["wip:", "[wip]"].iter().any(|prefix| title.to_lowercase().starts_with(prefix));
    let (open, prefix) = if *has_failed && !is_draft { (OPEN_DRAFT, DRAFT) } else { (OPEN, "") };
    let first = if *has_failed { "**This is a draft.** " } else { "" };
    let text = format!(
        "{open}{first}{words}\n\n{logs} Nothing below this line is a result of hopgate's.\n\n---\n{CLOSE}\n\n{}",
        Marker::strip(body)
    );
    (format!("{prefix}{title}"), Marker::of(body).map_or_else(|| text.clone(), |marker| marker.stamp(&text)))
}

/// The pull request without what [`add`] gave it. `None` if it has none of that.
pub(super) fn remove(pull: &Pull) -> Option<Pull> {
    // A browser saves an edited text with CRLF.
    let body = format!("\n{}", pull.body.replace("\r\n", "\n"));
    let found =
        [OPEN, OPEN_DRAFT].into_iter().filter_map(|open| Some((body.find(&format!("\n{open}"))?, open)));
    let (at, open) = found.min()?;
    let (before, rest) = body.split_at(at);
    let mut plain = pull.clone();
    plain.body = format!("{before}\n{}", rest.split_once(CLOSE)?.1.trim_start()).trim_start().to_owned();
    if let Some(title) = pull.title.strip_prefix(DRAFT).filter(|_| open == OPEN_DRAFT) {
        plain.title = title.to_owned();
    }
    Some(plain)
}

/// The verdict in a sentence, and the table of the three results.
pub(super) fn report(record: &CheckRecord) -> String {
    let (summary, commit) = (record.summary(), &record.commit);
    let is_doubtful = summary.new_tests_on_base == NewTestsResult::Passed
        || summary.base_tests_on_head == BaseTestsResult::Failed;
    let verdict = match (record.passed(), record.fails_on_base()) {
        (true, _) if is_doubtful => {
            format!("The check passes on commit {commit:.12}, but look at its tests.")
        }
        (true, _) => format!("The check passes on commit {commit:.12}."),
        (false, true) => format!("The check fails on commit {commit:.12}, and already fails on the base."),
        (false, false) => format!("The check fails on commit {commit:.12}."),
    };
    let reason =
        record.run(RunKind::Head).filter(|_| !record.passed()).map(|run| format!(" {}", code(&run.reason)));
    let result = |kind, meaning: &str| match record.exit(kind) {
        Some(RunExit::TimedOut) => "it timed out".to_owned(),
        Some(RunExit::OverLimit) => "it went over a limit".to_owned(),
        Some(RunExit::NotRun) => "it could not be run".to_owned(),
        None if record.exit(RunKind::Head) == Some(RunExit::NotRun) => "it was not run".to_owned(),
        Some(_) | None => meaning.to_owned(),
    };
    let new_tests = match summary.new_tests_on_base {
        NewTestsResult::Failed if record.fails_on_base() => "the base fails without them too",
        NewTestsResult::Failed => "as they should",
        NewTestsResult::Passed => "they do not need the change, and may be unable to fail",
        NewTestsResult::None => "no test is added or changed",
    };
    let base_tests = match summary.base_tests_on_head {
        BaseTestsResult::Failed if record.passed() => "a test was weakened, deleted or made out of date",
        BaseTestsResult::Failed | BaseTestsResult::Passed => "",
        BaseTestsResult::Unchanged => "they are part of the first run",
    };
    format!(
        "**{verdict}**{}\n\n| hopgate ran | Result | Note |\n|---|---|---|\n\
         | The check on this commit | {} | {} |\n\
         | The new tests on the base's code | {} | {} |\n\
         | The base's tests on the new code | {} | {} |\n\nThe command is {}.",
        reason.unwrap_or_default(),
        summary.head,
        result(RunKind::Head, ""),
        summary.new_tests_on_base,
        result(RunKind::NewTestsOnBase, new_tests),
        summary.base_tests_on_head,
        result(RunKind::BaseTestsOnHead, base_tests),
        code(&record.command),
    )
}
