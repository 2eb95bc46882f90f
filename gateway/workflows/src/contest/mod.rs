//! A contest: several agents take one request, each on a private branch, and one change is kept.
//!
//! Invariant: what the gateway has measured comes first. The judge only chooses among entries that the check
//! cannot tell apart.

mod choice;
mod report;

use serde::{Deserialize, Serialize};

use self::choice::Reason;
use crate::{
    Answer, Ask, Command, Effect, Event, Invalid,
    markdown::{abridged, first_line},
    protocol::{CUT_SHORT_TOO_OFTEN, MOST_RESTARTS},
};

const MOST_ENTRIES: usize = 16;
/// How much of an answer is handed on. The step's own task keeps all of it.
const LONGEST_ANSWER: usize = 256 << 10;

/// Who takes part in a contest.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contest {
    agents: Vec<String>,
    judge: Option<String>,
}

impl Contest {
    /// One entry for each of `agents`, in which a name may repeat.
    pub fn new(agents: Vec<String>, judge: Option<String>) -> Result<Self, Invalid> {
        if !(2..=MOST_ENTRIES).contains(&agents.len()) {
            return Err(Invalid(format!("list 2 to {MOST_ENTRIES} `agents`; a name may repeat")));
        }
        Ok(Self { agents, judge })
    }

    /// The agents that it asks, each once.
    pub fn agents(&self) -> Vec<&str> {
        let mut seen = std::collections::HashSet::new();
        let all = self.agents.iter().chain(&self.judge);
        all.filter(|agent| seen.insert(agent.to_lowercase())).map(String::as_str).collect()
    }
}

/// What the driver has measured of one entry. Start from [`Measured::default`] and set the fields.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Measured {
    /// The id of its last task.
    pub task: String,
    /// How many files it changes. With none, it cannot be kept.
    pub files: u64,
    /// How many lines it adds and removes.
    pub lines: u64,
    /// Its diff, or the start of that.
    pub diff: String,
    /// Whether the check passed on its commit. Here and below, `None` is a run that did not take place.
    pub head_passed: Option<bool>,
    /// Whether its new tests passed on the base's code.
    pub new_tests_passed_on_base: Option<bool>,
    /// Whether the base's tests passed on its code.
    pub base_tests_passed: Option<bool>,
    /// Whether the base was seen to fail by itself, so that any new test fails there too.
    pub base_fails: bool,
    /// What all its tries have cost, in words.
    pub cost: String,
}

