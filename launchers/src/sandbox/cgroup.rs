//! Hard limits on memory and processes, where the gateway has been delegated a cgroup (version 2).
//!
//! Without one, [`super::init`] enforces the same limits by watching, backed by rlimits.

use std::{
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process,
    sync::LazyLock,
};

use super::{Exit, Job};

/// One turn's cgroup. Dropping it removes it.
pub(super) struct Cgroup(PathBuf);

/// Whether cgroups enforce the limits of turns that this process starts, and not a watch and rlimits.
pub fn has_cgroups() -> bool {
    root().is_some()
}

fn root() -> Option<&'static Path> {
    static ROOT: LazyLock<Option<PathBuf>> = LazyLock::new(claim);
    ROOT.as_deref()
}

/// Takes over the gateway's own cgroup, if it is meant to and no other process is in it.
fn claim() -> Option<PathBuf> {
    let membership = fs::read_to_string("/proc/self/cgroup").ok()?;
    let root =
        Path::new("/sys/fs/cgroup").join(membership.lines().find_map(|line| line.strip_prefix("0::/"))?);
    let controllers = fs::read_to_string(root.join("cgroup.controllers")).ok()?;
    let has = |wanted| controllers.split_whitespace().any(|controller| controller == wanted);
    // Root may write to any cgroup, so only systemd's mark tells that one is meant for it.
    let user = rustix::process::geteuid();
    let owned = !user.is_root() && fs::metadata(&root).ok()?.uid() == user.as_raw();
    let marked = rustix::fs::getxattr(&root, "user.delegate", &mut [0u8; 8]).is_ok();
    let alone = fs::read_to_string(root.join("cgroup.procs")).ok()?.trim() == process::id().to_string();
    if !(has("memory") && has("pids") && (owned || marked) && alone) {
        return None;
    }
    // A cgroup that hands controllers down may hold no process itself.
    fs::create_dir_all(root.join("gateway")).ok()?;
    fs::write(root.join("gateway/cgroup.procs"), process::id().to_string()).ok()?;
    fs::write(root.join("cgroup.subtree_control"), "+memory +pids").ok()?;
    Some(root)
}

impl Cgroup {
    /// Moves a sandbox's process 1, which has started nothing yet, into a new cgroup.
    pub(super) fn around_children_of(bubblewrap: u32, job: &Job) -> io::Result<Option<Self>> {
        let Some(root) = root() else { return Ok(None) };
        let init = fs::read_to_string(format!("/proc/{bubblewrap}/task/{bubblewrap}/children"))?;
        Self::create(root, init.trim(), job).map(Some)
    }

    fn create(root: &Path, pid: &str, job: &Job) -> io::Result<Self> {
        let cgroup = Self(root.join(format!("turn-{pid}")));
        fs::create_dir_all(&cgroup.0)?;
        for (file, limit) in [("memory.max", job.memory), ("pids.max", job.processes)] {
            fs::write(cgroup.0.join(file), limit.map_or("max".into(), |limit| limit.to_string()))?;
        }
        fs::write(cgroup.0.join("cgroup.procs"), pid)?;
        Ok(cgroup)
    }

    /// The limit that the kernel had to enforce, if any.
    pub(super) fn limit_hit(&self) -> Option<Exit> {
        let counted = |file: &str, event: &str| {
            let events = fs::read_to_string(self.0.join(file)).unwrap_or_default();
            events
                .lines()
                .filter_map(|line| line.split_once(' '))
                .any(|(name, count)| name == event && count != "0")
        };
        let memory = counted("memory.events", "oom_kill").then_some(Exit::OutOfMemory);
        memory.or_else(|| counted("pids.events", "max").then_some(Exit::TooManyProcesses))
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_are_written_and_a_kill_is_read_back() {
        let root = tempfile::tempdir().unwrap();
        let cgroup =
            Cgroup::create(root.path(), "42", &Job { memory: Some(1024), ..Job::default() }).unwrap();
        let read = |file| fs::read_to_string(cgroup.0.join(file)).unwrap();
        assert_eq!([read("memory.max"), read("pids.max"), read("cgroup.procs")], ["1024", "max", "42"]);

        fs::write(cgroup.0.join("memory.events"), "max 7\noom_kill 0\n").unwrap();
        assert_eq!(cgroup.limit_hit(), None);
        fs::write(cgroup.0.join("memory.events"), "max 7\noom_kill 1\n").unwrap();
        assert_eq!(cgroup.limit_hit(), Some(Exit::OutOfMemory));
    }
}
