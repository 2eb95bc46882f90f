//! Moves a run on inside one transaction.
//!
//! Invariant: a step is admitted in the transaction that stores the state that asked for it, and its answer
//! is taken in the one that forgets it. So no crash can lose a step or make it twice.

use std::collections::VecDeque;

use hopgate_ledger::{Door, Event, File, HeadResult, Outcome, Task, Tx};
use hopgate_tasks::{
    Change, Error, Request, Result, Rules,
    admission::{Origin, admit},
    hops::Asker,
    lifecycle,
    rows::{load_task, load_thread},
    text,
};
use hopgate_workflows::{Answer, Ask, Command, Event as Happened, Summary};
use serde::Serialize;
use serde_json::json;

use super::{
    journal::Entries,
    record::{Halt, Record, Step},
};

pub(super) const UNKNOWN_STEP: &str = "The workflow asks for a step that this gateway cannot take.";
const LONGEST_CHUNK: usize = 256 << 10;
const LONGEST_NOTE: usize = 8 << 10;
/// In the status of a step that completed, though its change is not where later steps see it.
const SIDE_BRANCH: &str = "side branch";
const LONGEST_SEAT: usize = 120;

pub(super) struct Advance<'a, 't> {
    rules: &'a Rules,
    tx: &'a mut Tx<'t>,
    task: Task,
    pub(super) record: Record,
    entries: Entries,
}

/// A run after a transaction.
pub(super) struct Advanced {
    pub(super) task: Task,
    pub(super) record: Record,
    pub(super) entries: Entries,
    /// The task and its steps, each with the last event that the transaction saw.
    pub(super) seen: Vec<(String, u64)>,
}

/// The artifact `loop.json`.
#[derive(Serialize)]
struct LoopFile<'a> {
    #[serde(flatten)]
    summary: Summary,
    id: &'a str,
}

impl<'a, 't> Advance<'a, 't> {
    pub(super) fn new(rules: &'a Rules, tx: &'a mut Tx<'t>, task: Task, record: Record) -> Self {
        Self { rules, tx, task, record, entries: Entries::default() }
    }

    pub(super) fn feed(&mut self, event: Happened) -> Result<()> {
        if !matches!(event, Happened::Answered(..)) {
            (self.record.effect, self.record.halt) = (None, None);
        }
        let mut events = VecDeque::from([event]);
        while let Some(event) = events.pop_front() {
            for command in hopgate_workflows::step(&mut self.record.state, event) {
                match command {
                    Command::Ask(ask) => match self.admit(&ask) {
                        Err(error @ Error::Ledger(_)) => return Err(error),
                        Err(refusal) => {
                            events.push_back(Happened::Answered(ask.id, Answer::Failed(refusal.to_string())))
                        }
                        Ok(()) => {}
                    },
                    Command::Do(effect) => self.record.effect = Some(effect),
                    Command::Log(line) => self.log(&line)?,
                    Command::Save { name, text } => self.attach(&name, &text)?,
                    Command::Keep(entry) => {
                        self.task.next.kept = Some(entry);
                        self.tx.update_task(&self.task)?;
                    }
                    Command::Question(question) => self.halt(Halt::Question(question)),
                    Command::Finish { reply, failure } => {
                        self.reply(&reply)?;
                        self.halt(failure.map_or(Halt::Done, Halt::Failed));
                    }
                    _ => self.halt(Halt::Failed(UNKNOWN_STEP.into())),
                }
            }
        }
        Ok(())
    }

    fn halt(&mut self, halt: Halt) {
        (self.record.halt, self.record.effect) = (Some(halt), None);
    }

