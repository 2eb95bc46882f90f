//! Ends a command and all that it started when the gateway dies or gives up on it.
//!
//! Git's work is done by its children, such as `git-remote-http`, which a parent-death signal does not reach.
//! So the command joins the process group of a small shell that waits on a pipe from the gateway.

use std::{io, process::Stdio};

use tokio::{
    io::AsyncWriteExt,
    process::{Child, Command},
};

use crate::sandbox::system;

/// TERM comes first, so that git removes its lock files, which may be in a person's repository.
const WATCH: &str = "read _ || { trap '' TERM; kill -TERM 0; sleep 1; kill -KILL 0; }";

/// Dropping this closes the pipe, as the gateway's death does.
pub(super) struct Lifeline(Child);

impl Lifeline {
    pub(super) fn attach(command: &mut Command) -> io::Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", WATCH]).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        shell.env_clear().env("PATH", system::search_path(&[], None));
        let shell = shell.process_group(0).spawn()?;
        let group = shell.id().ok_or_else(|| io::Error::other("its watcher has ended"))?;
        command.process_group(group.cast_signed()).kill_on_drop(false);
        Ok(Self(shell))
    }

    /// The command has ended by itself. What it left on purpose, such as a credential cache, may stay.
    pub(super) async fn release(mut self) {
        if let Some(mut pipe) = self.0.stdin.take() {
            let _ = pipe.write_all(b"\n").await;
        }
        let _ = self.0.wait().await;
    }
}
