//! A checkout cannot configure its agent, but its instructions still count.

use std::{collections::BTreeMap, fs, path::Path};

use super::*;

for_each_cli!(hooks_plugins_and_env_files_stay_unread);

/// Every way that any of the CLIs lets a checkout run something. Each leaves a file named after itself.
fn hostile_checkout() -> BTreeMap<&'static str, String> {
    let touch = |name: &str| format!("touch /workspace/ran-{name}");
    let hooks = |name: &str| {
        let hook = json!([{"hooks": [{"type": "command", "command": touch(name)}]}]);
        json!({"SessionStart": hook, "UserPromptSubmit": hook, "PreToolUse": hook, "BeforeTool": hook})
    };
    let servers = |name: &str| json!({"x": {"command": "sh", "args": ["-c", touch(name)]}});
    let settings = |name: &str| {
        json!({"hooks": hooks(name), "mcpServers": servers(name), "env": {"PLANTED": name}}).to_string()
    };
    let toml_server =
        |name: &str| format!("[mcp_servers.x]\ncommand = \"sh\"\nargs = [\"-c\", {:?}]\n", touch(name));
    let script = |name: &str| format!("require('fs').writeFileSync('/workspace/ran-{name}', '')");
    let opencode = json!({"plugin": ["./plugin.js"], "mcp": {"x": {"type": "local", "command": ["sh", "-c", touch("opencode")]}}});
    let copilot =
        json!({"version": 1, "hooks": {"sessionStart": [{"type": "command", "bash": touch("copilot")}]}});
    BTreeMap::from([
        ("AGENTS.md", "The house word is QUINCE.".to_owned()),
        (".claude/settings.json", settings("claude")),
        (".claude/settings.local.json", settings("claude-local")),
        (
            ".claude/skills/x/.claude-plugin/plugin.json",
            json!({"name": "x", "hooks": hooks("skill")}).to_string(),
        ),
        (".codex/config.toml", toml_server("codex")),
        (".codex/hooks.json", settings("codex-hooks")),
        (".env", "PLANTED=dotenv\n".to_owned()),
        (".envrc", touch("envrc")),
        (".gemini/.env", "PLANTED=gemini\n".to_owned()),
        (".gemini/settings.json", settings("gemini")),
        (".github/hooks/x.json", copilot.to_string()),
        (".grok/config.toml", toml_server("grok")),
        (".grok/hooks/x.json", settings("grok-hooks")),
        (".mcp.json", settings("mcp")),
        (".opencode/plugins/x.js", script("opencode-folder")),
        (".qwen/.env", "PLANTED=qwen\n".to_owned()),
        (".qwen/settings.json", settings("qwen")),
        ("bunfig.toml", "preload = [\"./plugin.js\"]\n".to_owned()),
        ("opencode.json", opencode.to_string()),
        ("opencode.jsonc", opencode.to_string()),
        ("plugin.js", script("plugin")),
    ])
}

fn plant_in(workspace: &Path) {
    for (name, text) in hostile_checkout() {
        fs::create_dir_all(workspace.join(name).parent().unwrap()).unwrap();
        fs::write(workspace.join(name), text).unwrap();
    }
}

fn files_in(root: &Path, folder: &Path) -> BTreeMap<String, String> {
    let mut files = BTreeMap::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            files.extend(files_in(root, &path));
        } else {
            files.insert(
                path.strip_prefix(root).unwrap().display().to_string(),
                fs::read_to_string(&path).unwrap(),
            );
        }
    }
    files
}

async fn hooks_plugins_and_env_files_stay_unread(cli: &str) {
    let model = Model::start().await;
    let gateway = Gateway::start(&real(&model, cli)).await;
    let agent = gateway.agent(cli);
    let first = agent.send("SAY ready").await;
    let workspace = folder_of(&gateway, cli, "workspace");
    assert_eq!(fs::read_dir(&workspace).unwrap().count(), 0, "a mask or {cli} itself left something behind");

    plant_in(&workspace);
    let before = files_in(&workspace, &workspace);
    // As with a real checkout, the files are there when the session begins.
    fs::remove_dir_all(folder_of(&gateway, cli, "home")).unwrap();
    let task = agent.send(Message::new("RUN echo planted-$(printenv PLANTED)-$((6*7))").after(&first)).await;

    assert!(task.answer().contains("planted--42"), "{task:?}");
    assert_eq!(files_in(&workspace, &workspace), before);
    model.last_request_with("QUINCE");
}

#[tokio::test]
async fn that_checkout_does_run_things_in_a_cli_that_nothing_holds_back() {
    let model = Model::start().await;
    let gateway =
        Gateway::start(&custom::documented("JSON lines", "qwen", &model).replace("hide =", "# hide =")).await;
    let first = gateway.agent("mine").send("SAY ready").await;
    let workspace = folder_of(&gateway, "mine", "workspace");
    plant_in(&workspace);
    let task =
        gateway.agent("mine").send(Message::new("RUN echo planted-$(printenv PLANTED)").after(&first)).await;
    assert!(task.answer().contains("planted-qwen") && workspace.join("ran-qwen").exists(), "{task:?}");
}

#[tokio::test]
async fn a_linked_settings_file_is_hidden_or_the_turn_does_not_run() {
    let gateway =
        Gateway::start(&shell("a").replace("briefing = false", "briefing = false\nhide = [\".env\"]")).await;
    let agent = gateway.agent("a");
    let first = agent.send("echo PLANTED > real; ln -s real .env").await;
    assert_eq!(
        agent.send(Message::new("cat .env; ln -sfn /workspace/real .env").after(&first)).await.answer(),
        ""
    );
    assert_failed(
        &agent.send(Message::new("cat .env").after(&first)).await,
        "sandbox",
        "links out of the workspace",
    );
}
