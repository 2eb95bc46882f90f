//! What the gateway found when it ran a repository's check on a commit.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, IntoEnumIterator};

use crate::{error::Result, locks::Key, sql::params, tx::Tx};

/// The check of one commit.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct CheckRecord {
    /// The task that has its logs as artifacts.
    pub task: String,
    /// The commit.
    pub commit: String,
    /// That commit's tree.
    pub tree: String,
    /// The latest commit of the base that it has.
    pub base: String,
    /// The shell script of every run.
    pub command: String,
    /// The commit's own run comes first.
    pub runs: Vec<CheckRun>,
    /// Whether it adds tests and leaves the base's as they are.
    pub only_adds_tests: bool,
    /// The numbers of the task's events with further files for the pull request.
    pub files: Vec<u64>,
}

/// One run of a check's command, in a sandbox of its own.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct CheckRun {
    /// What it ran on.
    pub kind: RunKind,
    /// That commit. One that mixes two is never pushed.
    pub commit: String,
    /// Its tree.
    pub tree: String,
    /// The key of the environment's snapshot, if there is one.
    pub environment: Option<String>,
    /// How it ended.
    pub exit: RunExit,
    /// That in words, unless it passed.
    pub reason: String,
    /// The name of the artifact with its output.
    pub log: String,
    /// The number of the event with that artifact.
    pub log_event: u64,
    /// What it was allowed to connect to besides the registries, as `host:port`.
    pub hosts: Vec<String>,
}

/// What a check's command is run on.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, Display, EnumIter)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum RunKind {
    /// The commit.
    #[default]
    Head,
    /// The base, to tell whether a failure is the change's.
    Base,
    /// The base with the commit's tests.
    NewTestsOnBase,
    /// The commit with the base's tests.
    BaseTestsOnHead,
}

/// How a run ended.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum RunExit {
    /// With code 0.
    Passed,
    /// With another code, or by a signal.
    Failed,
    /// It took, or was silent, too long.
    TimedOut,
    /// Too much output, memory or disk, or too many processes.
    OverLimit,
    /// The command never started.
    #[default]
    NotRun,
}

/// A check as clients and the policy read it. The default is one that has not passed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct CheckSummary {
    /// The check on the commit.
    pub head: HeadResult,
    /// The commit's tests on the base's code.
    pub new_tests_on_base: NewTestsResult,
    /// The base's tests on the commit's code.
    pub base_tests_on_head: BaseTestsResult,
}

/// How the check came out on the commit itself.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum HeadResult {
    /// It exited with code 0.
    Passed,
    /// Anything else.
    #[default]
    Failed,
}

/// How the commit's tests came out on the base's code.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum NewTestsResult {
    /// As they should.
    Failed,
    /// So they do not need the change.
    Passed,
    /// No test is new or changed, or they could not be run.
    #[default]
    None,
}

/// How the base's tests came out on the commit's code.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum BaseTestsResult {
    /// They still hold.
    Passed,
    /// They do not, or could not be run.
    Failed,
    /// The commit has them as they were.
    #[default]
    Unchanged,
}

impl RunKind {
    /// The name of the artifact with such a run's output.
    pub fn log_name(self) -> String {
        format!("check-{self}.log")
    }
}

/// Whether only the gateway makes an artifact of this name.
pub fn is_gateway_artifact(name: &str) -> bool {
    matches!(name, "patch" | "receipt") || RunKind::iter().any(|kind| kind.log_name() == name)
}

impl CheckRecord {
    /// Its run of this kind, if that was due.
    pub fn run(&self, kind: RunKind) -> Option<&CheckRun> {
        self.runs.iter().find(|run| run.kind == kind)
    }

    /// How that run ended.
    pub fn exit(&self, kind: RunKind) -> Option<RunExit> {
        self.run(kind).map(|run| run.exit)
    }

    /// Whether the commit itself passed.
    pub fn passed(&self) -> bool {
        self.exit(RunKind::Head) == Some(RunExit::Passed)
    }

    /// Whether the base was seen to fail without the change.
    pub fn fails_on_base(&self) -> bool {
        !matches!(self.exit(RunKind::Base), None | Some(RunExit::Passed | RunExit::NotRun))
    }

    /// Its three results.
    pub fn summary(&self) -> CheckSummary {
        CheckSummary {
            head: if self.passed() { HeadResult::Passed } else { HeadResult::Failed },
            new_tests_on_base: match self.exit(RunKind::NewTestsOnBase) {
                None | Some(RunExit::NotRun) => NewTestsResult::None,
                Some(RunExit::Passed) => NewTestsResult::Passed,
                Some(_) => NewTestsResult::Failed,
            },
            base_tests_on_head: match self.exit(RunKind::BaseTestsOnHead) {
                None => BaseTestsResult::Unchanged,
                Some(RunExit::Passed) if self.only_adds_tests => BaseTestsResult::Unchanged,
                Some(RunExit::Passed) => BaseTestsResult::Passed,
                Some(_) => BaseTestsResult::Failed,
            },
        }
    }
}

impl Tx<'_> {
    /// Stores a check in place of any earlier one of that commit in the thread.
    pub fn save_check(&mut self, thread: &str, record: &CheckRecord) -> Result<()> {
        self.lock(Key::Thread, thread)?;
        let sql = "INSERT INTO checks VALUES ($1, $2, $3, $4, $5) \
                   ON CONFLICT (thread, commit_id) DO UPDATE SET task = $3, event = $4, body = $5";
        let event = record.runs.first().map_or(0, |run| run.log_event);
        self.execute(sql, params![thread, record.commit, record.task, event, serde_json::to_string(record)?])
    }

    /// The latest check of a commit in a thread.
    pub fn check(&self, thread: &str, commit: &str) -> Result<Option<CheckRecord>> {
        self.lock(Key::Thread, thread)?;
        let sql = "SELECT body FROM checks WHERE thread = $1 AND commit_id = $2";
        self.one(sql, params![thread, commit], |row| row.json())
    }

    /// The latest check that a task made, unless another has checked that commit since.
    pub fn task_check(&self, task: &str) -> Result<Option<CheckRecord>> {
        self.lock_task(task)?;
        let sql = "SELECT body FROM checks WHERE task = $1 ORDER BY event DESC LIMIT 1";
        self.one(sql, params![task], |row| row.json())
    }
}
