//! The processes that descend from this one, as `/proc` lists them.

use std::{
    collections::{HashMap, HashSet},
    fs, thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};

/// Bounds the wait for a process that cannot be killed, such as one that changed its user.
const KILL_ROUNDS: usize = 400;

pub(super) struct Tree(Vec<Member>);

struct Member {
    pid: i32,
    parent: i32,
    threads: u64,
    ended: bool,
}

impl Tree {
    pub(super) fn survey() -> Self {
        let mut children: HashMap<i32, Vec<Member>> = HashMap::new();
        for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
            if let Some(member) = entry.file_name().to_str().and_then(|name| read(name.parse().ok()?)) {
                children.entry(member.parent).or_default().push(member);
            }
        }
        let mut members = Vec::new();
        let mut parents = vec![rustix::process::getpid().as_raw_pid()];
        while let Some(parent) = parents.pop() {
            for member in children.remove(&parent).unwrap_or_default() {
                parents.push(member.pid);
                members.push(member);
            }
        }
        Self(members)
    }

    /// Kills until none is left, since a process may fork between the survey and the signal.
    pub(super) fn kill_all() {
        for _ in 0..KILL_ROUNDS {
            let tree = Self::survey();
            if tree.0.iter().all(|member| member.ended) {
                return;
            }
            tree.signal(Signal::KILL);
            thread::sleep(Duration::from_millis(5));
        }
    }

    /// Asks all to end, and waits for that up to `grace`. A process is asked only once its parent has gone,
    /// because a server ends its own workers in order, and takes their sudden end for a crash.
    pub(super) fn end_all(grace: Duration) {
        let (deadline, mut asked) = (Instant::now() + grace, HashSet::new());
        let own = rustix::process::getpid().as_raw_pid();
        loop {
            let mut tree = Self::survey();
            if Instant::now() > deadline || tree.0.iter().all(|member| member.ended) {
                return;
            }
            tree.0.retain(|member| member.parent == own && asked.insert(member.pid));
            tree.signal(Signal::TERM);
            thread::sleep(Duration::from_millis(5));
        }
    }

    pub(super) fn signal(&self, signal: Signal) {
        for pid in self.0.iter().filter_map(|member| Pid::from_raw(member.pid)) {
            let _ = kill_process(pid, signal);
        }
    }

    pub(super) fn ids(self) -> impl Iterator<Item = i32> {
        self.0.into_iter().map(|member| member.pid)
    }

    pub(super) fn threads(&self) -> u64 {
        self.0.iter().map(|member| member.threads).sum()
    }

    /// Resident bytes that no file on disk backs.
    pub(super) fn memory(&self) -> u64 {
        let kibibytes = |member: &Member| -> Option<u64> {
            let status = fs::read(format!("/proc/{}/status", member.pid)).ok()?;
            let status = String::from_utf8_lossy(&status);
            let sizes = status
                .lines()
                .filter_map(|line| line.strip_prefix("RssAnon:").or(line.strip_prefix("RssShmem:")));
            Some(sizes.filter_map(|size| size.trim_end_matches("kB").trim().parse::<u64>().ok()).sum())
        };
        self.0.iter().filter_map(kibibytes).sum::<u64>() * 1024
    }
}

fn read(pid: i32) -> Option<Member> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    // The name comes before these, and may hold anything.
    let fields: Vec<&str> = stat.rsplit_once(')')?.1.split_whitespace().collect();
    let threads = fields.get(17)?.parse().ok()?;
    let parent = fields.get(1)?.parse().ok()?;
    Some(Member { pid, parent, threads, ended: *fields.first()? == "Z" && threads <= 1 })
}