    /// Takes in what has happened to the steps and to the task itself.
    pub(super) fn catch_up(&mut self) -> Result<()> {
        let mut asking = None;
        for step in self.record.steps.clone() {
            let task = load_task(self.tx, &step.task)?;
            if task.state.is_settled() {
                self.record.steps.retain(|other| other.id != step.id);
                if task.outcome == Some(Outcome::Canceled) && !task.terms.read_only {
                    self.record.canceled = Some(task.id.clone());
                }
                let mut answer = answer_of(self.tx, &task)?;
                if let (Answer::Said { text, .. }, None) = (&mut answer, self.record.review_loop())
                    && (task.note.contains(SIDE_BRANCH)
                        || task.next.check.is_some_and(|check| check.head == HeadResult::Failed))
                {
                    *text += &format!("\n\nThe gateway adds: {}", task.note);
                }
                self.relay(
                    &step.name,
                    "answers",
                    if let Answer::Said { text, .. } = &answer { text } else { "" },
                )?;
                self.feed(Happened::Answered(step.id, answer))?;
            } else if task.outcome == Some(Outcome::Question) {
                asking.get_or_insert((step, task));
            }
        }
        let requests = self.tx.requests(&self.task.id)?;
        if let Some(said) = requests.last().filter(|_| requests.len() > self.record.processed) {
            self.record.processed = requests.len();
            if let Some((_, step)) = asking.take() {
                let mut request = Request::new(&step.agent, &said.text);
                (request.task, request.files) = (Some(step.id), said.files.clone());
                self.submit(request, Origin { author: said.author.clone(), ..self.origin()? })?;
                return self.catch_up();
            }
            if matches!(self.record.halt, Some(Halt::Question(_))) {
                let note = after_resume(&said.text).unwrap_or(&said.text).to_owned();
                self.feed(Happened::Resume { overrides: Box::default(), note })?;
            }
        }
        // The workflow is its steps' caller, so it passes their questions on to its own.
        match (asking, self.task.outcome) {
            (Some((step, task)), None) => {
                let question = format!("{} asks, in the step `{}`:\n\n{}", task.worker, step.name, task.note);
                lifecycle::wait(self.rules, self.tx, &mut self.task, Outcome::Question, &question)
            }
            (None, Some(Outcome::Question)) => {
                lifecycle::resume(self.rules, self.tx, &mut self.task, String::new())
            }
            _ => Ok(()),
        }
    }

    fn origin(&self) -> Result<Origin> {
        Ok(Origin {
            asker: Asker::Service,
            ..Origin::hop(&self.task, load_thread(self.tx, &self.task.thread)?)
        })
    }

    fn submit(&mut self, mut request: Request, origin: Origin) -> Result<Task> {
        request.door = Door::Step;
        admit(self.rules, self.tx, request.checked(&self.rules.masker)?, origin)
    }

    fn admit(&mut self, ask: &Ask) -> Result<()> {
        let mut request = Request::new(&ask.agent, &ask.prompt);
        (request.model, request.effort) = (ask.model.clone(), ask.effort.clone());
        request.files = self.tx.requests(self.record.id())?.into_iter().next().unwrap_or_default().files;
        let mut origin = self.origin()?;
        origin.source = Some(format!("step {} of {}", ask.id, self.record.id()));
        // The workflow's own seat is part of it, so that two runs side by side share nothing.
        let seat = format!("{}.{}", self.task.seat(), ask.seat);
        origin.step.seat = Some(if seat.len() > LONGEST_SEAT { text::digest([seat]) } else { seat });
        (origin.step.read_only, origin.step.keep_local) =
            (ask.read_only, self.record.review_loop().is_some());
        if ask.is_entry {
            (origin.step.seat, origin.step.is_entry) = (Some(self.record.entry_seat(&ask.seat)), true);
        }
        let canceled = self.record.canceled.as_ref().map(|id| load_task(self.tx, id)).transpose()?;
        if !ask.read_only && canceled.is_some_and(|step| step.terms.seat == origin.step.seat) {
            origin.step.resumes = self.record.canceled.take();
        }
        let step = self.submit(request, origin)?;
        self.note(&format!("`{}` goes to {}, as task {}.", ask.name, step.agent, step.id))?;
        self.relay(&ask.name, "is asked", &ask.prompt)?;
        let lane = (step.thread.clone(), step.seat());
        self.record.steps.push(Step { id: ask.id, name: ask.name.clone(), task: step.id, lane });
        Ok(())
    }

    fn relay(&mut self, step: &str, verb: &str, text: &str) -> Result<()> {
        if self.record.options.verbose && !text.is_empty() {
            let note = self.rules.masker.mask(&format!("`{step}` {verb}:\n{text}"));
            self.tx.append(&self.task.id, Event::Note(text::cut(&note, LONGEST_CHUNK)))?;
        }
        Ok(())
    }

