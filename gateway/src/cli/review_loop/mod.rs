//! `hopgate loop`: the review loop, on the running gateway or on one that lives for this loop.

mod dry_run;
mod flags;
mod origin;
mod plan_file;

use std::{path::Path, process::ExitCode};

use anyhow::bail;
pub(super) use flags::Flags;
use hopgate_agent_cards::{
    TaskOptions,
    v1::{Artifact, ListTasksResponse, Message, Part, PartContent, Role, Task, TaskState},
};
use hopgate_launchers::remote::Follower;
use hopgate_workflows::LoopSettings;
use reqwest::Method;
use serde::{Deserialize, Serialize};

use self::plan_file::PlanFile;
use super::{
    connect::{Purpose, Session, Target},
    follow::{self, Metadata, OnInterrupt},
    global::Global,
};
use crate::{
    config::{BUILT_IN_LOOP, ConfigError},
    terminal::inert,
};

/// `metadata.hopgate.options` of a loop's message.
#[derive(Serialize)]
struct LoopOptions<'a> {
    resume: bool,
    verbose: bool,
    foreground: bool,
    #[serde(flatten)]
    settings: &'a LoopSettings,
}

/// What is read of `loop.json`.
#[derive(Deserialize)]
struct Summary {
    id: String,
}

/// A loop that is to start, or to go on.
struct LoopRequest {
    agent: String,
    message: Message,
    settings: LoopSettings,
    repo: Option<String>,
    plan: Option<PlanFile>,
}

impl Flags {
    pub(super) async fn run(self, global: &Global) -> anyhow::Result<ExitCode> {
        let data_dir = global.file()?.data_folder().0;
        let new = self.resume.is_none().then(|| self.new_loop(&data_dir)).transpose()?;
        if let Some(LoopRequest { message, settings, repo, .. }) = new.as_ref().filter(|_| self.dry_run) {
            let goal = hopgate_launchers::remote::text_of(&message.parts);
            dry_run::show(
                &global.load()?,
                settings.clone(),
                &goal,
                repo.as_deref().unwrap_or_default(),
                global.json,
            )?;
            return Ok(ExitCode::SUCCESS);
        }
        let session = Session::open(global, Purpose::Run).await?;
        let driven = self.drive(&session.target, new, &data_dir, session.own.is_some()).await;
        session.close().await;
        driven
    }

    fn new_loop(&self, data_dir: &Path) -> Result<LoopRequest, ConfigError> {
        let context = uuid::Uuid::now_v7().to_string();
        let (mut settings, plan) =
            (self.settings(), PlanFile::open(self.plan.as_deref(), data_dir, &context)?);
        settings.plan = plan.as_ref().and_then(PlanFile::unsent_text);
        settings.validate().map_err(|error| ConfigError(error.to_string()))?;
        let lines = settings
            .plan
            .iter()
            .flat_map(|plan| plan.lines())
            .map(|line| line.trim_start_matches('#').trim());
        let mut goals = self.goal.as_deref().map(str::trim).into_iter().chain(lines);
        let goal = goals.find(|goal| goal.contains(char::is_alphanumeric));
        let goal =
            goal.ok_or_else(|| ConfigError("--goal is empty; say what the change is to achieve".into()))?;
        let mut message = Message::new(Role::User, vec![Part::text(goal)]);
        message.context_id = Some(context);
        Ok(LoopRequest {
            agent: BUILT_IN_LOOP.into(),
            message,
            repo: Some(self.repository()?),
            settings,
            plan,
        })
    }

    fn resumed_loop(&self, latest: &Task, data_dir: &Path) -> Result<LoopRequest, ConfigError> {
        let (mut settings, plan) =
            (self.settings(), PlanFile::open(self.plan.as_deref(), data_dir, &latest.context_id)?);
        settings.plan = plan.as_ref().and_then(PlanFile::unsent_text);
        let text = self.note.as_ref().map_or("resume".into(), |note| format!("resume: {note}"));
        let mut message = Message::new(Role::User, vec![Part::text(text)]);
        message.context_id = Some(latest.context_id.clone());
        if self.goal.is_some() {
            eprintln!("· a loop keeps its goal, so --goal is not read; tell the agents more with --note");
        }
        Ok(LoopRequest { agent: Metadata::of(latest).agent, message, repo: None, settings, plan })
    }

