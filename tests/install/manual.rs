//! The configs and commands in README.md and docs/.

use std::fs;

use regex::Regex;

use super::{SYSTEM_PATH, bash};
use crate::support::*;

const USUAL_ADDRESS: &str = "http://127.0.0.1:8700";

/// Each fenced block in one of these languages, with its page.
fn blocks(languages: &str) -> Vec<(String, String)> {
    let fence = Regex::new(&format!("(?ms)^```(?:{languages})\n(.*?)^```")).unwrap();
    let folders = ["", "docs"].map(|folder| fs::read_dir(tools::project(folder)).unwrap());
    let pages = folders.into_iter().flatten().map(|entry| entry.unwrap().path());
    let mut found = Vec::new();
    for page in pages.filter(|path| path.extension().is_some_and(|extension| extension == "md")) {
        let (name, text) = (page.file_name().unwrap().to_string_lossy(), fs::read_to_string(&page).unwrap());
        found.extend(fence.captures_iter(&text).map(|block| (name.to_string(), block[1].to_owned())));
    }
    found.sort();
    found
}

/// Each command of a shell block, on one line and without its prompt or comment.
fn commands() -> Vec<(String, String)> {
    let comment = Regex::new(r"(?m)(^|\s)# .*$").unwrap();
    let mut found = Vec::new();
    for (languages, prompt) in [("sh|bash", ""), ("console", "$ ")] {
        for (page, block) in blocks(languages) {
            let block = comment.replace_all(&block, "").replace("\\\n", " ");
            let lines = block.lines().filter_map(|line| line.strip_prefix(prompt));
            found.extend(lines.map(|line| (page.clone(), line.trim().trim_end_matches(" &").to_owned())));
        }
    }
    found
}

#[tokio::test]
async fn every_config_is_valid() {
    let (variable, file) =
        (Regex::new(r#"\{ env = "(\w+)""#).unwrap(), Regex::new(r#"file = "([\w.-]+)""#).unwrap());
    let used_agent = Regex::new(r#""(claude|codex|gemini|copilot|qwen|grok|opencode)""#).unwrap();
    let configs = blocks("toml");
    assert!(configs.len() > 10);
    let mut faults = String::new();
    for (page, mut config) in configs {
        let mut gateway = Gateway::stopped();
        for name in variable.captures_iter(&config) {
            let value = if name[1].contains("DATABASE") { "postgres://127.0.0.1/" } else { "a-value-of-" };
            gateway.env(&name[1], &format!("{value}{}", &name[1]));
        }
        for name in file.captures_iter(&config) {
            gateway.write(&name[1], format!("a-value-of-{}", &name[1]));
        }
        if config.contains("signing_key") {
            let make = "/bin/rm signing; /usr/bin/ssh-keygen -qt ed25519 -N '' -f signing";
            Output::of(tools::command("sh").args(["-c", make]).current_dir(&gateway.folder), "").await.ok();
        }
        gateway.write("policy.rego", super::example("policy.rego"));
        // A part of a config may name the usual agents without defining them.
        for name in used_agent.captures_iter(&config.clone()) {
            if !config.contains(&format!("[agents.{}]", &name[1])) {
                config += &format!("[agents.{0}]\nlauncher = \"{0}\"\n", &name[1]);
            }
        }
        if config.contains("[triggers.") && !config.contains("[forge]") {
            config += "[forge]\nurl = 'http://127.0.0.1:1'\ntoken = 'a-token'\naudit_repo = 'acme/audit'\nrepos = ['acme/*']\npeople = ['alice']\n";
        }
        let checked = gateway.configure(&config).cli(&["config", "check"]).await;
        if checked.code != 0 {
            faults += &format!("{page}: {}\n", checked.stderr);
        }
    }
    assert!(faults.is_empty(), "{faults}");
}

/// A command that only needs a gateway is run against one. Any other, such as one that needs your own forge,
/// has its subcommand and flags checked.
#[tokio::test]
async fn every_command_runs_or_at_least_parses() {
    let model = Model::start().await;
    let config = model.agent("claude")
        + &model.agent("codex")
        + "[agents.echo]\n[clients.ci]\nsecret = \"a-long-secret\"\n";
    let gateway = Gateway::start(&config).await;
    gateway.write("home/.local/share/hopgate/admin.token", gateway.admin_token());
    let project = tools::scratch("project");
    let mut init = bash(
        "git init -q && echo one >a && git add a && git -c user.name=a -c user.email=a@example.com commit -qm a && echo two >a",
    );
    Output::of(init.current_dir(&project), "").await.ok();

    let calls_hopgate = Regex::new(r"(?:^|\| )(hopgate [^|>]*)").unwrap();
    let self_contained =
        Regex::new(r"^(git diff \| )?hopgate (send (claude|codex|echo) |agents|tasks list|audit verify$)")
            .unwrap();
    let needs_more = Regex::new(r"--(url|issue|file|skill|repo [^.])").unwrap();
    let (mut run, mut faults) = (0, String::new());
    for (page, line) in commands() {
        let is_local_curl = line.starts_with("curl ") && line.contains(USUAL_ADDRESS);
        let script = if is_local_curl || (self_contained.is_match(&line) && !needs_more.is_match(&line)) {
            run += 1;
            line.replace(USUAL_ADDRESS, &gateway.url)
        } else if let Some(call) = calls_hopgate.captures(&line) {
            format!("set +u; {} --help", &call[1])
        } else {
            continue;
        };
        let mut shell = bash(&format!(
            "hopgate() {{ \"$0\" \"$@\"; }}; curl() {{ command curl -sS --fail-with-body \"$@\"; }}\n{script}"
        ));
        shell
            .arg(env!("CARGO_BIN_EXE_hopgate"))
            .current_dir(&project)
            .env("PATH", format!("{}:{SYSTEM_PATH}", tools::path()));
        shell.env("HOME", gateway.folder.join("home")).env("HOPGATE_DATA_DIR", gateway.data_dir());
        let output = Output::of(
            shell.env("CI_CLIENT_SECRET", "a-long-secret").env("HOPGATE_TOKEN", gateway.admin_token()),
            "",
        )
        .await;
        if output.code != 0 {
            faults += &format!("{page}: {line}\n{}{}\n", output.stdout, output.stderr);
        }
    }
    assert!(faults.is_empty(), "{faults}");
    assert!(run >= 4, "only {run} commands were run");
}
