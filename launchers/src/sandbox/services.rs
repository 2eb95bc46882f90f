//! Starts a job's services from its process 1, and waits until they are ready.

use std::{
    collections::VecDeque,
    io::{self, Read, Write},
    net::TcpStream,
    process::{Child, Command, Stdio},
    sync::{Arc, Mutex, PoisonError},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use super::{Exit, Job};
use crate::environment::Service;

const READY_WITHIN: Duration = Duration::from_secs(120);
const POLL_EVERY: Duration = Duration::from_millis(10);
/// For the output of a service that has ended to be read. A child of it may keep the pipe open.
const LAST_OUTPUT: Duration = Duration::from_secs(1);
const POSTGRES_ANSWERS_WITHIN: Duration = Duration::from_secs(5);
const KEPT_OUTPUT: usize = 2000;

type Tail = Arc<Mutex<VecDeque<u8>>>;

struct Running {
    child: Child,
    tail: Tail,
    reader: JoinHandle<()>,
}

/// Starts all at once, so that their waits overlap.
pub(super) fn start(job: &Job) -> Result<(), Exit> {
    let failed = |name: &str, why: String, output| Exit::ServiceFailed { name: name.to_owned(), why, output };
    job.services
        .values()
        .filter(|service| is_postgres(service))
        .for_each(|service| unlock_postgres(service, job));
    let mut started = Vec::new();
    for (name, service) in &job.services {
        let running = spawn(service, job)
            .map_err(|error| failed(name, format!("could not be started ({error})"), String::new()))?;
        started.push((name, service, running));
    }
    let deadline = Instant::now() + READY_WITHIN;
    for (name, service, mut running) in started {
        if let Some(why) = service.port.and_then(|port| running.wait_for(service, port, deadline).err()) {
            return Err(failed(name, why, running.output()));
        }
    }
    Ok(())
}

fn spawn(service: &Service, job: &Job) -> io::Result<Running> {
    let (mut output, writer) = io::pipe()?;
    let child = Command::new("/bin/sh")
        .args(["-ec", "--", &service.command])
        .env_clear()
        .envs(&job.env)
        .current_dir(&job.folder)
        .stdin(Stdio::null())
        .stdout(writer.try_clone()?)
        .stderr(writer)
        .spawn()?;
    let tail = Tail::default();
    let kept = tail.clone();
    let reader = thread::Builder::new().spawn(move || {
        let mut chunk = [0; 8192];
        while let Ok(size @ 1..) = output.read(&mut chunk) {
            let mut kept = kept.lock().unwrap_or_else(PoisonError::into_inner);
            kept.extend(chunk.iter().take(size));
            let excess = kept.len().saturating_sub(KEPT_OUTPUT);
            kept.drain(..excess);
        }
    })?;
    Ok(Running { child, tail, reader })
}

fn is_ready(service: &Service, port: u16) -> bool {
    let connected = ["127.0.0.1", "::1"].into_iter().find_map(|host| TcpStream::connect((host, port)).ok());
    connected.is_some_and(|stream| !(is_postgres(service) && postgres_is_starting(stream).unwrap_or(false)))
}

fn is_postgres(service: &Service) -> bool {
    ["postgres", "pg_ctl"].iter().any(|program| service.command.contains(program))
}

/// A PostgreSQL that was killed leaves its process id behind, and will not start if this sandbox has that id too.
fn unlock_postgres(service: &Service, job: &Job) {
    let words = service.command.split(|letter: char| letter.is_whitespace() || "=\"';&|()".contains(letter));
    let folders = words.map(|word| word.trim_start_matches("-D")).chain(job.env.values().map(String::as_str));
    let socket_lock = format!(".s.PGSQL.{}.lock", service.port.unwrap_or(5432));
    for folder in folders.filter(|word| !word.is_empty()) {
        for lock in ["postmaster.pid", &socket_lock] {
            // Most words name no folder.
            let _ = std::fs::remove_file(job.folder.join(folder).join(lock));
        }
    }
}

/// PostgreSQL opens its port first, and for a while turns each client away with the code 57P03.
fn postgres_is_starting(mut stream: TcpStream) -> io::Result<bool> {
    // Its length, protocol 3.0, and the user.
    const START_UP: &[u8] = b"\0\0\0\x14\0\x03\0\0user\0agent\0\0";
    stream.set_read_timeout(Some(POSTGRES_ANSWERS_WITHIN))?;
    stream.write_all(START_UP)?;
    let mut answer = [0; 256];
    let size = stream.read(&mut answer)?;
    Ok(answer.windows(6).take(size).any(|field| field == b"C57P03"))
}

impl Running {
    fn wait_for(&mut self, service: &Service, port: u16, deadline: Instant) -> Result<(), String> {
        while !is_ready(service, port) {
            // Success may be a server that has gone into the background.
            if let Some(status) = self.child.try_wait().ok().flatten().filter(|status| !status.success()) {
                return Err(format!("ended ({status}) before it opened port {port}"));
            }
            if Instant::now() > deadline {
                return Err(format!("did not open port {port} within {} s", READY_WITHIN.as_secs()));
            }
            thread::sleep(POLL_EVERY);
        }
        Ok(())
    }

    fn output(&self) -> String {
        let deadline = Instant::now() + LAST_OUTPUT;
        while !self.reader.is_finished() && Instant::now() < deadline {
            thread::sleep(POLL_EVERY);
        }
        let mut tail = self.tail.lock().unwrap_or_else(PoisonError::into_inner);
        String::from_utf8_lossy(tail.make_contiguous()).into_owned()
    }
}
