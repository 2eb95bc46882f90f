//! Process 1 of a turn's sandbox: this executable, started again with a hidden first argument.
//!
//! It hands the gateway a listener on the sandbox's loopback, which is the only way out of its network
//! namespace. Then it starts the services and the CLI, watches memory, processes and disk, and ends with the CLI.
//!
//! Invariant: when this process has ended, nothing of the turn runs. In a sandbox the kernel sees to
//! that. It also ends when the gateway's socket closes, so a killed gateway leaves nothing behind.

use std::{
    io::{self, BufRead, BufReader, ErrorKind, Read, Write},
    net::{Ipv4Addr, TcpListener},
    os::{fd::AsFd, unix::net::UnixStream},
    process::{self, Command},
    sync::{Mutex, PoisonError},
    thread,
    time::Duration,
};

use rustix::{
    io::Errno,
    process::{
        DumpableBehavior, Pid, Resource, Rlimit, Signal, WaitOptions, getpid, getrlimit, set_child_subreaper,
        set_dumpable_behavior, setrlimit, wait,
    },
};

use super::{Exit, Job, control, disk::DiskWatch, services, tree::Tree};

/// The first argument that selects [`main`].
pub(crate) const ARGUMENT: &str = "__sandbox-init";
/// Below the range that the kernel hands out, and no well-known service's.
pub(crate) const PORT: u16 = 18_700;
const WATCH_EVERY: Duration = Duration::from_millis(200);
const WATCH_DISK_EVERY: Duration = Duration::from_millis(100);
/// A database that is killed has to recover at the next turn's start.
const SERVICES_END_WITHIN: Duration = Duration::from_secs(2);
/// Runtimes reserve far more than they touch (Claude Code 6 GiB), so the per-process ceiling only stops a runaway.
const RESERVE: u64 = 16 << 30;
/// Lets the watch see the limit passed, and name it, before `fork` begins to fail.
const SPARE_PROCESSES: u64 = 64;

/// Returns only if the job could not be received.
pub(crate) fn main() -> io::Result<()> {
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, if is_sandboxed() { PORT } else { 0 }))?;
    let (stdin, feed) = io::pipe()?;
    control::send_descriptors(&socket, &[listener.as_fd(), feed.as_fd()])?;
    drop((listener, feed));

    let mut orders = BufReader::new(socket.try_clone()?);
    let mut line = String::new();
    orders.read_line(&mut line)?;
    let job: Job = serde_json::from_str(&line)?;
    for address in &job.listen {
        // IPv6 may be switched off.
        let listener = TcpListener::bind(address).ok();
        control::send_descriptors(&socket, listener.as_ref().map(AsFd::as_fd).as_slice())?;
    }

    // Keeps the CLI from tracing this process or taking its socket.
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    set_child_subreaper(Some(getpid()))?;
    lower(Resource::Core, Some(0))?;
    lower(Resource::Data, job.memory.map(|bytes| bytes.saturating_add(RESERVE)))?;
    if is_sandboxed() {
        // Outside a user namespace this would count all of the user's processes.
        lower(Resource::Nproc, job.processes.map(|count| count.saturating_add(SPARE_PROCESSES)))?;
    }
    socket.set_read_timeout(Some(WATCH_EVERY))?;

    // Held while the disk is freed, so that the death of the CLI is not reported in place of its cause.
    let disk = Mutex::new(DiskWatch::new(&job));
    let check_disk = || {
        let mut disk = disk.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(exit) = disk.enforce() {
            finish(&socket, &exit);
        }
    };
    let watch_disk = || {
        loop {
            thread::sleep(WATCH_DISK_EVERY);
            check_disk();
        }
    };
    thread::scope(|scope| {
        let watching = thread::Builder::new()
            .spawn_scoped(scope, || finish(&socket, &watch(orders, &job)))
            .and_then(|_| thread::Builder::new().spawn_scoped(scope, watch_disk));
        let exit = match watching {
            Ok(_) => services::start(&job).map_or_else(|failed| failed, |()| run(&job, stdin)),
            Err(error) => Exit::NotStarted(error.to_string()),
        };
        if !job.services.is_empty() {
            Tree::end_all(SERVICES_END_WITHIN);
        }
        check_disk();
        finish(&socket, &exit)
    })
}

fn run(job: &Job, stdin: io::PipeReader) -> Exit {
    let started = Command::new(&job.program)
        .args(&job.args)
        .env_clear()
        .envs(&job.env)
        .current_dir(&job.folder)
        .stdin(stdin)
        .spawn();
    match started {
        Ok(cli) => reap_until(Pid::from_child(&cli)),
        Err(error) => Exit::NotStarted(error.to_string()),
    }
}

fn is_sandboxed() -> bool {
    getpid().is_init()
}

fn lower(resource: Resource, to: Option<u64>) -> io::Result<()> {
    let Some(to) = to else { return Ok(()) };
    let limit = Some(getrlimit(resource).maximum.map_or(to, |maximum| maximum.min(to)));
    Ok(setrlimit(resource, Rlimit { current: limit, maximum: limit })?)
}

fn reap_until(cli: Pid) -> Exit {
    loop {
        match wait(WaitOptions::empty()) {
            Ok(Some((pid, status))) if pid == cli => {
                let signal = status.terminating_signal().map(Exit::Signal);
                return status.exit_status().map(Exit::Code).or(signal).unwrap_or(Exit::Killed);
            }
            Ok(_) | Err(Errno::INTR) => {}
            Err(_) => return Exit::Killed,
        }
    }
}

/// Handles the gateway's requests and enforces the limits. Returns when the job must end.
fn watch(mut orders: impl Read, job: &Job) -> Exit {
    loop {
        match orders.read(&mut [0]) {
            Ok(1..) => Tree::survey().signal(Signal::TERM),
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
            Ok(0) | Err(_) => return Exit::Killed,
        }
        let tree = Tree::survey();
        if job.processes.is_some_and(|limit| tree.threads() > limit) {
            return Exit::TooManyProcesses;
        }
        if job.memory.is_some_and(|limit| tree.memory() + scratch_bytes() > limit) {
            return Exit::OutOfMemory;
        }
    }
}

/// What the files in the sandbox's in-memory folders take.
fn scratch_bytes() -> u64 {
    let folders = ["/tmp", "/dev"].into_iter().filter(|_| is_sandboxed());
    let sizes = folders.filter_map(|folder| rustix::fs::statvfs(folder).ok());
    sizes.map(|size| size.f_blocks.saturating_sub(size.f_bfree) * size.f_frsize).sum()
}

fn finish(mut socket: &UnixStream, exit: &Exit) -> ! {
    static FIRST: Mutex<()> = Mutex::new(());
    let _only_one_reports = FIRST.lock().unwrap_or_else(PoisonError::into_inner);
    // In one write: the gateway reads only after the exit, and many small ones would fill the socket.
    let _ = socket.write_all(&serde_json::to_vec(exit).unwrap_or_default());
    if !is_sandboxed() {
        Tree::kill_all();
    }
    process::exit(0)
}
