//! Decides how a turn ended, once nothing of it runs.
//!
//! Invariant: exit code 0 is not success. Only the reader's outcome is.

use crate::{
    AgentSpec, Ending, Failure, FailureKind,
    readers::{Outcome, Report},
    sandbox::Exit,
    table::Row,
    text::{self, Pattern, is_match, pattern},
    trouble::Trouble,
};

const LINES_SHOWN: usize = 3;
const SERVICE_LINES: usize = 8;

static SESSION_GONE: Pattern = pattern!(
    r"(?i-u)\b(no|unknown|invalid|missing) (such |saved )?(session|conversation)\b|\b(session|conversation)\b.*\b(not found|does not exist|is gone|unknown)"
);

/// All that is known of a CLI that ended by itself or after its result.
pub(super) struct Evidence<'a> {
    pub(super) agent: &'a AgentSpec,
    pub(super) row: &'a Row,
    pub(super) report: &'a Report,
    pub(super) exit: Exit,
    /// Its last lines that were no events.
    pub(super) stderr_tail: Vec<String>,
    pub(super) resumed: bool,
}

impl Evidence<'_> {
    pub(super) fn ending(self) -> Ending {
        let stated = match self.report.outcome() {
            // Files were removed, so the work is not whole whatever the CLI says.
            _ if matches!(self.exit, Exit::TooMuchWritten { .. }) => None,
            Some(Outcome::Done) => return Ending::Done,
            Some(Outcome::Question(question)) => return Ending::Question(question),
            Some(Outcome::SessionGone) if self.resumed => return Ending::SessionGone,
            Some(Outcome::Failed(trouble)) => Some(trouble),
            Some(Outcome::SessionGone) | None => None,
        };
        if let Some(failure) = self.failure_of_sandbox() {
            return Ending::Failed(failure);
        }
        let said = self.stderr_tail.iter().rev().take(LINES_SHOWN).map(|line| Trouble::from_words(line));
        let said =
            said.filter(|_| stated.is_none() && self.exit != Exit::Code(0) || !self.report.has_progress());
        // The proxy saw the status itself, so its report takes precedence.
        let seen = self.report.watch.open_trouble();
        let mut known = seen.iter().chain(&stated).cloned().chain(said);
        if let Some(trouble) = known.find(|trouble| trouble.kind != FailureKind::Error) {
            return Ending::Failed(trouble.into_failure(self.agent));
        }
        if self.lost_its_session(stated.as_ref()) {
            return Ending::SessionGone;
        }
        Ending::Failed(
            seen.or(stated).map_or_else(|| self.no_result(), |trouble| trouble.into_failure(self.agent)),
        )
    }

    fn failure_of_sandbox(&self) -> Option<Failure> {
        let limits = &self.agent.limits;
        let (kind, reason, remedy) = match &self.exit {
            Exit::OutOfMemory => (
                FailureKind::Limit,
                format!("the turn used more than {} MiB of memory", limits.memory.unwrap_or_default() >> 20),
                "Ask for lighter work, or raise `memory`.",
            ),
            Exit::TooManyProcesses => (
                FailureKind::Limit,
                format!(
                    "the turn ran more than {} processes and threads",
                    limits.processes.unwrap_or_default()
                ),
                "Ask for less at once, or raise `processes`.",
            ),
            Exit::TooMuchWritten { is_over_limit, removed } => {
                let limit = bytesize::ByteSize(limits.disk.unwrap_or_default());
                let (what, remedy) = match is_over_limit {
                    true => (format!("wrote more than {limit}"), "Ask for less, or raise `limits.disk`."),
                    false => (
                        "filled the disk".into(),
                        "Ask for less, or give the gateway's data folder more disk space.",
                    ),
                };
                let removed = match removed.as_slice() {
                    [] => String::new(),
                    names => format!(
                        ", so its largest files are removed, such as `{}`",
                        text::one_line(&names.join("`, `"))
                    ),
                };
                (FailureKind::Limit, format!("the turn {what}{removed}"), remedy)
            }
            Exit::ServiceFailed { name, why, output } => {
                let lines = output.lines().rev().filter(|line| !line.trim().is_empty()).take(SERVICE_LINES);
                let mut lines: Vec<_> = lines.map(text::one_line).collect();
                lines.reverse();
                let said = if lines.is_empty() { String::new() } else { format!(": {}", lines.join(" | ")) };
                (
                    FailureKind::Environment,
                    format!("the service `{}` {why}{said}", text::one_line(name)),
                    "Correct its `command` or `port` under `[environment.services]`.",
                )
            }
            Exit::NotStarted(error) => (
                FailureKind::Error,
                format!("the agent's program could not be started: {error}"),
                "Add its interpreter and libraries to the agent's `read_paths`, then run `hopgate doctor`.",
            ),
            Exit::Code(_) | Exit::Signal(_) | Exit::Killed => return None,
        };
        Some(Failure::new(kind, reason, remedy))
    }

    /// Only where nothing was done, since the caller runs the request again.
    fn lost_its_session(&self, stated: Option<&Trouble>) -> bool {
        let mut lines = self.stderr_tail.iter().chain(stated.map(|trouble| &trouble.message));
        let says_so = lines.any(|line| is_match(&SESSION_GONE, line));
        // A built-in CLI reports each tool call, so silence proves that it did nothing.
        let never_began =
            self.row.custom.is_none() && matches!(self.exit, Exit::Code(1..)) && stated.is_none();
        self.resumed
            && !self.report.has_progress()
            && !self.report.watch.model_called()
            && (says_so || never_began)
    }

    fn no_result(&self) -> Failure {
        let how = match self.exit {
            Exit::Code(0) => "exited with code 0 but gave no result".to_owned(),
            Exit::Code(code) => format!("exited with code {code}"),
            Exit::Signal(signal) => format!("was ended by signal {signal}"),
            Exit::NotStarted(_)
            | Exit::OutOfMemory
            | Exit::TooManyProcesses
            | Exit::TooMuchWritten { .. }
            | Exit::ServiceFailed { .. }
            | Exit::Killed => "was killed".to_owned(),
        };
        let telling = self.stderr_tail.iter().filter(|line| !line.starts_with("at "));
        let mut last: Vec<&str> = telling.rev().take(LINES_SHOWN).map(String::as_str).collect();
        last.reverse();
        let reason = if last.is_empty() {
            format!("the CLI {how}")
        } else {
            format!("the CLI {how}: {}", last.join(" | "))
        };
        let mut failure = Trouble::plain(&reason).into_failure(self.agent);
        if self.exit == Exit::Code(0) {
            failure.remedy =
                format!("A CLI often does this when its login is missing. {}", self.agent.login_remedy());
        }
        failure
    }
}