    /// Tells the task's readers and the live log.
    pub(super) fn note(&mut self, line: &str) -> Result<String> {
        let line = text::cut(&self.rules.masker.mask(line), LONGEST_NOTE);
        self.tx.append(&self.task.id, Event::Note(line.clone()))?;
        let time = chrono::DateTime::from_timestamp_millis(self.tx.now()).unwrap_or_default();
        let dated = format!("{} {line}", time.to_rfc3339_opts(chrono::SecondsFormat::Secs, true));
        self.entries.lines.push(dated.clone());
        Ok(dated)
    }

    /// Like [`Self::note`], and for the decision log too.
    pub(super) fn log(&mut self, line: &str) -> Result<()> {
        let dated = self.note(line)?;
        if self.record.review_loop().is_some() {
            self.record.decisions.push(dated);
        }
        Ok(())
    }

    pub(super) fn attach(&mut self, name: &str, text: &str) -> Result<()> {
        let media_type = mime_guess::from_path(name).first_or_text_plain().to_string();
        let text = text::cut(&self.rules.masker.mask(text), self.rules.limits.artifact_size);
        let file = File::new(name, media_type, text.into_bytes());
        self.tx.append(&self.task.id, Event::Artifact(file.clone()))?;
        self.entries.files.push(file);
        Ok(())
    }

    fn reply(&mut self, reply: &str) -> Result<()> {
        let reply = self.rules.masker.mask(reply);
        let mut rest = reply.as_str();
        while !rest.is_empty() {
            let (chunk, later) = rest.split_at(rest.floor_char_boundary(LONGEST_CHUNK));
            self.tx.append(&self.task.id, Event::Text(chunk.into()))?;
            rest = later;
        }
        Ok(())
    }

    pub(super) fn store(mut self) -> Result<Advanced> {
        if !self.entries.lines.is_empty() {
            if let Some(run) = self.record.review_loop() {
                let summary = json!(LoopFile { summary: run.summary(), id: self.record.id() });
                self.attach("loop.json", &format!("{summary:#}\n"))?;
                self.attach(
                    "decisions.md",
                    &format!("# Decisions\n\n- {}\n", self.record.decisions.join("\n- ")),
                )?;
            }
            lifecycle::notify(self.rules, self.tx, &self.task, Change::Progress)?;
        }
        // A pending prompt would give the task another turn, though its messages are processed already.
        if self.task.next.news.take().is_some() {
            self.tx.update_task(&self.task)?;
        }
        self.record.save(self.tx, &self.task)?;
        let watched = self.record.steps.iter().map(|step| &step.task).chain([&self.task.id]);
        let seen = watched.map(|id| Ok((id.clone(), self.tx.last_event(id)?))).collect::<Result<_>>()?;
        Ok(Advanced { task: self.task, record: self.record, entries: self.entries, seen })
    }
}

/// What follows the word of a message that says `resume` alone, or `resume:` and more.
pub(super) fn after_resume(message: &str) -> Option<&str> {
    let (word, note) = message.split_once([':', '\n']).unwrap_or((message, ""));
    word.trim().trim_end_matches(['.', '!']).eq_ignore_ascii_case("resume").then(|| note.trim())
}

fn answer_of(tx: &Tx, step: &Task) -> Result<Answer> {
    Ok(match step.outcome {
        Some(Outcome::Ok) => Answer::Said {
            // Edits go along with a hand-over, so each agent that had the step is an author.
            by: match step.by_agent() {
                all if all.len() > 1 && !step.terms.read_only => {
                    Vec::from_iter(all.into_iter().map(|(agent, _)| agent)).join(" and ")
                }
                _ => step.worker.clone(),
            },
            text: tx.reply(&step.id, 0, u64::MAX)?,
            refusals: tx.refusals(&step.id)?,
        },
        Some(Outcome::Interrupted) => Answer::CutShort,
        outcome => {
            let outcome = outcome.unwrap_or(Outcome::Error);
            Answer::Failed(format!("Task {} ended as `{outcome}`. {}", step.id, step.note).trim_end().into())
        }
    })
}
