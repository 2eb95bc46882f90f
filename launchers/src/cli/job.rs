//! Puts together the command line, the environment and the settings files of one turn.

use std::{collections::BTreeMap, env, path::Path};

use serde_json::json;

use super::{
    folder,
    pictures::{self, Picture},
    stage::Stage,
};
use crate::{
    AgentSpec, Failure, FailureKind, Turn,
    address::HostList,
    environment::Environment,
    proxy::{DUMMY_KEY, Proxy},
    sandbox::{Job, helper_path, system},
    table::{Format, Pictures, Row, plan::Values},
};

/// Linux allows one argument 128 KiB.
const MAX_ARGUMENT: usize = (128 << 10) - 1;
/// Below the home folder.
const PROMPT_FILE: &str = ".hopgate-prompt.json";
const MAX_INSTRUCTIONS: u64 = 32 << 10;
/// With no sandbox there is no proxy of ours, so the host's settings apply.
const HOST_PROXY_VARIABLES: [&str; 6] =
    ["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"];

/// The briefing and the request, as the CLI gets them.
pub(super) fn prompt(row: &Row, turn: &Turn) -> String {
    let bare = row.custom.as_ref().is_some_and(|custom| !custom.wants_briefing());
    let prompt = match turn.briefing.trim_end() {
        briefing if bare || briefing.is_empty() => turn.request.clone(),
        briefing => format!("{briefing}\n\n{}", turn.request),
    };
    // CLIs run a leading `/clear` or `!ls` as a command of their own.
    let is_command =
        prompt.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}').starts_with(['/', '!']);
    if is_command && !bare { format!("The request:\n\n{prompt}") } else { prompt }
}

/// What goes to the CLI's standard input before that is closed.
pub(super) fn input(row: &Row, prompt: &str, pictures: &[Picture]) -> String {
    let delivery = if pictures.is_empty() { Pictures::None } else { row.pictures };
    if delivery == Pictures::ClaudeMessage {
        pictures::claude_message(prompt, pictures)
    } else if delivery == Pictures::Mentions {
        pictures::with_mentions(prompt, pictures)
    } else if delivery == Pictures::PromptFile
        || row.custom.as_ref().is_some_and(|custom| custom.takes_argument())
    {
        String::new()
    } else if row.output == Format::Antigravity {
        format!("{}\n", json!({"event": "user", "message": {"role": "user", "content": prompt}}))
    } else {
        prompt.to_owned()
    }
}

pub(super) fn values(agent: &AgentSpec, row: &Row, turn: &Turn, stage: &Stage, proxy: &Proxy) -> Values {
    let (sandboxed, has_login) = (stage.layout.is_some(), proxy.asker.loan.is_some());
    let keyed = proxy.model.is_some() && !has_login;
    let has_own = row
        .own_instructions
        .as_ref()
        .is_some_and(|file| turn.workspace.join(file).symlink_metadata().is_ok());
    let instructions = row
        .instructions
        .iter()
        .filter(|_| !has_own)
        .find_map(|file| folder::read(&turn.workspace, file, MAX_INSTRUCTIONS).ok());

    let mut values = Values::default();
    values.set("prompt", Some(prompt(row, turn)));
    agent.choose_model(turn.model.as_deref(), keyed, &mut values);
    values.set("effort", turn.effort.as_ref().or(agent.effort.as_ref()));
    values.set("session", turn.session.as_ref().map(|session| &session.id));
    values.set("new_session", (row.chooses_session && turn.session.is_none()).then(uuid::Uuid::new_v4));
    values.set("base_url", proxy.model.as_ref().map(|_| proxy.url("/model")));
    values.set("api_key", keyed.then_some(DUMMY_KEY));
    values.set("tools_url", proxy.tools.as_ref().map(|_| proxy.url("/mcp")));
    values.set("home", Some(stage.home.to_string_lossy()));
    values.set("workspace", Some(stage.workspace.to_string_lossy()));
    values.set("input", stage.input.as_ref().map(|input| input.to_string_lossy()));
    values.set("instructions", instructions.map(|bytes| String::from_utf8_lossy(&bytes).replace('\0', "")));
    values.flag("login", has_login);
    values.flag("sandbox", sandboxed);
    // A wrapper may read its input to the end before it starts the CLI.
    values.flag("open_input", row.takes_input && !stage.install.is_wrapper());
    values.flag("allow_hosts", agent.allow_hosts != HostList::default());
    values.flag("ask_commands", proxy.asker.host.decides_commands());
    values.flag("deny_writes", turn.read_only && !sandboxed);
    values
}

