//! The `hopgate` binary: config, authentication, the doors and the command line.
//!
//! Modules import downwards only:
//! 1. `cli`, with `init` and `doctor`.
//! 2. `app`, which wires a gateway together, serves it and reloads it.
//! 3. The doors: `dashboard`, `mcp`, `api` and `a2a`.
//! 4. `state`, which every handler gets, with its `auth` and `directory`.
//! 5. `config`, and the small modules beside it.

mod a2a;
mod allocator;
mod api;
mod app;
mod atomic_file;
mod auth;
mod body;
mod cli;
mod config;
mod dashboard;
mod data_folder;
mod directory;
mod doctor;
mod dsse;
mod error;
mod init;
mod mcp;
mod moment;
mod otlp;
mod outbound;
mod search_query;
mod sse;
mod state;
mod telemetry;
mod terminal;
mod text_file;
mod usage_csv;

use std::{io::ErrorKind, process::ExitCode};

use clap::Parser;
use hopgate_agent_cards::v1::error_code;
use hopgate_launchers::remote::RemoteError;

const WRONG_USAGE: u8 = 2;

fn main() -> ExitCode {
    // This program is also the first process of each sandbox, where it must start no threads.
    hopgate_launchers::run_helper_if_asked();
    allocator::return_large_blocks();
    let cli = cli::Cli::parse();
    cli.start_log();
    let run = || {
        let runtime = tokio::runtime::Runtime::new()?;
        let ended = runtime.block_on(cli.run());
        // A name lookup that hangs must not keep a stopped gateway alive.
        runtime.shutdown_timeout(std::time::Duration::from_secs(2));
        ended
    };
    run().unwrap_or_else(|error| report(&error))
}

fn report(error: &anyhow::Error) -> ExitCode {
    // The reader has seen enough, as with `| head`.
    if error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) {
        return ExitCode::FAILURE;
    }
    eprintln!("error: {}", terminal::inert(&format!("{error:#}")));
    if let Some(RemoteError::Refused { status: 401, .. }) = error.downcast_ref() {
        eprintln!(
            "Give a token with --token or HOPGATE_TOKEN. The gateway's own is admin.token in its data folder."
        );
    }
    let wrong_request = matches!(
        error.downcast_ref(),
        Some(
            RemoteError::Refused { code: Some(error_code::INVALID_PARAMS), .. }
                | RemoteError::Refused { status: 404, code: None, .. }
        )
    );
    if wrong_request || error.is::<config::ConfigError>() { WRONG_USAGE.into() } else { ExitCode::FAILURE }
}
