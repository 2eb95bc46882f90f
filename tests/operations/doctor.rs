//! `hopgate doctor` on the config itself.

use crate::support::*;

#[tokio::test]
async fn doctor_names_its_config_and_each_command_that_is_missing() {
    let mut gateway = Gateway::stopped();
    gateway.write("plain.sh", "true");
    gateway.configure(
        r#"approval_notifier = ["no-such-notifier"]
           [agents.echo.mcp_servers]
           there = { command = ["cat"] }
           gone = { command = ["/nowhere/server"] }
           plain = { command = ["./plain.sh"] }
           joined = { command = "cat --key sesame" }
           astray = { command = ["cat"], env = { PATH = "/elsewhere" } }"#,
    );

    let report = gateway.cli(&["doctor"]).await;

    assert!(report.code == 1 && !report.stdout.contains("sesame"), "{report:?}");
    for part in [
        &format!("ok    config: read {}/hopgate.toml", gateway.folder.display()),
        "FAIL  approval_notifier: `no-such-notifier` is not on PATH",
        "ok    agents.echo.mcp_servers.there.command",
        "FAIL  agents.echo.mcp_servers.gone.command: `/nowhere/server` does not exist",
        "plain.sh` is not an executable file",
        "write it as a list",
        "FAIL  agents.echo.mcp_servers.astray.command",
    ] {
        assert!(report.stdout.contains(part), "no {part:?} in {}", report.stdout);
    }
}

#[tokio::test]
async fn doctor_fails_beside_a_config_that_it_does_not_read() {
    let gateway = Gateway::stopped();
    let mut doctor = gateway.command(&["doctor"]);
    gateway.write("hopgate.toml", "not a config");

    let report = Output::of(&mut doctor, "").await;

    assert!(
        report.code == 1 && report.stdout.contains("FAIL  config: ./hopgate.toml was not read"),
        "{report:?}"
    );
}
