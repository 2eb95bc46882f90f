//! The systemd unit. No systemd runs it here: its checker reads it, and its command runs by hand.

use super::{bash, example};
use crate::support::*;

#[tokio::test]
async fn systemd_accepts_the_unit_and_its_command_serves() {
    let mut gateway = Gateway::stopped();
    gateway.configure("[agents.echo]\n");
    let unit = example("hopgate.service")
        .replace("/usr/local/bin/hopgate", env!("CARGO_BIN_EXE_hopgate"))
        .replace("/etc/hopgate", gateway.folder.to_str().unwrap())
        .replace("/var/lib/hopgate", gateway.data_dir().to_str().unwrap());

    // An unknown key or value is only a warning, so the silence counts too.
    let mut verify = bash(r#"systemd-analyze verify "$0""#);
    let verdict = Output::of(verify.arg(gateway.write("hopgate.service", &unit)), "").await;
    assert!(verdict.code == 0 && !verdict.stderr.contains("hopgate"), "{verdict:?}");

    let start = unit.lines().find_map(|line| line.strip_prefix("ExecStart=")).unwrap();
    let mut service = bash(&format!("exec {start} 2>/dev/null"));
    let _service = service.env("PATH", tools::path()).env("HOME", gateway.data_dir()).spawn().unwrap();
    until("the service", async || gateway.data_dir().join("gateway.url").exists()).await;
    assert_eq!(gateway.agent("echo").send("hello").await.answer(), "hello");
}
