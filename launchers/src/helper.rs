//! The jobs that the gateway's own executable does inside a sandbox.

use std::{
    env,
    io::{self, Read, Write},
    net::TcpStream,
    path::{Path, PathBuf},
    process,
    sync::OnceLock,
};

use url::Url;

use crate::{
    Failure, FailureKind,
    sandbox::{init, overlay},
};

/// As the hook in `table/rows/claude.toml` spells it.
const ASK_COMMAND: &str = "__ask-command";
/// What a hook ends with to block a tool call.
const BLOCK: i32 = 2;

static EXECUTABLE: OnceLock<PathBuf> = OnceLock::new();

/// Call this first in `main`, before any thread starts. Without it no CLI can run.
///
/// Each sandbox starts the calling executable again as its process 1. There this never returns.
pub fn run_helper_if_asked() {
    let outcome = match env::args_os().nth(1) {
        Some(argument) if argument == init::ARGUMENT => init::main(),
        Some(argument) if argument == overlay::ARGUMENT => overlay::main().map(|never| match never {}),
        Some(argument) if argument == ASK_COMMAND => ask_command(),
        _ => {
            // Asked now, because after an upgrade the kernel names a deleted file.
            if let Ok(path) = env::current_exe() {
                let _ = EXECUTABLE.set(path);
            }
            return;
        }
    };
    if let Err(error) = &outcome {
        let _ = writeln!(io::stderr(), "{error}");
    }
    process::exit(if outcome.is_ok() { 0 } else { BLOCK })
}

pub(crate) fn executable() -> Result<&'static Path, Failure> {
    EXECUTABLE.get().map(PathBuf::as_path).ok_or_else(|| {
        let remedy = "Mount /proc, and call `run_helper_if_asked` at the start of `main`.";
        Failure::new(FailureKind::Sandbox, "the gateway does not know its own executable", remedy)
    })
}

/// Passes a hook's input to the gateway. Anything but a clear yes is an error.
fn ask_command() -> io::Result<()> {
    let url = env::var("HOPGATE_COMMAND_URL").map_err(io::Error::other)?;
    let url = Url::parse(&url).map_err(io::Error::other)?;
    let mut input = Vec::new();
    io::stdin().read_to_end(&mut input)?;

    let mut gateway = TcpStream::connect(url.authority())?;
    write!(gateway, "POST {} HTTP/1.0\r\nContent-Length: {}\r\n\r\n", url.path(), input.len())?;
    gateway.write_all(&input)?;
    let mut answer = String::new();
    gateway.read_to_string(&mut answer)?;
    match answer.split_once("\r\n\r\n") {
        Some((head, _)) if head.split(' ').nth(1) == Some("204") => Ok(()),
        Some((_, reason)) => Err(io::Error::other(reason.trim().to_owned())),
        None => Err(io::Error::other("the gateway gave no decision on this command")),
    }
}
