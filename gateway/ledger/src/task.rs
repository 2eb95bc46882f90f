//! A task's row and the words in it.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr};

use crate::{
    checks::CheckSummary,
    course::{Handoff, Steer, Stint},
    spent::Spent,
    task_note::TaskNote,
    terms::Terms,
};

/// One request to one agent in one thread. Its text and answer are in its events.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Task {
    /// Its id. Ids sort in the order of admission.
    pub id: String,
    /// Its thread's id.
    pub thread: String,
    /// The agent that was asked.
    pub agent: String,
    /// The agent that takes the turns: `agent`, or one that has taken over.
    pub worker: String,
    /// Who asked: a client, a person on the forge, or an agent.
    pub author: String,
    /// How it came in.
    pub door: Door,
    /// The id of its chain's first task.
    pub chain: String,
    /// The task that asked for it.
    pub parent: Option<String>,
    /// Which hop it is. A chain's first task is usually 0.
    pub hop: u32,
    /// Its A2A state.
    pub state: State,
    /// Why it has ended or what it waits for.
    pub outcome: Option<Outcome>,
    /// The state in words: a reason and remedy, or the question.
    pub note: String,
    /// The id of the approval that it waits for.
    pub approval: Option<String>,
    /// Whether the gateway is running it, which may be while it waits for a person.
    pub live: bool,
    /// On a shared ledger, the lease that runs it or has taken it from the queue.
    pub node: Option<String>,
    /// Whether its turn is being ended for a cancel.
    pub canceling: bool,
    /// What its turns have used.
    pub spent: Spent,
    /// How it is to run.
    pub terms: Terms,
    /// What happens when it is next launched.
    pub next: Next,
    /// Where its latest request stands in the thread's audit.
    pub audit_seq: u64,
    /// When it was admitted.
    pub created_at: i64,
    /// When its state last changed.
    pub updated_at: i64,
}

/// The parts of a task that are known when it is admitted.
#[derive(Debug)]
pub struct NewTask<'a> {
    /// From [`Tx::new_task_id`](crate::Tx::new_task_id).
    pub id: String,
    /// [`Task::thread`].
    pub thread: String,
    /// [`Task::agent`].
    pub agent: String,
    /// [`Task::author`].
    pub author: String,
    /// [`Task::door`].
    pub door: Door,
    /// The task that asked for it, whose chain it joins.
    pub parent: Option<&'a Task>,
    /// [`Task::terms`].
    pub terms: Terms,
    /// When it is admitted.
    pub at: i64,
}

impl Task {
    /// A queued task that has not been counted as a hop yet.
    pub fn new(new: NewTask) -> Self {
        let NewTask { id, thread, agent, author, door, parent, terms, at } = new;
        Self {
            chain: parent.map_or(&id, |parent| &parent.chain).clone(),
            parent: parent.map(|parent| parent.id.clone()),
            worker: agent.clone(),
            id,
            thread,
            agent,
            author,
            door,
            terms,
            created_at: at,
            updated_at: at,
            ..Self::default()
        }
    }

    /// The thread whose issue or pull request has its comments.
    pub fn shown_in(&self) -> &str {
        self.terms.shown_in.as_deref().unwrap_or(&self.thread)
    }

    /// Whose session and folders it uses. Turns of one seat in one thread run one at a time.
    pub fn seat(&self) -> String {
        self.terms.seat.as_ref().map_or_else(|| self.worker.clone(), |seat| format!("{}+{seat}", self.worker))
    }
}

