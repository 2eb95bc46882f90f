//! A task as it stood when it was launched, with all that its turn starts from.

use hopgate_launchers::Session;
use hopgate_ledger::{Asked, Event, Task, Thread, Tx};
use hopgate_tasks::{Result, rows::load_thread};

use super::predecessor::Predecessor;

pub(super) struct Launch {
    pub(super) task: Task,
    pub(super) thread: Thread,
    /// The request, then each answer and steering message.
    pub(super) requests: Vec<Asked>,
    /// Which of them the turn is given.
    due: Vec<usize>,
    /// The work of other agents, if this one has not been told of it yet.
    pub(super) predecessor: Option<Predecessor>,
    /// Why the task goes on, such as an answer or an approval.
    pub(super) resume_prompt: Option<String>,
    /// With the last audit entry that it knows of.
    pub(super) session: Option<(Session, u64)>,
    pub(super) chain_hops: u32,
}

impl Launch {
    pub(super) fn load(tx: &Tx, task: Task, resume_prompt: Option<String>) -> Result<Self> {
        let thread = load_thread(tx, &task.thread)?;
        let requests = tx.requests(&task.id)?;
        let session = tx.session(&task.thread, &task.seat())?.filter(|(_, seen)| *seen >= thread.restarted);
        let (mut due, mut predecessor) = (vec![requests.len().saturating_sub(1)], None);
        if !task.next.steering.is_empty() || !task.next.earlier.is_empty() || task.terms.resumes.is_some() {
            // A session knows what it was given before it last said or did something.
            let active = tx.last_activity(&task.id)?;
            let known = (session.is_some() && active > task.taken_over_at()).then_some(active);
            if let Some(active) = known {
                due = news_for_session(tx, &task, &requests, active)?;
            } else {
                (due, predecessor) =
                    (Vec::from_iter(0..requests.len()), Predecessor::of(tx, &task, &thread)?);
            }
        }
        Ok(Self {
            requests,
            due,
            predecessor,
            session,
            thread,
            chain_hops: tx.chain_hops(&task.chain)?,
            task,
            resume_prompt,
        })
    }
}

impl Launch {
    /// The messages that the turn is given, oldest first.
    pub(super) fn due(&self) -> impl Iterator<Item = &Asked> {
        self.due.iter().filter_map(|index| self.requests.get(*index))
    }

    /// Whether steering messages are all that the turn is given.
    pub(super) fn is_only_steered(&self) -> bool {
        self.due().all(|asked| asked.steers)
    }

    /// Takes the steering messages with these numbers out of what the turn is given.
    pub(super) fn leave_out(&mut self, heard: &[u64]) {
        let indexes = self.requests.iter().enumerate().filter(|(_, asked)| asked.steers);
        for ((index, _), steer) in indexes.zip(&self.task.next.steering) {
            if heard.contains(&steer.seq) {
                self.due.retain(|due| *due != index);
            }
        }
    }

    /// The messages that are due, as one text. With `names`, each but the first says whose it is.
    pub(super) fn request(&self, names: bool) -> String {
        if self.due.is_empty() {
            return "Go on with the task, and with the last message that you were given.".into();
        }
        let texts = self.due().enumerate().map(|(number, asked)| match (number > 0 && names, asked.steers) {
            (false, _) => asked.text.clone(),
            (true, true) => format!("{} adds:\n\n{}", asked.author, asked.text),
            (true, false) => format!("{} answered a question:\n\n{}", asked.author, asked.text),
        });
        Vec::from_iter(texts).join("\n\n")
    }

    /// What the briefing says of the task's earlier turns.
    pub(super) fn preface(&self) -> String {
        let mut preface = self.predecessor.as_ref().map(|it| it.account.clone()).unwrap_or_default();
        if self.task.has_unsent_steering() && self.task.spent_by_worker().turns > 1 {
            preface += "\nYour last turn was ended for a new message. Your files are as you left them, and a command \
                        that was running was stopped. Go on with the task, and follow the message where the two differ.";
        }
        preface.trim().to_owned()
    }
}

/// The messages that a session has not had by the event `active`. If there is none, the turn goes on for another
/// reason, and is reminded of the last request and what was added to it.
fn news_for_session(tx: &Tx, task: &Task, requests: &[Asked], active: u64) -> Result<Vec<usize>> {
    let mut given_at = Vec::new();
    tx.each_event(&task.id, false, |update| {
        if matches!(update.event, Event::Asked(_)) {
            let steer = task.next.steering.iter().find(|steer| steer.seq == update.seq);
            given_at.push(steer.map_or(update.seq, |steer| steer.sent.unwrap_or(u64::MAX)));
        }
    })?;
    let news =
        Vec::from_iter(given_at.iter().enumerate().filter(|(_, at)| **at >= active).map(|(index, _)| index));
    let last = requests.iter().rposition(|asked| !asked.steers).unwrap_or(0);
    Ok(if news.is_empty() { Vec::from_iter(last..requests.len()) } else { news })
}
