//! Starts bubblewrap, and explains why it did not start.
//!
//! Invariant: every child is started by one thread that never ends. `--die-with-parent` follows the
//! starting thread, so a pool thread that retires would kill a running turn.

use std::{
    fs::File,
    io::{self, Seek, Write},
    os::fd::AsRawFd,
    sync::{LazyLock, mpsc},
    thread,
};

use rustix::fs::{MemfdFlags, memfd_create};
use tokio::{process::Command, runtime::Handle, sync::oneshot};

use super::{Layout, args::Arg, overlay, root, seccomp, started::Started};
use crate::{Failure, FailureKind, helper, text};

type Work = Box<dyn FnOnce() + Send>;

/// A command for bubblewrap, and the arguments that set up this layout.
pub(super) fn bubblewrap(layout: &Layout) -> Result<(Command, Vec<Arg>), Failure> {
    let program = which::which("bwrap").map_err(|_| {
        let remedy = "Install it (`apt install bubblewrap`) where the gateway's PATH finds `bwrap`.";
        Failure::new(FailureKind::Sandbox, "bubblewrap is not installed", remedy)
    })?;
    let filter = seccomp::filter().map_err(|error| {
        let remedy = "Run the gateway on x86-64, AArch64 or RISC-V.";
        Failure::new(FailureKind::Sandbox, format!("there is no seccomp filter: {error}"), remedy)
    })?;
    let whole =
        layout.image.as_ref().map(|image| root::over(image, layout)).transpose().map_err(|error| {
            let reason =
                format!("the image cannot be the sandbox's root: {}", text::one_line(&error.to_string()));
            Failure::new(FailureKind::Environment, reason, "Run `hopgate env clear`, or name another image.")
        })?;
    let layout = whole.as_ref().unwrap_or(layout);
    if layout.overlays.is_empty() {
        return Ok((Command::new(program), layout.args(filter)));
    }
    let overlays = serde_json::to_string(&layout.overlays).map_err(|error| explain(&error.to_string()))?;
    let mut command = Command::new(helper::executable()?);
    command.args([overlay::ARGUMENT, &overlays]).arg(program);
    Ok((command, layout.args(filter)))
}

/// Starts the command with these arguments. `sandboxed` is whether it is, or becomes, bubblewrap.
pub(super) async fn spawn(command: Command, args: Vec<Arg>, sandboxed: bool) -> io::Result<Started> {
    static SPAWNER: LazyLock<io::Result<mpsc::Sender<Work>>> = LazyLock::new(|| {
        let (sender, queue) = mpsc::channel::<Work>();
        thread::Builder::new().name("spawner".into()).spawn(|| queue.into_iter().for_each(|work| work()))?;
        Ok(sender)
    });
    let gone = || io::Error::other("the thread that starts processes is gone");
    let (reply, child) = oneshot::channel();
    let runtime = Handle::current();

    let work = move || {
        let _entered = runtime.enter();
        let _ = reply.send(start(command, args, sandboxed));
    };
    SPAWNER.as_ref().map_err(|_| gone())?.send(Box::new(work)).map_err(|_| gone())?;
    child.await.map_err(|_| gone())?
}

fn start(mut command: Command, args: Vec<Arg>, sandboxed: bool) -> io::Result<Started> {
    // Any child started meanwhile inherits these too, which is why data never holds a secret.
    let mut inherited = Vec::new();
    for arg in args {
        match arg {
            Arg::Text(text) => command.arg(text),
            Arg::Data(bytes) => {
                let mut file = File::from(memfd_create("bwrap-data", MemfdFlags::empty())?);
                file.write_all(&bytes)?;
                file.rewind()?;
                let number = file.as_raw_fd().to_string();
                inherited.push(file);
                command.arg(number)
            }
        };
    }
    Started::new(&mut command, sandboxed)
}

/// The failure for what bubblewrap printed. Its words may hold paths of the host, so they go to the log.
pub(super) fn explain(stderr: &str) -> Failure {
    tracing::warn!(stderr = stderr.trim(), "the sandbox did not start");
    let says = |words: &[&str]| words.iter().any(|word| stderr.contains(word));
    let (reason, remedy) = if says(&["mount proc", "procfs"]) {
        (
            "bubblewrap may not mount a new /proc",
            "In a container, unmask /proc: `--security-opt systempaths=unconfined` for Docker, \
             `--security-opt unmask=ALL` for Podman, `procMount: Unmasked` for Kubernetes. \
             Under systemd, drop `ProtectKernelTunables` and `ProtectKernelLogs` from the unit.",
        )
    } else if says(&["uid map", "uid_map", "gid map", "RTM_NEW", "setgroups"]) {
        (
            "bubblewrap may not set up its user namespace",
            "On Ubuntu 24.04 and later, AppArmor needs a profile for it: write `abi <abi/4.0>, \
             profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }` to /etc/apparmor.d/bwrap \
             and run `sudo apparmor_parser -r /etc/apparmor.d/bwrap`.",
        )
    } else if says(&["namespace", "pivot_root", "make / slave"]) {
        (
            "bubblewrap may not create namespaces",
            "Allow unprivileged user namespaces (the sysctls `user.max_user_namespaces` and \
             `kernel.unprivileged_userns_clone`). In a container, add `--security-opt seccomp=unconfined \
             --security-opt apparmor=unconfined --security-opt systempaths=unconfined`.",
        )
    } else {
        (
            "the sandbox did not start",
            "Run `hopgate doctor` on the gateway's machine. The gateway's log has bubblewrap's own message.",
        )
    };
    Failure::new(FailureKind::Sandbox, reason, remedy)
}
