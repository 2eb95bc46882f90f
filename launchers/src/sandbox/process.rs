//! The gateway's handle on a running sandbox. [`super::init`] is the other end.

use std::{
    io,
    net::SocketAddr,
    os::{fd::OwnedFd, unix::net},
    path::Path,
    process::Stdio,
    time::Duration,
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, Interest},
    net::{TcpListener, UnixStream, unix::pipe},
    process::{ChildStderr, ChildStdout, Command},
    time::timeout,
};

use super::{Exit, Job, Layout, Mount, cgroup::Cgroup, control, init, spawn, started::Started};
use crate::{Failure, FailureKind, helper};

const HELPER_INSIDE: &str = "/.hopgate/helper";
/// For bubblewrap to start and for a killed tree to go. Either takes milliseconds on an idle machine.
const START_STOP_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_MESSAGE: u64 = 32 << 10;

/// A sandbox. Dropping it kills everything in it.
pub(crate) struct Process {
    started: Started,
    socket: UnixStream,
    cgroup: Option<Cgroup>,
    sandboxed: bool,
}

/// The ways into and out of a sandbox.
pub(crate) struct Pipes {
    /// Accepts what connects to it on the sandbox's loopback.
    pub(crate) listener: TcpListener,
    pub(crate) address: SocketAddr,
    pub(crate) stdin: pipe::Sender,
    pub(crate) stdout: ChildStdout,
    pub(crate) stderr: ChildStderr,
}

/// Where a job finds this executable.
pub(crate) fn helper_path(sandboxed: bool) -> Result<&'static Path, Failure> {
    if sandboxed { Ok(Path::new(HELPER_INSIDE)) } else { helper::executable() }
}

impl Process {
    /// Sets up a sandbox that waits for its job. No layout means no sandbox.
    pub(crate) async fn open(layout: Option<Layout>) -> Result<(Self, Pipes), Failure> {
        let broken = |error: io::Error| spawn::explain(&error.to_string());
        let helper = helper::executable()?;
        let sandboxed = layout.is_some();
        let (mut command, mut args) = match layout {
            Some(mut layout) => {
                // An image has its own copy.
                if !layout.uses(Path::new(HELPER_INSIDE)) {
                    layout.add(HELPER_INSIDE, Mount::Read(helper.to_owned()));
                }
                let (command, mut args) = spawn::bubblewrap(&layout)?;
                args.extend(["--as-pid-1", "--chdir", "/", "--", HELPER_INSIDE].map(Into::into));
                (command, args)
            }
            None => (Command::new(helper), Vec::new()),
        };
        args.push(init::ARGUMENT.into());
        let (ours, theirs) = net::UnixStream::pair().map_err(broken)?;
        command.env_clear().stdin(OwnedFd::from(theirs)).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut started = spawn::spawn(command, args, sandboxed).await.map_err(broken)?;
        let (Some(stdout), Some(stderr)) = (started.child.stdout.take(), started.child.stderr.take()) else {
            return Err(broken(io::ErrorKind::BrokenPipe.into()));
        };

        match timeout(START_STOP_TIMEOUT, handshake(ours)).await {
            Ok(Ok((socket, listener, stdin))) => {
                let address = listener.local_addr().map_err(broken)?;
                Ok((
                    Self { started, socket, cgroup: None, sandboxed },
                    Pipes { listener, address, stdin, stdout, stderr },
                ))
            }
            Ok(Err(error)) => {
                let mut printed = Vec::new();
                let _ = timeout(START_STOP_TIMEOUT, stderr.take(MAX_MESSAGE).read_to_end(&mut printed)).await;
                Err(if printed.is_empty() {
                    broken(error)
                } else {
                    spawn::explain(&String::from_utf8_lossy(&printed))
                })
            }
            Err(_) => Err(broken(io::ErrorKind::TimedOut.into())),
        }
    }

    pub(super) fn has_ended(&mut self) -> bool {
        !matches!(self.started.child.try_wait(), Ok(None))
    }

    /// Gives a listener for each address in [`Job::listen`] that the sandbox has.
    pub(crate) async fn start(&mut self, job: &Job) -> Result<Vec<Option<TcpListener>>, Failure> {
        let send = async {
            if let Some(bubblewrap) = self.started.child.id().filter(|_| self.sandboxed) {
                self.cgroup = Cgroup::around_children_of(bubblewrap, job)?;
            }
            let mut line = serde_json::to_vec(job)?;
            line.push(b'\n');
            self.socket.write_all(&line).await?;
            let mut listeners = Vec::new();
            for _ in &job.listen {
                listeners.push(receive(&self.socket).await?.pop().map(listener).transpose()?);
            }
            Ok(listeners)
        };
        send.await.map_err(|error: io::Error| {
            let reason = format!("the sandbox did not take its job: {error}");
            Failure::new(FailureKind::Sandbox, reason, "Run `hopgate doctor` on the gateway's machine.")
        })
    }

    /// Sends every process SIGTERM, so that the CLI can save its session.
    pub(crate) async fn ask_to_end(&mut self) {
        let _ = self.socket.write_all(b"T").await;
    }

    /// Kills what still runs, waits until it is gone, and says how the job ended.
    pub(crate) async fn close(mut self) -> Exit {
        let _ = self.socket.shutdown().await;
        if timeout(START_STOP_TIMEOUT, self.started.child.wait()).await.is_err() {
            let _ = self.started.child.kill().await;
        }
        let mut report = Vec::new();
        let _ =
            timeout(START_STOP_TIMEOUT, (&mut self.socket).take(MAX_MESSAGE).read_to_end(&mut report)).await;
        let exit = serde_json::from_slice(&report).unwrap_or(Exit::Killed);
        if matches!(exit, Exit::Code(0)) {
            return exit;
        }
        self.cgroup.as_ref().and_then(Cgroup::limit_hit).unwrap_or(exit)
    }
}

async fn handshake(socket: net::UnixStream) -> io::Result<(UnixStream, TcpListener, pipe::Sender)> {
    socket.set_nonblocking(true)?;
    let socket = UnixStream::from_std(socket)?;
    let [proxy, stdin] = receive(&socket).await?.try_into().map_err(|_| io::ErrorKind::UnexpectedEof)?;
    Ok((socket, listener(proxy)?, pipe::Sender::from_owned_fd(stdin)?))
}

async fn receive(socket: &UnixStream) -> io::Result<Vec<OwnedFd>> {
    socket.async_io(Interest::READABLE, || control::receive_descriptors(socket)).await
}

fn listener(descriptor: OwnedFd) -> io::Result<TcpListener> {
    let listener = std::net::TcpListener::from(descriptor);
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener)
}
