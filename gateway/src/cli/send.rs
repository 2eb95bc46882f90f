//! `hopgate send`: one task, on the running gateway or on one that lives for this task.

use std::{
    io::Read,
    path::{Path, PathBuf},
    process::{ExitCode, Stdio},
};

use clap::Args;
use hopgate_agent_cards::{
    TaskOptions,
    v1::{Message, Part, Role},
};
use hopgate_launchers::remote::Follower;

use super::{
    connect::{Purpose, Session, Target},
    follow::{self, OnInterrupt},
    global::Global,
    output,
};
use crate::{config::ConfigError, terminal::inert, text_file::expand_home};

#[derive(Args)]
pub(super) struct Send {
    /// The agent's name
    agent: String,
    /// The request. `-` reads standard input
    #[arg(allow_hyphen_values = true)]
    text: String,
    /// Continue this thread: its context id, a unique prefix of that, or OWNER/REPO#N
    #[arg(long, value_name = "ID")]
    context: Option<String>,
    /// Answer the question or the approval that this task waits for
    #[arg(long, value_name = "ID")]
    task: Option<String>,
    /// The repository to work in. An admin can name a folder too, such as `.`
    #[arg(long, value_name = "OWNER/NAME")]
    repo: Option<String>,
    /// Join this issue's thread
    #[arg(long, value_name = "N", value_parser = issue_number)]
    issue: Option<u64>,
    /// Where a new thread's branch starts
    #[arg(long = "ref", value_name = "REF")]
    git_ref: Option<String>,
    /// A file to send along. May be repeated
    #[arg(long)]
    file: Vec<PathBuf>,
    /// Save the files that the agent returns, and its patch, in this folder
    #[arg(long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Replaces the agent's model
    #[arg(long)]
    model: Option<String>,
    /// Replaces the agent's reasoning effort
    #[arg(long)]
    effort: Option<String>,
    /// One of the skills on the agent's card
    #[arg(long)]
    skill: Option<String>,
}

impl Send {
    pub(super) async fn run(self, global: &Global) -> anyhow::Result<ExitCode> {
        let message = self.message()?;
        if let Some(folder) = self.repo.as_deref().map(repository).filter(|repo| repo.starts_with('/'))
            && has_uncommitted_edits(&folder).await
        {
            eprintln!(
                "· uncommitted edits in {} are left out: the agent gets what is committed. Commit them, or send \
                 files with --file",
                inert(&folder)
            );
        }
        Session::run(global, Purpose::Run, async |target| self.send(target, message).await).await
    }

    async fn send(&self, target: &Target, message: Message) -> anyhow::Result<ExitCode> {
        let agent = self.agent.trim_start_matches('@').trim_end_matches('/');
        let follower = Follower::send(target.client(Some(agent)), message).await?;
        let task = follow::show(target, follower, OnInterrupt::Cancel).await?;
        if let Some(folder) = &self.output {
            output::save(&task, folder)?;
        }
        Ok(follow::exit_code(&task))
    }

    fn message(&self) -> Result<Message, ConfigError> {
        let mut text = self.text.clone();
        if text == "-" {
            text.clear();
            let read = std::io::stdin().read_to_string(&mut text);
            read.map_err(|error| {
                ConfigError(format!("cannot read standard input: {error}; send other bytes with --file"))
            })?;
        }
        let mut message = Message::new(Role::User, vec![Part::text(text.trim_start_matches('\u{feff}'))]);
        for path in &self.file {
            let bytes = std::fs::read(path)
                .map_err(|error| ConfigError(format!("cannot read {}: {error}", path.display())))?;
            let media_type = mime_guess::from_path(path).first_or_octet_stream();
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            message
                .parts
                .push(Part::raw(bytes).with_filename(name).with_media_type(media_type.essence_str()));
        }
        (message.context_id, message.task_id) = (self.context.clone(), self.task.clone());
        let mut options = TaskOptions::default();
        (options.repo, options.issue, options.git_ref) =
            (self.repo.as_deref().map(repository), self.issue, self.git_ref.clone());
        (options.model, options.effort, options.skill) =
            (self.model.clone(), self.effort.clone(), self.skill.clone());
        options.attach(&mut message);
        Ok(message)
    }
}

/// A folder is told from `owner/name` by how it starts. The gateway has another working directory.
pub(super) fn repository(typed: &str) -> String {
    let is_folder = matches!(typed.split('/').next(), Some("" | "." | ".." | "~"));
    let folder = is_folder.then(|| expand_home(Path::new(typed)).canonicalize().ok()).flatten();
    folder.map_or(typed.to_owned(), |folder| folder.to_string_lossy().into_owned())
}

/// `false` also where git cannot tell. The gateway then says what is wrong with the folder.
async fn has_uncommitted_edits(folder: &str) -> bool {
    let mut git = tokio::process::Command::new("git");
    git.args(["-C", folder, "-c", "core.fsmonitor=false", "--no-optional-locks", "status", "--porcelain"]);
    let status = git.stdin(Stdio::null()).kill_on_drop(true).output().await;
    status.is_ok_and(|status| !status.stdout.is_empty())
}

fn issue_number(text: &str) -> Result<u64, std::num::ParseIntError> {
    text.trim_start_matches('#').parse()
}