/// What a task does when it is next launched.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Next {
    /// How far it has come.
    pub stage: Stage,
    /// What the agent has not been told yet, such as an answer. It takes another turn to deliver.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub news: Option<String>,
    /// The messages that steer it, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steering: Vec<Steer>,
    /// The hand-over for which its turn is being stopped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub handoff: Option<Handoff>,
    /// The agents that had it before its worker, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<Stint>,
    /// The model of its worker's latest turn: the one that the request or the config named, else the one used most.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// The numbers of the turns that have used a model and reported no cost.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unpriced: Vec<u64>,
    /// The push that its commit waits for, exactly as it is shown for approval.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub push: Option<serde_json::Value>,
    /// In words, the push that has begun and whose outcome is not known yet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pushing: Option<String>,
    /// How the check of its commit came out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<CheckSummary>,
    /// For each time that a failed check went back to its agent, the last event before that.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sent_back: Vec<u64>,
    /// Whether a turn that was to fix the check did not finish, so that no other follows.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub gave_up_fix: bool,
    /// Whether the agent asked for a merge.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub wants_merge: bool,
    /// That merge, exactly as it is shown for approval.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub merge: Option<serde_json::Value>,
    /// What the gateway has done with its changes, for its last status.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub report: String,
    /// For a contest, the task of the entry whose change it takes as its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kept: Option<String>,
    /// The last event that a reply in the thread already covers.
    pub replied: u64,
    /// What its readers should know afterwards, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<TaskNote>,
    /// What the audit needs of a long reply, read ahead so that no write has to wait for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply_summary: Option<serde_json::Value>,
    /// The page of the pull request that its change went to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pull: Option<String>,
    /// Whether files came with it. [`Tx::earlier_tasks_with_files`](crate::Tx::earlier_tasks_with_files) looks for this.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_files: bool,
    /// What its status comment says that it waits for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shown_wait: Option<String>,
}

/// How far a task has come.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Stage {
    /// A turn is to run, and must never run twice.
    #[default]
    Turn,
    /// The turn is done, and its changes are to be committed. This and the later stages are safe to repeat.
    Commit,
    /// The commit is to be pushed.
    Push,
    /// A merge, if one was asked for, is to be decided.
    Merge,
    /// The merge is permitted.
    Merging,
    /// The base is to be merged into the branch. This comes first, and a turn follows only on a conflict.
    Update,
    /// Suggested changes are to be committed. This comes first, and no turn follows.
    Apply,
    /// The commit is to be checked. This comes before its push.
    Check,
}

/// A way in.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Display, EnumString, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Door {
    /// An A2A call.
    #[default]
    A2a,
    /// A mention or assignment.
    Forge,
    /// The MCP door.
    Mcp,
    /// A summons in an agent's reply.
    Reply,
    /// An agent's tool call.
    Tool,
    /// A workflow's step.
    Step,
    /// A trigger: a forge event, a schedule or a webhook.
    Trigger,
}

/// A task's A2A state.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, IntoStaticStr,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum State {
    /// Queued.
    #[default]
    Submitted,
    /// Running.
    Working,
    /// The agent asked its caller.
    InputRequired,
    /// It waits for a person.
    AuthRequired,
    /// Done.
    Completed,
    /// It did not work.
    Failed,
    /// Someone ended it.
    Canceled,
    /// Policy or a budget refused it.
    Rejected,
}

impl State {
    /// Whether it will never change again.
    pub fn is_settled(self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::Canceled | Self::Rejected)
    }

    /// Whether it waits for someone's answer.
    pub fn is_waiting(self) -> bool {
        matches!(self, Self::InputRequired | Self::AuthRequired)
    }
}

/// Why a task has ended, or what it waits for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Outcome {
    /// The agent finished.
    Ok,
    /// Any other failure.
    Error,
    /// The key or login was refused.
    Login,
    /// A quota is used up.
    Quota,
    /// It took, or was silent, too long.
    Timeout,
    /// Too much output, memory or disk, or too many processes.
    Limit,
    /// The sandbox could not start.
    Sandbox,
    /// The repository's set-up or one of its services failed.
    Environment,
    /// The gateway stopped during its turn.
    Interrupted,
    /// Someone ended it.
    Canceled,
    /// Policy, a person or missing rights refused it.
    Denied,
    /// A budget is used up.
    Budget,
    /// It is held at the hop cap.
    HopCap,
    /// It waits for an approval.
    Approval,
    /// It waits for its caller's answer.
    Question,
}

impl Outcome {
    /// The A2A state that goes with it.
    pub fn state(self) -> State {
        match self {
            Self::Ok => State::Completed,
            Self::Error | Self::Login | Self::Quota | Self::Timeout => State::Failed,
            Self::Limit | Self::Sandbox | Self::Environment | Self::Interrupted => State::Failed,
            Self::Canceled => State::Canceled,
            Self::Denied | Self::Budget => State::Rejected,
            Self::HopCap | Self::Approval => State::AuthRequired,
            Self::Question => State::InputRequired,
        }
    }
}
