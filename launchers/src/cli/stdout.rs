//! Reads a CLI's standard output, several writes at a time while they come fast.
//!
//! Waking for a write costs many times more than parsing it, and text is stored only every few dozen milliseconds.

use std::{io, os::fd::OwnedFd, time::Duration};

use tokio::{
    io::AsyncReadExt,
    net::unix::pipe::Receiver,
    process::ChildStdout,
    time::{Instant, sleep_until},
};

/// A trickle is this many small reads in a row, each within [`GAP`] of the last. A short exchange is never held up.
const TRICKLE: u32 = 32;
const GAP: Duration = Duration::from_millis(10);
/// After a read of this size the pipe could fill up during a pause, and hold the CLI back.
const LARGE: usize = 16 << 10;
const PAUSE: Duration = Duration::from_millis(20);

pub(super) struct Stdout {
    /// `None` during a trickle: each write to a registered pipe wakes the runtime, whether or not a task waits.
    registered: Option<Receiver>,
    pipe: OwnedFd,
    small_reads: u32,
    last_read: Instant,
}

impl Stdout {
    pub(super) fn new(stdout: ChildStdout) -> io::Result<Self> {
        let pipe = stdout.into_owned_fd()?;
        rustix::io::ioctl_fionbio(&pipe, true)?;
        Ok(Self { registered: None, pipe, small_reads: 0, last_read: Instant::now() })
    }

    /// Fills the spare capacity of `out`, and gives 0 at the end. It is cancel safe.
    pub(super) async fn read(&mut self, out: &mut Vec<u8>, may_pause: bool) -> io::Result<usize> {
        if may_pause && self.small_reads >= TRICKLE {
            self.registered = None;
            sleep_until(self.last_read + PAUSE).await;
            let read = rustix::io::read(&self.pipe, rustix::buffer::spare_capacity(&mut *out));
            match read.map_err(io::Error::from) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => self.small_reads = 0,
                size => return size.inspect(|size| self.count(*size, true)),
            }
        }
        let registered = match &mut self.registered {
            Some(registered) => registered,
            none => none.insert(Receiver::from_owned_fd_unchecked(self.pipe.try_clone()?)?),
        };
        let size = registered.read_buf(out).await?;
        self.count(size, self.last_read.elapsed() < GAP);
        Ok(size)
    }

    fn count(&mut self, size: usize, follows_closely: bool) {
        self.small_reads =
            if follows_closely && size < LARGE { self.small_reads.saturating_add(1) } else { 0 };
        self.last_read = Instant::now();
    }
}
