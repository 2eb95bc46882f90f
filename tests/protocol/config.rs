//! The config as people write it, its errors, and the examples.

use serde_json::json;

use super::ECHO;
use crate::support::*;

/// Sets each variable that `config` names, to a value of its own.
fn provide_secrets(gateway: &mut Gateway, config: &str) {
    for rest in config.split("env = \"").skip(1) {
        let name = rest.split('"').next().unwrap();
        gateway.env(name, &format!("value-of-{name}"));
    }
}

#[tokio::test]
async fn every_example_config_is_valid_and_gets_no_warning() {
    let paths = Vec::from_iter(
        std::fs::read_dir(tools::project("examples/configs")).unwrap().map(|entry| entry.unwrap().path()),
    );
    assert!(paths.len() >= 3);
    for path in paths {
        let mut gateway = Gateway::stopped();
        provide_secrets(&mut gateway, &std::fs::read_to_string(&path).unwrap());
        gateway.env("HOPGATE_CONFIG", path.to_str().unwrap());
        let checked = gateway.cli(&["config", "check", "--json"]).await.json();
        assert_eq!(checked["warnings"], json!([]), "{path:?}");
        assert!(!gateway.data_dir().exists(), "checking made the data folder");
    }
}

#[tokio::test]
async fn a_config_works_as_people_write_it() {
    let mut gateway = Gateway::stopped();
    gateway.write("home/ci.token", "\u{feff}a-token-from-a-file\r\n");
    let config = "\u{feff}listen = \"localhost:0\"\ndefault_agent = \"PARROT\"\n\
        [limits]\nturn_timeout = \"1H 30M\"\nidle_timeout = 0\nrequest_size = \"2 mb\"\n\
        [agents.echo]\n[agents.Parrot]\nlauncher = \"Echo\"\n\
        [clients.CI]\ntoken = { file = \"~/ci.token\" }\nkind = \"Person\"\nagents = \"parrot\"\nscopes = [\"Agent:Execute\"]\n";
    let windows = config.replace('\n', "\r\n");

    for bytes in [windows.encode_utf16().flat_map(u16::to_le_bytes).collect(), windows.into_bytes()] {
        gateway.write("hopgate.toml", bytes);
        gateway.serve().await;
        assert_eq!(
            gateway.agent("pArrot").with_token("a-token-from-a-file").send("hello").await.answer(),
            "hello"
        );
        assert_eq!(
            super::get(format!("{}/.well-known/agent-card.json", gateway.url)).await.json["name"],
            "parrot"
        );
        gateway.stop().await;
    }
}

#[tokio::test]
async fn relative_paths_start_at_the_config_file() {
    let gateway = Gateway::stopped();
    gateway.write("etc/ci.token", "a-token-from-a-file");
    gateway.write(
        "etc/gateway.toml",
        format!("data_dir = \"state/\"\n{ECHO}[clients.ci]\ntoken = {{ file = \"ci.token\" }}"),
    );
    let mut send = tools::command(env!("CARGO_BIN_EXE_hopgate"));
    send.current_dir(&gateway.folder).args(["send", "echo", "hello", "--config", "etc/gateway.toml"]);

    assert_eq!(Output::of(&mut send, "").await.ok(), "hello\n");
    assert!(gateway.folder.join("etc/state/admin.token").exists());
}

#[tokio::test]
async fn a_config_in_the_current_folder_is_pointed_out_and_not_read() {
    let gateway = Gateway::stopped();
    gateway.write("hopgate.toml", "not a config");
    let mut check = tools::command(env!("CARGO_BIN_EXE_hopgate"));
    check.current_dir(&gateway.folder).env("HOME", gateway.folder.join("home")).args(["config", "check"]);

    let checked = Output::of(&mut check, "").await;
    assert!(checked.code == 0 && checked.stderr.contains("./hopgate.toml is not read"), "{checked:?}");
}

