//! Runs headless coding CLIs in a sandbox and reads their output.
//!
//! A [`Runner`] takes a [`Turn`] and yields [`Event`]s. What the turn may ask back goes through a [`Host`].
//! An [`AgentSpec`] makes the runner for a CLI, for `echo` or for `chat`. A program that runs CLIs must
//! call [`run_helper_if_asked`] first in its `main`.

#[cfg(not(target_os = "linux"))]
compile_error!(
    "hopgate runs only on Linux, because its sandbox is made of Linux namespaces. On Windows, use WSL 2. On macOS, use a Linux virtual machine."
);

pub mod address;
mod agent;
mod chat;
mod cli;
mod clock;
mod discover;
mod echo;
mod endpoint;
pub mod environment;
mod event;
mod events;
#[cfg(any(fuzzing, test))]
pub mod fuzz;
mod helper;
mod host;
pub mod image;
mod inbox;
mod logins;
mod model_call;
mod models;
mod proxy;
mod readers;
mod registry;
pub mod remote;
mod runner;
mod sandbox;
mod table;
mod text;
mod trouble;
mod watch;
pub mod workspace;

pub use agent::{AgentSpec, Limits, Payer, SpecError};
pub use cli::{Trial, heard_by_session, probe_sandbox};
pub use discover::{Discovered, discover};
pub use event::{Ending, Event, Failure, FailureKind, ModelCall, Session, ToolCall, ToolState, Usage};
pub use helper::run_helper_if_asked;
pub use host::{Action, Host, Tool, ToolReply, Verdict};
pub use inbox::Inbox;
pub use registry::{Credential, PackageTool, Registry};
pub use runner::{Events, Needs, Remark, Runner, Turn};
pub use sandbox::{Sandbox, has_cgroups};
pub use table::{Launcher, LauncherSpec};
