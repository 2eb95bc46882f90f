//! A started command, and what ends all of its sandbox, wherever the start is cut.
//!
//! Bubblewrap clones itself, and the clone asks to die with its parent only when the sandbox is ready. If the parent
//! is killed before that, the clone can wait for ever (containers/bubblewrap#633). Until then it is in its parent's
//! process group, so the whole group is killed: by the gateway, or by a small shell if the gateway has died.

use std::{fs, io, process::Stdio};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::process::{Child, Command};

/// Its input is a pipe that only the gateway holds open.
const WATCH: &str = "read _; kill -KILL 0";

/// Dropping it kills the command, and all of its sandbox.
pub(super) struct Started {
    pub(super) child: Child,
    /// Leads the process group of a sandbox. It is never waited for, so no other group can get its number.
    watcher: Option<Child>,
}

impl Started {
    /// The command gets a process group apart from the gateway's: Ctrl-C is the gateway's to handle.
    pub(super) fn new(command: &mut Command, sandboxed: bool) -> io::Result<Self> {
        let watcher = sandboxed.then(start_watcher).transpose()?;
        let group = watcher.as_ref().and_then(Child::id).unwrap_or(0);
        Ok(Self { child: command.process_group(group.cast_signed()).kill_on_drop(true).spawn()?, watcher })
    }
}

fn start_watcher() -> io::Result<Child> {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", WATCH]).env_clear().stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    shell.process_group(0).spawn()
}

impl Drop for Started {
    fn drop(&mut self) {
        let pid = |child: &Child| Pid::from_raw(child.id()?.cast_signed());
        let Some(group) = self.watcher.as_ref().and_then(pid) else { return };
        // The clone leaves the group just before it asks to die with its parent. A stopped parent lets no new one go.
        if let Some(parent) = pid(&self.child) {
            let _ = kill_process(parent, Signal::STOP);
            let children =
                fs::read_to_string(format!("/proc/{parent}/task/{parent}/children")).unwrap_or_default();
            for clone in children.split_whitespace().filter_map(|id| Pid::from_raw(id.parse().ok()?)) {
                let _ = kill_process(clone, Signal::KILL);
            }
        }
        let _ = kill_process_group(group, Signal::KILL);
    }
}