/// A contest and how far it has come.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ContestRun {
    request: String,
    entries: Vec<Entry>,
    judge: Option<Step>,
    stage: Stage,
    asked: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Stage {
    New,
    Working,
    Measuring,
    Judging,
    Done,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Entry {
    /// From 1, in the order of the config.
    number: usize,
    step: Step,
    measured: Measured,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct Step {
    /// Its latest [`Ask::id`], or 0.
    id: u32,
    restarts: u32,
    agent: String,
    result: Option<Result<String, String>>,
}

impl Step {
    fn of(agent: String) -> Self {
        Self { agent, ..Self::default() }
    }

    fn awaits(&self, id: u32) -> bool {
        self.id == id && self.result.is_none()
    }

    /// Returns false if it is to be asked again.
    fn record(&mut self, answer: Answer) -> bool {
        self.result = Some(match answer {
            Answer::CutShort if self.restarts < MOST_RESTARTS => {
                self.restarts += 1;
                return false;
            }
            Answer::CutShort => Err(CUT_SHORT_TOO_OFTEN.into()),
            Answer::Failed(reason) => Err(first_line(&reason.replace('\n', " "), 500)),
            Answer::Said { by, text, .. } => {
                self.agent = by;
                Ok(abridged(text.trim_end(), LONGEST_ANSWER))
            }
        });
        true
    }

    fn answer(&self) -> Option<&str> {
        self.result.as_ref()?.as_deref().ok()
    }
}

impl Entry {
    fn name(&self) -> String {
        format!("entry-{}", self.number)
    }

    fn ask(&mut self, asked: &mut u32, request: &str) -> Command {
        *asked += 1;
        self.step.id = *asked;
        Command::Ask(Ask {
            id: *asked,
            name: self.name(),
            seat: self.name(),
            agent: self.step.agent.clone(),
            prompt: request.into(),
            is_entry: true,
            ..Ask::default()
        })
    }
}

impl ContestRun {
    pub(crate) fn new(contest: Contest, request: &str) -> Self {
        let entry = |(agent, number)| Entry { number, step: Step::of(agent), measured: Measured::default() };
        Self {
            request: request.into(),
            entries: contest.agents.into_iter().zip(1..).map(entry).collect(),
            judge: contest.judge.map(Step::of),
            stage: Stage::New,
            asked: 0,
        }
    }

    pub(crate) fn step(&mut self, event: Event) -> Vec<Command> {
        match (event, self.stage) {
            (Event::Start, Stage::New) => {
                self.stage = Stage::Working;
                self.entries.iter_mut().map(|entry| entry.ask(&mut self.asked, &self.request)).collect()
            }
            (Event::Answered(id, answer), Stage::Working) => self.entered(id, answer),
            (Event::Measured(all), Stage::Measuring) => self.measured(all),
            (Event::Failed(reason), Stage::Measuring) => {
                self.stage = Stage::Done;
                let failure = format!("The entries could not be compared, so none is kept. {reason}");
                vec![Command::Finish { reply: String::new(), failure: Some(failure) }]
            }
            (Event::Answered(id, answer), Stage::Judging) => {
                match self.judge.as_mut().filter(|judge| judge.awaits(id)).map(|judge| judge.record(answer)) {
                    Some(true) => self.finish(),
                    Some(false) => Vec::from_iter(self.ask_judge()),
                    None => Vec::new(),
                }
            }
            _ => Vec::new(),
        }
    }

    fn entered(&mut self, id: u32, answer: Answer) -> Vec<Command> {
        let Some(entry) = self.entries.iter_mut().find(|entry| entry.step.awaits(id)) else {
            return Vec::new();
        };
        let is_over = entry.step.record(answer);
        let who = format!("`{}` ({})", entry.name(), entry.step.agent);
        if !is_over {
            let log = Command::Log(format!("{who} was cut short, so it is asked again."));
            return vec![log, entry.ask(&mut self.asked, &self.request)];
        }
        let verb = if entry.step.answer().is_some() { "is in" } else { "has failed" };
        let mut commands = vec![Command::Log(format!("{who} {verb}."))];
        if self.entries.iter().all(|entry| entry.step.result.is_some()) {
            self.stage = Stage::Measuring;
            commands
                .push(Command::Do(Effect::Measure { seats: self.entries.iter().map(Entry::name).collect() }));
        }
        commands
    }

    fn measured(&mut self, all: Vec<Measured>) -> Vec<Command> {
        for (entry, measured) in self.entries.iter_mut().zip(all) {
            entry.measured = measured;
        }
        self.stage = Stage::Judging;
        self.ask_judge().map_or_else(|| self.finish(), |ask| vec![ask])
    }

    /// `None` where there is no judge, or nothing to choose.
    fn ask_judge(&mut self) -> Option<Command> {
        let (tied, _) = choice::best(&self.entries);
        let judge = self.judge.as_mut().filter(|_| tied.len() > 1)?;
        self.asked += 1;
        judge.id = self.asked;
        Some(Command::Ask(Ask {
            id: self.asked,
            name: "judge".into(),
            seat: "judge".into(),
            agent: judge.agent.clone(),
            prompt: choice::prompt(&self.request, &tied),
            read_only: true,
            ..Ask::default()
        }))
    }

    fn finish(&mut self) -> Vec<Command> {
        self.stage = Stage::Done;
        let kept: Option<(&Entry, Reason)> =
            choice::choose(&self.entries, self.judge.as_ref().and_then(Step::answer));
        let reply = report::reply(&self.entries, kept, self.judge.as_ref());
        let commands = match kept {
            Some((entry, _)) => {
                vec![Command::Keep(entry.measured.task.clone()), Command::Finish { reply, failure: None }]
            }
            None => {
                let failure = "No entry ended with a change, so nothing is kept.".to_owned();
                vec![Command::Finish { reply, failure: Some(failure) }]
            }
        };
        // The state is stored for good, and only the judge needed these.
        self.entries.iter_mut().for_each(|entry| entry.measured.diff.clear());
        commands
    }
}