/// Adds the values for a turn's pictures, and writes the file that a CLI may want them in.
pub(super) fn add_pictures(
    row: &Row,
    turn: &Turn,
    stage: &Stage,
    pictures: &[Picture],
    values: &mut Values,
) -> Result<(), Failure> {
    if pictures.is_empty() {
        return Ok(());
    }
    values.set("picture", Some(Vec::from_iter(pictures.iter().map(|picture| &*picture.path)).join("\n")));
    if row.pictures == Pictures::PromptFile {
        let blocks = pictures::content_blocks(values.get("prompt").unwrap_or_default(), pictures);
        folder::write(&turn.home, Path::new(PROMPT_FILE), blocks.as_bytes())
            .map_err(|error| unwritable(&error))?;
        values.set("prompt_file", Some(stage.home.join(PROMPT_FILE).to_string_lossy()));
    }
    Ok(())
}

fn unwritable(error: &dyn std::error::Error) -> Failure {
    let remedy = "Check the space in the gateway's data folder, or start a new thread.";
    Failure::new(FailureKind::Error, format!("the CLI's settings could not be written: {error}"), remedy)
}

/// Also writes the CLI's settings into its home, over whatever an earlier turn left there.
pub(super) fn prepare(
    agent: &AgentSpec,
    row: &Row,
    turn: &Turn,
    stage: &Stage,
    proxy: &Proxy,
    values: &Values,
) -> Result<Job, Failure> {
    let plan = row.plan(values).map_err(|error| unwritable(&error))?;
    for (path, text) in &plan.files {
        folder::write(&turn.home, Path::new(path), text.as_bytes()).map_err(|error| unwritable(&error))?;
    }
    if let Some(path) = &row.usage_file {
        folder::remove(&turn.home, path);
    }
    if plan.args.iter().any(|arg| arg.len() > MAX_ARGUMENT || arg.contains('\0')) {
        let reason = "the prompt is over 128 KiB or holds a NUL, so it cannot be an argument";
        return Err(Failure::new(
            FailureKind::Limit,
            reason,
            "Shorten it, or give the launcher `prompt = \"stdin\"`.",
        ));
    }

    let mut env = base_environment(stage);
    if turn.writable_git {
        // The gateway sets the author of what it pushes. Git only needs to have one.
        for role in ["AUTHOR", "COMMITTER"] {
            env.insert(format!("GIT_{role}_NAME"), agent.name.clone());
            env.insert(format!("GIT_{role}_EMAIL"), format!("{}@localhost", agent.name));
        }
        env.insert("GIT_EDITOR".into(), "true".into());
    }
    env.extend(stage.registries.iter().flat_map(|access| access.env.clone()));
    if let Some((environment, folder)) = &stage.environment {
        add_variables(&mut env, environment, folder);
    }
    env.extend(network_environment(agent, stage, proxy));
    let path = |path: &Path| path.to_string_lossy().into_owned();
    let value = |name| values.get(name).map(str::to_owned);
    let asks = values.get("ask_commands").is_some();
    let own = [
        ("HOPGATE_TASK", Some(turn.task.clone())),
        ("HOPGATE_MESSAGE_ID", turn.message_id.as_ref().map(|id| id.replace('\0', ""))),
        ("HOPGATE_INPUT", stage.input.as_deref().map(path)),
        ("HOPGATE_OUTPUT", stage.output.as_deref().map(path)),
        ("HOPGATE_MODEL_URL", value("base_url")),
        ("HOPGATE_MODEL_KEY", value("api_key")),
        ("HOPGATE_TOOLS_URL", value("tools_url")),
        ("HOPGATE_COMMAND_URL", asks.then(|| proxy.url("/command"))),
        ("HOPGATE_HELPER", asks.then_some(path(helper_path(stage.layout.is_some())?))),
    ];
    if values.get("login").is_some() {
        env.extend(agent.login_variables());
    }
    env.extend(plan.env.into_iter().chain(agent.env.clone()));
    env.extend(own.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))));
    let bare = bare(agent, stage);
    Ok(Job { args: [bare.args, plan.args].concat(), env, ..bare })
}

