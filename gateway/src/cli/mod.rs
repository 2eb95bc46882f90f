//! The command line. An answer goes to standard output; progress and errors go to standard error.

mod admin;
mod connect;
mod env;
mod follow;
mod global;
mod manual;
mod memory;
mod output;
mod receipt;
mod reload;
mod review_loop;
mod send;
mod status;
mod storage;
mod task_list;
mod tasks;
mod triggers;
mod usage;

use std::{path::Path, process::ExitCode};

use clap::{CommandFactory, Parser, Subcommand};

use self::{
    connect::{Purpose, Session},
    global::Global,
};
use crate::{
    app,
    config::{Config, Listen, USUAL_FILE},
    telemetry::{self, LogFormat},
    terminal::{print, print_json},
};

/// Publishes headless coding CLIs as A2A agents, mirrored to Gitea.
#[derive(Parser)]
#[command(
    name = "hopgate",
    version,
    after_help = "Exit codes: 0 done, 1 the task or check failed, 2 wrong usage or config."
)]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten, next_help_heading = "Global options")]
    global: Global,
}

#[derive(Subcommand)]
enum Command {
    /// Run the gateway
    Serve {
        /// Replaces the config's `listen`
        #[arg(long, value_name = "ADDRESS")]
        listen: Option<Listen>,
        /// How the log on standard error is written
        #[arg(
            long,
            env = "HOPGATE_LOG_FORMAT",
            default_value = "text",
            ignore_case = true,
            value_name = "FORMAT"
        )]
        log_format: LogFormat,
    },
    /// Send a task and stream its answer. With no gateway running, run one for this task
    Send(send::Send),
    /// Plan, implement and review a change to this checkout, up to its pull request
    Loop(Box<review_loop::Flags>),
    /// List the agents
    Agents,
    /// List, show, watch, cancel and retry tasks, and save their files
    #[command(subcommand)]
    Tasks(tasks::Tasks),
    /// Show the pause, the queue, what waits for a person and what is undelivered
    Status,
    /// Show tasks, tokens, cost and pull requests by agent, client, repository, model or day
    Usage(usage::Usage),
    /// Have the running gateway read its config again, and say what changed or why not
    Reload,
    #[command(flatten)]
    Admin(admin::Admin),
    /// Give a repository its dependencies and services, and manage their snapshots
    #[command(subcommand)]
    Env(env::Env),
    /// List the triggers with their latest events, or run one now
    #[command(subcommand)]
    Triggers(triggers::Triggers),
    /// Add, list, search and forget what agents remember across threads
    Memory(memory::Memory),
    /// Verify the gateway's signed statement of what it checked on a commit
    #[command(subcommand)]
    Receipt(receipt::Receipt),
    /// Try the sandbox, each agent and the forge, and name the fix for what fails
    Doctor {
        /// Also run a real turn and its resume with these agents, or with all. This spends tokens
        #[arg(long, value_name = "AGENT", num_args = 0..)]
        live: Option<Vec<String>>,
    },
    /// Write a config for the installed CLIs, and set Gitea up for it. Safe to repeat
    Init(Box<crate::init::Init>),
    #[command(flatten)]
    Storage(storage::Storage),
    /// Check the config, or print its schema
    #[command(subcommand)]
    Config(ConfigCommand),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Print the manual page
    Man,
}

#[derive(Subcommand)]
enum ConfigCommand {
    /// Read the config, its secrets and its policy, and start nothing
    Check,
    /// Print the JSON Schema of the config, for editors
    Schema,
}

impl Cli {
    /// A server logs what it does. Any other command logs only trouble.
    pub(crate) fn start_log(&self) {
        if let Command::Serve { log_format, .. } = self.command {
            telemetry::start_log(log_format, "info,rmcp=warn");
        } else if let Command::Doctor { .. } = self.command {
            // CLIs ask the tools' server for what it does not offer, which is no finding.
            telemetry::start_log(LogFormat::Text, "warn,rmcp=error");
        } else {
            telemetry::start_log(LogFormat::Text, "warn");
        }
    }

    pub(crate) async fn run(self) -> anyhow::Result<ExitCode> {
        let Self { command, global } = self;
        let needs_none = matches!(
            command,
            Command::Init(_)
                | Command::Env(env::Env::Init(_))
                | Command::Completions { .. }
                | Command::Man
                | Command::Config(ConfigCommand::Schema)
                | Command::Receipt(_)
        );
        if !needs_none && global.config.is_none() && global.url.is_none() && Path::new(USUAL_FILE).exists() {
            eprintln!("warning: ./{USUAL_FILE} is not read; name it with --config or HOPGATE_CONFIG");
        }
        match command {
            Command::Serve { listen, .. } => {
                app::serve(|| Ok(global.file()?.with_listen(listen))).await.map(|()| ExitCode::SUCCESS)
            }
            Command::Send(send) => send.run(&global).await,
            Command::Completions { shell } => manual::completions(Self::command(), shell),
            Command::Man => manual::page(&Self::command()),
            Command::Loop(flags) => flags.run(&global).await,
            Command::Agents => tasks::agents(&global).await,
            Command::Tasks(tasks) => {
                Session::run(&global, tasks.purpose(), async |target| tasks.run(target).await).await
            }
            Command::Status => Session::run(&global, Purpose::Inspect, status::show).await,
            Command::Usage(usage) => {
                Session::run(&global, Purpose::Inspect, async |target| usage.run(target).await).await
            }
            Command::Reload => reload::run(&global).await,
            Command::Admin(admin) => {
                Session::run(&global, Purpose::Inspect, async |target| admin.run(target).await).await
            }
            Command::Env(env) => env.run(&global).await,
            Command::Triggers(triggers) => triggers.run(&global).await,
            Command::Receipt(receipt) => receipt.run(global.json),
            Command::Memory(memory) => memory.run(&global).await,
            Command::Init(init) => {
                init.run(global.config.as_deref(), global.data_dir.as_deref(), global.json).await
            }
            Command::Doctor { live } => {
                crate::doctor::run(&global.load()?, live.as_deref(), global.json).await
            }
            Command::Config(ConfigCommand::Schema) => {
                print_json(&crate::config::schema()).map(|()| ExitCode::SUCCESS)
            }
            Command::Storage(storage) => storage.run(&global).await,
            Command::Config(ConfigCommand::Check) => check(&global.load()?, global.json),
        }
    }
}

fn check(config: &Config, json: bool) -> anyhow::Result<ExitCode> {
    let agents = Vec::from_iter(config.agents.iter().map(|agent| agent.name.as_str()));
    let clients = Vec::from_iter(config.clients.iter().map(|client| client.name.as_str()));
    if json {
        print_json(
            &serde_json::json!({ "ok": true, "agents": agents, "clients": clients, "warnings": config.warnings() }),
        )?;
    } else {
        config.warnings().iter().for_each(|warning| eprintln!("warning: {warning}"));
        let list = |names: &[&str]| if names.is_empty() { "none".to_owned() } else { names.join(", ") };
        print(&format!("The config is valid.\nagents: {}\nclients: {}", list(&agents), list(&clients)))?;
    }
    Ok(ExitCode::SUCCESS)
}