#[tokio::test]
async fn a_mistake_is_named_with_its_line_and_its_remedy() {
    let issuer = "[[issuers]]\nurl = \"https://login.example\"\naudience = \"a\"\n";
    let mut gateway = Gateway::stopped();
    for (config, line, cause) in [
        ("```toml", 1, "Markdown fence"),
        ("listen =\u{a0}\"8700\"", 1, "no-break space"),
        ("[limits]\nhop_cap = \"3\"", 2, "without quotes"),
        ("sandbox = false", 1, "`on`"),
        ("[agents.claude]\napi_key = \"$MY_KEY\"", 2, "{ env = 'NAME' }"),
        ("[agents.claude]\napi_key = \"half", 2, "no closing quote"),
        ("[agent.a]", 1, "did you mean `agents`?"),
        ("[agents.claude]\nModel = \"m\"", 2, "did you mean `model`?"),
        ("[agents.claude]\nread-paths = []", 2, "did you mean `read_paths`?"),
        ("[agents.claude]\napi_key = { evn = \"A\" }", 2, "`env`"),
        ("[agents.claude]\nurl = \"https://a.example\"", 1, "`url` does nothing"),
        ("[agents.claude]\nfallback = \"codex\"", 2, "unknown agent `codex`"),
        ("[agents.claude]\nbudget = { cost_usd = nan }", 2, "dollars"),
        ("[agents.echo]\n[agents.Echo]", 2, "twice"),
        ("[agents.\"a b\"]", 1, "cannot be a name"),
        ("[agents.a]\nlauncher = \"remote\"", 1, "`url`"),
        ("[limits]\nturn_timeout = 60", 2, "unit"),
        ("[limits]\nrequest_size = \"0\"", 2, "above zero"),
        ("public_url = \"agents.example.com\"", 1, "https://"),
        ("[clients.ci]\nkind = \"persn\"", 2, "did you mean `person`?"),
        ("[clients.ci]\nscopes = [\"agent:exec\"]", 2, "did you mean `agent:execute`?"),
        ("[clients.ci]\nkind = \"person\"", 1, "no way in"),
        ("[clients.ci]\nsubject = \"s\"", 1, "[[issuers]]"),
        (
            "[clients.a]\ntoken = \"the-same\"\n[clients.b]\ntoken = \"the-same\"",
            3,
            "same credentials as `a`",
        ),
        ("[clients.forge]\ntoken = \"a-token\"", 1, "takes no credentials"),
        (&issuer.replace("https", "http"), 2, "https"),
        (&format!("{issuer}algorithms = [\"HS256\"]"), 4, "RS256"),
    ] {
        gateway.write("hopgate.toml", config);
        let refused = gateway.cli(&["config", "check"]).await;
        let named = refused.stderr.contains(&format!("line {line}:")) && refused.stderr.contains(cause);
        assert!(refused.code == 2 && named, "{config}: {refused:?}");
    }
    assert_eq!(gateway.configure(ECHO).cli(&["config", "check"]).await.code, 0);
}

#[tokio::test]
async fn an_error_never_shows_a_secret() {
    let gateway = Gateway::stopped();
    for line in [
        "[clients.ci]\ntokn = \"hunter-two\"",
        "[clients.ci]\ntoken = \"hunter-two",
        "[clients.ci]\ntoken: \"hunter-two\"",
        "[clients.ci]\npass = \"hunter-two\"",
        "[clients.ci]\ntoken = { env = \"hunter-two\" }",
        "[agents.claude]\nANTHROPIC_API_KEY = \"hunter-two\"",
        "[agents.a]\noauth = \"hunter-two\"",
        "[agents.a]\nurl = \"https://me:hunter-two@a.example\"",
        "databse_url = \"postgres://me:hunter-two@db.example/a\"",
    ] {
        gateway.write("hopgate.toml", line);
        let refused = gateway.cli(&["config", "check"]).await;
        assert!(refused.code == 2 && !refused.stderr.contains("hunter"), "{line}: {refused:?}");
    }
}

#[tokio::test]
async fn the_published_schema_is_current_and_knows_every_key_of_the_examples() {
    let schema = Gateway::stopped().cli(&["config", "schema"]).await.json();
    let published = std::fs::read_to_string(tools::project("docs/config.schema.json")).unwrap();
    assert!(
        serde_json::from_str::<serde_json::Value>(&published).unwrap() == schema,
        "run `hopgate config schema >docs/config.schema.json`"
    );

    assert_eq!(schema["additionalProperties"], false);
    let team: toml::Table =
        std::fs::read_to_string(tools::project("examples/configs/team.toml")).unwrap().parse().unwrap();
    let definitions = &schema["definitions"];
    for (table, described) in [
        (&team, &schema),
        (team["agents"]["claude"].as_table().unwrap(), &definitions["AgentTable"]),
        (team["clients"]["ci"].as_table().unwrap(), &definitions["ClientTable"]),
        (team["forge"].as_table().unwrap(), &definitions["ForgeTable"]),
    ] {
        assert!(table.keys().all(|key| described["properties"].get(key).is_some()), "{table}");
    }
}