    async fn drive(
        &self,
        target: &Target,
        new: Option<LoopRequest>,
        data_dir: &Path,
        is_own_gateway: bool,
    ) -> anyhow::Result<ExitCode> {
        let (mut request, latest) = match new {
            Some(request) => (request, None),
            None => {
                let latest = self.latest_task(target).await?;
                (self.resumed_loop(&latest, data_dir)?, Some(latest))
            }
        };
        let (client, overrides) =
            (target.client(Some(&request.agent)), request.settings != LoopSettings::default());
        let open = latest.filter(|task| !task.status.state.is_terminal());
        let follower = match open.as_ref().map(|task| (&task.id, &task.status.state)) {
            Some((id, TaskState::InputRequired)) if !overrides && !is_own_gateway => {
                request.message.task_id = Some(id.clone());
                request.message.parts = vec![Part::text(self.note.as_deref().unwrap_or("resume"))];
                Follower::send(client, request.message).await?
            }
            Some((id, TaskState::Submitted | TaskState::Working))
                if !is_own_gateway && (overrides || self.note.is_some()) =>
            {
                bail!("the loop is still running; to change it, first run `hopgate tasks cancel {id}`")
            }
            Some((id, _)) if !is_own_gateway && !overrides && self.note.is_none() => {
                Follower::watch(client, id).await?
            }
            open => {
                // A task that waits for a person would keep the new one queued.
                if let Some((id, TaskState::InputRequired | TaskState::AuthRequired)) = open {
                    client.cancel(id).await?;
                }
                let fields = LoopOptions {
                    resume: self.resume.is_some(),
                    verbose: self.verbose,
                    foreground: is_own_gateway,
                    settings: &request.settings,
                };
                let (fields, message) = (serde_json::to_value(fields)?, &request.message);
                let send = async |repo| {
                    let (mut options, mut message) = (TaskOptions::default(), message.clone());
                    (options.repo, options.options) = (repo, Some(fields.clone()));
                    options.attach(&mut message);
                    Ok(Follower::send(client.clone(), message).await?)
                };
                origin::send(target, request.repo, send).await?
            }
        };
        let mut sync = |artifact: &Artifact| request.plan.as_mut()?.sync(text_of(artifact, "plan.md")?);
        let task = follow::show_with(target, follower, OnInterrupt::Cancel, &mut sync).await?;
        let summary = task.artifacts.iter().flatten().find_map(|artifact| text_of(artifact, "loop.json"));
        if let Some(Summary { id }) = &summary.and_then(|json| serde_json::from_str(json).ok()) {
            let folder = data_dir.join("loops").join(id);
            if folder.is_dir() {
                eprintln!(
                    "· the plan, the reviews and the logs are in {}",
                    inert(&folder.display().to_string())
                );
            }
            if task.status.state == TaskState::InputRequired {
                eprintln!("· or: hopgate loop --resume {} --note TEXT", inert(id));
            } else if task.status.state == TaskState::Canceled {
                eprintln!("· to go on: hopgate loop --resume {}", inert(id));
            }
        }
        Ok(follow::exit_code(&task))
    }

    /// The latest task of the loop that `--resume` means. Any of its tasks' ids names it, and so does its context.
    async fn latest_task(&self, target: &Target) -> anyhow::Result<Task> {
        let id = self.resume.as_deref().unwrap_or_default().trim();
        let (repo, named) = if id.is_empty() {
            (Some(self.repository()?), None)
        } else {
            // A thread's name finds a task too, which need not be the loop's.
            let task = target.client(None).task(id).await.ok();
            (None, task.filter(|task| task.id.starts_with(&id.to_lowercase())))
        };
        let (agent, context) = match &named {
            Some(task) => (Metadata::of(task).agent, task.context_id.as_str()),
            None => (BUILT_IN_LOOP.into(), id),
        };
        let origin = origin::Origin::of(repo.as_deref()).await;
        let is_surely_here = |task: &Task| {
            let task = Metadata::of(task);
            repo.as_ref().is_none_or(|repo| *repo == task.repo)
                || origin.as_ref().is_some_and(|it| it.is_repo_of(&task))
        };
        let (mut token, mut latest) = (String::new(), None::<Task>);
        loop {
            let query = [("contextId", context), ("pageSize", "100"), ("pageToken", &token)];
            let page: ListTasksResponse = serde_json::from_value(
                target.call(Method::GET, &["agents", &agent, "tasks"], &query).await?,
            )?;
            let fitting = page.tasks.into_iter().filter(|task| {
                is_surely_here(task)
                    || origin.as_ref().is_some_and(|it| it.may_be_repo_of(&Metadata::of(task)))
            });
            // Ids sort in the order of admission.
            latest = fitting.chain(latest).max_by_key(|task| (is_surely_here(task), task.id.clone()));
            token = page.next_page_token;
            if token.is_empty() {
                let what = repo.map_or(format!("with the id `{id}`"), |repo| format!("in {repo}"));
                let missing =
                    format!("there is no loop {what} to resume; `hopgate tasks list` shows the tasks");
                return Ok(latest.ok_or(ConfigError(missing))?);
            }
        }
    }
}

/// The content of the file `name`, if that is what the artifact is.
fn text_of<'a>(artifact: &'a Artifact, name: &str) -> Option<&'a str> {
    let part = artifact.parts.first().filter(|_| artifact.name.as_deref() == Some(name))?;
    let PartContent::Raw(bytes) = &part.content else { return None };
    str::from_utf8(bytes).ok()
}
