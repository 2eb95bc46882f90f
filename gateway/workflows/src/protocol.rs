//! What a workflow tells its driver to do, and the events that the driver reports back.

use serde::{Deserialize, Serialize};

use crate::{LoopSettings, Measured};

/// How often a step is asked again after it was cut short, so that a step that kills the gateway ends.
pub(crate) const MOST_RESTARTS: u32 = 3;
pub(crate) const CUT_SHORT_TOO_OFTEN: &str = "The gateway stopped during each of its tries.";

/// Something for the driver to do.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Command {
    /// Make a task, and report it with [`Event::Answered`].
    Ask(Ask),
    /// Act outside the ledger, once no step is running.
    Do(Effect),
    /// Record a decision.
    Log(String),
    /// Store a document, in place of an earlier one of its name.
    Save {
        /// A plain file name.
        name: String,
        /// Its Markdown.
        text: String,
    },
    /// Put the change of the entry with this [`Measured::task`] on the thread's branch, once the workflow has finished.
    Keep(String),
    /// Stop and ask a person, whose answer is [`Event::Resume`].
    Question(String),
    /// End the workflow's task.
    Finish {
        /// Its answer, which a failed workflow has too.
        reply: String,
        /// Why it failed, and what to do.
        failure: Option<String>,
    },
}

/// One step: a task for one agent.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ask {
    /// Different for each task of one run.
    pub id: u32,
    /// What people call the step.
    pub name: String,
    /// Who takes it.
    pub agent: String,
    /// Steps of one agent and seat share a session and a checkout.
    pub seat: String,
    /// The request.
    pub prompt: String,
    /// Whether the workspace must stay as it is.
    pub read_only: bool,
    /// Whether it is a contest's entry, which works on a private branch.
    pub is_entry: bool,
    /// Replaces the agent's model.
    pub model: Option<String>,
    /// Replaces the agent's effort.
    pub effort: Option<String>,
}

/// Work of a workflow on git or the forge. Each is safe to repeat, and may end in [`Event::Failed`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Effect {
    /// Check the agents and the repository, and fetch. Ends in [`Event::Prepared`].
    Prepare,
    /// Compare the branch with its base. Ends in [`Event::Inspected`].
    Inspect,
    /// Run a command in the sandbox. Ends in [`Event::Checked`].
    Check {
        /// The shell command.
        command: String,
        /// The commit to run it on.
        head: String,
    },
    /// Push, and open or update the pull request. Ends in [`Event::Published`].
    Publish {
        /// The commit to push.
        head: String,
        /// The pull request's title.
        title: String,
        /// Its description.
        body: String,
    },
    /// Post a review on the pull request. Ends in [`Event::Commented`].
    Comment {
        /// The pull request's number.
        pull: u64,
        /// Different for each comment of one run.
        id: u32,
        /// Who wrote the review.
        agent: String,
        /// The review.
        text: String,
    },
    /// Squash the pull request, unless [`Standing::refusal`](crate::Standing::refusal) has a reason or no
    /// person agrees. Ends in [`Event::Merged`].
    Merge {
        /// The pull request's number.
        pull: u64,
        /// The commit that was approved.
        head: String,
        /// The squashed commit's subject.
        title: String,
    },
    /// Measure a contest's entries. Ends in [`Event::Measured`].
    Measure {
        /// The [`Ask::seat`] of each.
        seats: Vec<String>,
    },
}

/// Something that has happened.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Event {
    /// The first event of a run.
    Start,
    /// A person wants a review loop to go on.
    Resume {
        /// Replace the saved settings. Numbers of rounds are added to them.
        overrides: Box<LoopSettings>,
        /// What the person tells the agents.
        note: String,
    },
    /// The step with this [`Ask::id`] has ended.
    Answered(u32, Answer),
    /// The branch is ready.
    Prepared {
        /// Its name.
        branch: String,
        /// The branch that it is to be merged into.
        base: String,
        /// Its latest commit.
        head: String,
    },
    /// What the branch changes.
    Inspected(Change),
    /// The check has run.
    Checked(Evidence),
    /// The branch is pushed. `None` where its origin has no pull requests that the driver can open.
    Published(Option<Pull>),
    /// The review is on the pull request.
    Commented,
    /// The pull request is merged, with this person's approval.
    Merged(String),
    /// A contest's entries, in the order of their seats.
    Measured(Vec<Measured>),
    /// An [`Effect`] did not work: the reason and the remedy.
    Failed(String),
}

/// How a step ended.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Answer {
    /// It completed.
    Said {
        /// The agent that took the turn, which may be a fallback.
        by: String,
        /// Its answer.
        text: String,
        /// How many hosts, commands and tools it was refused.
        refusals: u32,
    },
    /// The gateway stopped during its turn.
    CutShort,
    /// It failed, or was refused or canceled: the reason and the remedy.
    Failed(String),
}

impl Answer {
    /// The answer of a turn that was refused nothing.
    pub fn said(by: impl Into<String>, text: impl Into<String>) -> Self {
        Self::Said { by: by.into(), text: text.into(), refusals: 0 }
    }
}

/// A branch against its base.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Change {
    /// Its latest commit.
    pub head: String,
    /// The commit where it leaves the base.
    pub start: String,
    /// From `start` to `head`. Empty where the branch changes nothing.
    pub diff: String,
    /// A title for it, from its commits.
    #[serde(default)]
    pub title: String,
    /// Its commits' subjects, oldest first.
    #[serde(default)]
    pub subjects: Vec<String>,
    /// The command of the repository's own check, which runs unless the loop has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub check: Option<String>,
}

impl Change {
    /// Makes a change.
    pub fn new(head: String, start: String, diff: String) -> Self {
        Self { head, start, diff, ..Self::default() }
    }

    /// The same, with what its commits say of it.
    pub fn described(self, title: String, subjects: Vec<String>) -> Self {
        Self { title, subjects, ..self }
    }
}

/// What the check showed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Evidence {
    /// Whether it exited with code 0.
    pub passed: bool,
    /// What it printed.
    pub output: String,
}

impl Evidence {
    /// What a check showed.
    pub fn new(passed: bool, output: String) -> Self {
        Self { passed, output }
    }
}

/// A pull request.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Pull {
    /// Its number.
    pub number: u64,
    /// Its page.
    pub url: String,
}

impl Pull {
    /// A pull request by its number and page.
    pub fn new(number: u64, url: String) -> Self {
        Self { number, url }
    }
}
