//! Reads a running CLI until it has ended, and ends it when it should not go on.

use std::{collections::VecDeque, pin::pin, time::Duration};

use tokio::{
    io::AsyncReadExt,
    process::{ChildStderr, ChildStdout},
    sync::mpsc::UnboundedReceiver,
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;

use crate::{
    AgentSpec, Event, Failure, FailureKind,
    events::EventSender,
    readers::{Decoder, Lines, Outcome, Piece, Report},
    sandbox::Process,
    text,
    trouble::Trouble,
};

/// For a CLI to save its session and exit by itself, once it has given its result.
const AFTER_RESULT: Duration = Duration::from_secs(3);
/// Between SIGTERM and SIGKILL.
const AFTER_SIGNAL: Duration = Duration::from_secs(1);
const CHUNK: usize = 32 << 10;
const STDERR_LINE: u64 = 16 << 10;
const STDERR_LINES: usize = 40;

/// Why the gateway ended a CLI that had given no result.
pub(super) enum Stop {
    Canceled,
    Failed(Failure),
}

pub(super) struct Supervisor<'a> {
    pub(super) agent: &'a AgentSpec,
    pub(super) report: &'a Report,
    pub(super) events: &'a mut UnboundedReceiver<Event>,
    pub(super) sender: &'a EventSender,
    pub(super) cancel: &'a CancellationToken,
    pub(super) decoder: &'a mut Decoder,
    pub(super) stderr_tail: &'a mut StderrTail,
}

impl Supervisor<'_> {
    /// Returns when the output has ended, or when only a kill is left to do.
    pub(super) async fn run(
        self,
        process: &mut Process,
        mut stdout: ChildStdout,
        mut stderr: ChildStderr,
    ) -> Option<Stop> {
        let Self { agent, report, events, sender, cancel, decoder, stderr_tail } = self;
        let mut reason = pin!(async {
            tokio::select! {
                biased;
                () = report.ended() => None,
                () = cancel.cancelled() => Some(Stop::Canceled),
                failure = report.watch.expired(agent) => Some(Stop::Failed(failure)),
            }
        });
        let mut deadline = pin!(sleep(Duration::ZERO));
        let (mut stop, mut ending, mut signaled) = (None, false, false);
        let (mut out, mut err) = (Vec::with_capacity(CHUNK), Vec::with_capacity(CHUNK));
        let (mut out_open, mut err_open) = (true, true);
        let mut room = agent.limits.output_size;

        while out_open || err_open {
            tokio::select! {
                biased;
                why = &mut reason, if !ending => {
                    let saves = why.is_none() && report.outcome() != Some(Outcome::SessionGone);
                    deadline.as_mut().reset(Instant::now() + if saves { AFTER_RESULT } else { Duration::ZERO });
                    (stop, ending) = (why, true);
                }
                () = &mut deadline, if ending => {
                    if signaled {
                        break;
                    }
                    process.ask_to_end().await;
                    signaled = true;
                    deadline.as_mut().reset(Instant::now() + AFTER_SIGNAL);
                }
                // Before more is read, so that a slow reader holds the CLI back and nothing piles up.
                Some(event) = events.recv() => sender.send(event).await,
                read = stdout.read_buf(&mut out), if out_open => out_open = matches!(read, Ok(1..)),
                read = stderr.read_buf(&mut err), if err_open => err_open = matches!(read, Ok(1..)),
            }
            let size = (out.len() + err.len()) as u64;
            out.truncate(room.try_into().unwrap_or(usize::MAX));
            decoder.feed(&out, report);
            stderr_tail.feed(&err, report);
            out.clear();
            err.clear();
            match room.checked_sub(size) {
                Some(left) => room = left,
                None if ending => break,
                None => return Some(Stop::Failed(too_much_output(agent))),
            }
        }
        stop
    }
}

pub(crate) fn too_much_output(agent: &AgentSpec) -> Failure {
    let reason = format!("the agent printed more than {} bytes", agent.limits.output_size);
    Failure::new(FailureKind::Limit, reason, "Ask for less output, or raise `output_size`.")
}

/// The end of a CLI's standard error.
pub(super) struct StderrTail {
    lines: Lines,
    pub(super) last: VecDeque<String>,
    /// What it prints if the session that it was told to resume is gone.
    session_gone: Vec<String>,
}

impl StderrTail {
    pub(super) fn new(session_gone: Vec<String>) -> Self {
        Self { lines: Lines::new(STDERR_LINE), last: VecDeque::new(), session_gone }
    }

    pub(super) fn feed(&mut self, bytes: &[u8], report: &Report) {
        self.lines.feed(bytes, |piece| {
            let Piece::Line(line) = piece else { return };
            let line = text::one_line(line);
            if line.is_empty() {
                return;
            }
            if self.session_gone.iter().any(|words| line.contains(words)) && !report.has_progress() {
                report.end(Outcome::SessionGone);
            }
            report.watch.stray_line(Trouble::from_words(&line));
            if self.last.len() == STDERR_LINES {
                self.last.pop_front();
            }
            self.last.push_back(line);
        });
    }
}