/// The program with no arguments, under the agent's limits.
pub(super) fn bare(agent: &AgentSpec, stage: &Stage) -> Job {
    let (program, args) = match (&stage.lent, &stage.environment) {
        (Some(lent), _) => (lent.program.clone(), lent.args.clone()),
        (None, Some(_)) => stage.install.host_command(),
        (None, None) => (stage.install.program.clone(), Vec::new()),
    };
    Job {
        program,
        args,
        env: base_environment(stage),
        folder: stage.workspace.clone(),
        memory: agent.limits.memory,
        processes: agent.limits.processes,
        disk: agent.limits.disk,
        writable: stage.writable(),
        listen: stage.loopback_registries().into_iter().map(|(address, _)| address).collect(),
        services: stage.environment.as_ref().map(|(it, _)| it.services.clone()).unwrap_or_default(),
    }
}

fn add_variables(env: &mut BTreeMap<String, String>, environment: &Environment, folder: &Path) {
    let bin = |folder: &Path| folder.join("bin");
    let toolchains = environment
        .read_paths
        .iter()
        .map(|path| bin(path))
        .filter(|bin| environment.image.is_none() && bin.is_dir());
    let first = [bin(folder)].into_iter().chain(toolchains).map(|bin| bin.to_string_lossy().into_owned());
    let usual = first.chain(env.remove("PATH")).collect::<Vec<_>>().join(":");
    let own =
        environment.variables.get("PATH").map(|own| own.replace("${PATH}", "$PATH").replace("$PATH", &usual));
    // npm would ask the public registry for its own latest version, and the task would show a refusal.
    env.insert("npm_config_update_notifier".into(), "false".into());
    env.extend(environment.variables.clone());
    env.insert("PATH".into(), own.unwrap_or(usual));
}

fn base_environment(stage: &Stage) -> BTreeMap<String, String> {
    let fixed =
        [("USER", "agent"), ("LOGNAME", "agent"), ("LANG", "C.UTF-8"), ("TERM", "dumb"), ("NO_COLOR", "1")];
    let paths = system::certificates().chain([("HOME", stage.home.clone())]);
    let shell = Some("/bin/bash").filter(|shell| Path::new(shell).exists()).unwrap_or("/bin/sh");
    let search_path = system::search_path(&stage.install.search_first, stage.layout.as_ref());
    let all = fixed
        .into_iter()
        .chain([("SHELL", shell), ("PATH", &search_path)])
        .map(|(name, value)| (name, value.to_owned()));
    let image = stage.lent.iter().flat_map(|lent| &lent.variables);
    all.chain(image.map(|(name, value)| (name.as_str(), value.clone())))
        .chain(paths.map(|(name, path)| (name, path.to_string_lossy().into_owned())))
        .map(|(name, value)| (name.to_owned(), value))
        .collect()
}

fn network_environment(agent: &AgentSpec, stage: &Stage, proxy: &Proxy) -> Vec<(String, String)> {
    // Loopback is the sandbox's own, where an agent runs its test servers, unless the host's is listed.
    let is_the_hosts = |host: &str| {
        agent.allow_hosts.names(host, None)
            || stage.registries.iter().any(|access| access.needs_proxy_for(host))
    };
    let own_loopback = ["localhost", "127.0.0.1", "::1"].into_iter().filter(|host| !is_the_hosts(host));
    let own_loopback = own_loopback.collect::<Vec<_>>().join(",");
    let value = |name: &str| match (&stage.layout, name.eq_ignore_ascii_case("no_proxy")) {
        (Some(_), true) => Some(own_loopback.clone()),
        (Some(_), false) => Some(format!("http://{}", proxy.address)),
        (None, true) => Some(format!("127.0.0.1,{}", env::var(name).unwrap_or_default())),
        (None, false) => env::var(name).ok(),
    };
    HOST_PROXY_VARIABLES.into_iter().filter_map(|name| Some((name.to_owned(), value(name)?))).collect()
}
