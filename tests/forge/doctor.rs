//! What `hopgate doctor` finds on the forge.

use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, BufReader};

use super::*;

const ECHO: &str = "[agents.echo]\nlauncher = \"echo\"\n";

/// Runs the doctor, which must fail, and gives what it says.
async fn complaints(gateway: &Gateway) -> String {
    let output = gateway.cli(&["doctor"]).await;
    assert_eq!(output.code, 1, "{output:?}");
    output.stdout
}

#[tokio::test]
async fn a_sound_forge_passes_with_the_gateway_running_or_not() {
    let World { mut gateway, forge } = World::start(&parrots()).await;

    assert_eq!(gateway.cli(&["doctor"]).await.ok().matches("a delivery arrived").count(), 2);
    assert_eq!(gateway.agent("claude").tasks().await, []);
    gateway.stop().await;
    assert_eq!(gateway.cli(&["doctor"]).await.ok().matches("a delivery arrived").count(), 2);

    let issues = forge.get(&format!("/repos/{}/issues?state=all", forge.repo)).await;
    assert_eq!((issues.as_array().unwrap().len(), &issues[0]["state"]), (1, &json!("closed")));
}

#[tokio::test]
async fn each_wrong_token_right_and_secret_is_named_with_its_fix() {
    let forge = Forge::start().await;
    let mut gateway = Gateway::stopped();
    forge.connect(&gateway).await;
    forge.api("alice", "PATCH", &format!("/repos/{}", forge.audit_repo), json!({"private": false})).await;
    let config = parrots().replace(forge.token("codex"), "0123456789abcdef")
        + &forge
            .config()
            .replace(Forge::WEBHOOK_SECRET, "another-secret")
            .replace("repos = [", "repos = [\"acme/missing\", ")
            .replace("people = [", "people = [\"acme/maintainers\", \"alcie\", \"acme\", ");

    let said = complaints(gateway.configure(&config)).await;
    for part in [
        "Make it private",
        "acme/missing",
        "refused the token",
        "add gateway to the team",
        "wrong signature",
        "person alcie",
        "no such user",
        "as acme/TEAM",
    ] {
        assert!(said.contains(part), "no {part:?} in {said}");
    }
    let said =
        complaints(gateway.configure(&config.replace(forge.token("gateway"), forge.token("bob")))).await;
    assert!(said.contains("Give bob write access"), "{said}");
}

#[tokio::test]
async fn a_gitea_that_refuses_loopback_by_default_is_named_with_its_setting() {
    let without_the_setting = "import throwaway_gitea as gitea\n\
        gitea.SETTINGS = gitea.SETTINGS.replace('ALLOWED_HOST_LIST = loopback', '')\ngitea.main()";
    // Gitea ends when this pipe closes.
    let mut keeper = tokio::process::Command::new(tools::installed("bin/python3"))
        .args(["-Bc", without_the_setting, &free_port().to_string()])
        .current_dir(tools::project("scripts"))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(keeper.stdout.take().unwrap()).lines();
    let gitea: Value =
        serde_json::from_str(&in_time("Gitea", lines.next_line()).await.unwrap().unwrap()).unwrap();
    let (url, tokens) = (gitea["url"].as_str().unwrap(), &gitea["tokens"]);
    let mut gateway = Gateway::stopped();
    let hook = json!({"url": format!("{}/forge/webhook", gateway.url), "content_type": "json", "secret": "a-secret"});
    for (path, body) in [
        ("orgs/acme/repos", json!({"name": "audit", "private": true})),
        (
            "repos/acme/audit/hooks",
            json!({"type": "gitea", "active": true, "events": ["issues"], "config": hook}),
        ),
    ] {
        let request =
            http().post(format!("{url}/api/v1/{path}")).bearer_auth(tokens["alice"].as_str().unwrap());
        request.json(&body).send().await.unwrap().error_for_status().unwrap();
    }

    let token = &tokens["gateway"];
    let config = format!(
        "{ECHO}[forge]\nurl = {url:?}\ntoken = {token}\nwebhook_secret = \"a-secret\"\naudit_repo = \"acme/audit\"\n"
    );
    let said = complaints(gateway.configure(&config)).await;
    assert!(said.contains("no delivery arrived") && said.contains("ALLOWED_HOST_LIST"), "{said}");
    keeper.wait().await.unwrap();
}

#[tokio::test]
async fn no_people_and_a_wrong_address_are_named() {
    let (forge, mut gateway) = (Forge::start().await, Gateway::stopped());
    let config = (ECHO.to_owned() + &forge.config()).replace("webhook_secret =", "# webhook_secret =");
    for (from, to, cause) in [
        ("people = [\"alice\"]", String::new(), "List the users and teams"),
        (&forge.url, format!("{}/api/v1/", forge.url), "`forge.url` ends in /api/v1"),
        (&forge.url, format!("{}/{}", forge.url, forge.repo), "no Gitea answers there"),
    ] {
        let Output { code, stdout, stderr } =
            gateway.configure(&config.replace(from, &to)).cli(&["doctor"]).await;
        assert!(code != 0 && (stdout.clone() + &stderr).contains(cause), "no {cause:?} in {stdout}{stderr}");
    }
}
