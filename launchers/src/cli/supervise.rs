//! Reads a running CLI until it has ended, and ends it when it should not go on.

use std::{pin::pin, time::Duration};

use tokio::{
    io::AsyncReadExt,
    process::{ChildStderr, ChildStdout},
    sync::mpsc::UnboundedReceiver,
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;

use super::{stderr::StderrTail, stdout::Stdout};
use crate::{
    AgentSpec, Event, Failure, FailureKind,
    events::EventSender,
    readers::{Decoder, Outcome, Report},
    sandbox::Process,
};

/// For a CLI to save its session and exit by itself, once it has given its result.
const AFTER_RESULT: Duration = Duration::from_secs(3);
/// Between SIGTERM and SIGKILL.
const AFTER_SIGNAL: Duration = Duration::from_secs(1);
const CHUNK: usize = 32 << 10;
/// Lines are read in slices of this size, since each line costs time, however short it is.
const SLICE: usize = 1 << 10;
const LONGEST_BUSY: Duration = Duration::from_millis(2);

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
        stdout: ChildStdout,
        mut stderr: ChildStderr,
    ) -> Option<Stop> {
        let Self { agent, report, events, sender, cancel, decoder, stderr_tail } = self;
        let mut stdout = match Stdout::new(stdout) {
            Ok(stdout) => stdout,
            Err(error) => {
                let reason = format!("the agent's output cannot be read: {error}");
                return Some(Stop::Failed(Failure::new(FailureKind::Error, reason, "Try again.")));
            }
        };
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
        let (mut room, mut pace) = (agent.limits.output_size, Pace::default());
        let slice = if matches!(decoder, Decoder::Text(_)) { usize::MAX } else { SLICE };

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
                // A CLI that has closed its other pipe is ending.
                read = stdout.read(&mut out, err_open), if out_open => out_open = matches!(read, Ok(1..)),
                read = stderr.read_buf(&mut err), if err_open => err_open = matches!(read, Ok(1..)),
            }
            let size = (out.len() + err.len()) as u64;
            out.truncate(room.try_into().unwrap_or(usize::MAX));
            for bytes in out.chunks(slice) {
                pace.work(|| decoder.feed(bytes, report)).await;
            }
            for bytes in err.chunks(SLICE) {
                pace.work(|| stderr_tail.feed(bytes, report)).await;
            }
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

/// Lets other tasks run now and then. Tokio counts reads, and one read of short lines can be much work.
#[derive(Default)]
struct Pace {
    busy: Duration,
}

impl Pace {
    async fn work(&mut self, work: impl FnOnce()) {
        let began = Instant::now();
        work();
        self.busy += began.elapsed();
        if self.busy >= LONGEST_BUSY {
            self.busy = Duration::ZERO;
            tokio::task::yield_now().await;
        }
    }
}
