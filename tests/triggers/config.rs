//! `[triggers.NAME]`, `[clients.triggers]`, and what `init` offers.

use std::fs;

use crate::support::Gateway;

const FORGE: &str = "[forge]\nurl = \"http://127.0.0.1:1\"\ntoken = \"a-forge-token\"\naudit_repo = \"acme/audit\"\n\
                     repos = [\"acme/*\"]\n";

#[tokio::test]
async fn a_wrong_trigger_is_refused_with_its_line_and_the_remedy() {
    let mut gateway = Gateway::stopped();
    let daily = "on = 'schedule'\nagent = 'echo'\nprompt = 'Go.'\n";
    for (table, expected) in [
        ("on = 'check_failed'".to_owned(), "`check-failed`"),
        ("on = 'label'\nagent = 'echo'".into(), "needs `label`"),
        ("on = 'pull-opened'".into(), "needs `agent`"),
        ("on = 'conflict'\nagent = 'ecko'".into(), "unknown agent `ecko`"),
        ("on = 'conflict'\nskill = 'mend'".into(), "unknown skill `mend`"),
        ("on = 'conflict'\ncron = '@daily'".into(), "is for `on = \"schedule\"`"),
        ("on = 'conflict'\nrepos = ['widgets']".into(), "write `owner/name`"),
        ("on = 'webhook'\nagent = 'echo'\nprompt = 'Go.'".into(), "needs `secret`"),
        ("on = 'webhook'\nagent = 'echo'\nsecret = 'a-long-secret'".into(), "needs `prompt`"),
        (daily.into(), "needs `cron`"),
        (format!("{daily}cron = '61 * * * *'"), "is not a schedule"),
        (format!("{daily}cron = '0 0 30 2 *'"), "no such day"),
        (format!("{daily}cron = '@daily'\ntimezone = 'Oslo'"), "is not a time zone"),
        (
            "on = 'conflict'\n[clients.triggers]\ntoken = 'a-long-token-0123456789'".into(),
            "takes no credentials",
        ),
    ] {
        let config = format!("[agents.echo]\n{FORGE}[triggers.one]\n{table}\n");
        gateway.configure(&config).cli(&["config", "check"]).await.ends(2, &[expected, "hopgate.toml"]);
    }
    let no_forge = "[agents.echo]\n[triggers.one]\non = 'conflict'\n";
    gateway.configure(no_forge).cli(&["config", "check"]).await.ends(2, &["needs a forge"]);
    let unwatched =
        format!("[agents.echo]\n{FORGE}[triggers.One]\non = 'Conflict'\nrepos = 'Other/Repo.git'\n");
    gateway.configure(&unwatched).cli(&["config", "check"]).await.ends(0, &["never fires for `other/repo`"]);
    let older = "[agents.echo]\n[clients.triggers]\ntoken = 'a-long-token-0123456789'\n";
    gateway.configure(older).cli(&["config", "check"]).await.ends(0, &["clients: triggers"]);
}

#[tokio::test]
async fn init_offers_the_usual_triggers_and_adds_them_once_when_asked() {
    let mut gateway = Gateway::stopped();
    gateway.configure("[agents.echo]\n").cli(&["init", "--triggers"]).await.ends(2, &["needs a forge"]);

    gateway.configure(&format!("[agents.echo]\n{FORGE}"));
    gateway.cli(&["init"]).await.ends(0, &["--triggers"]);
    let config = || fs::read_to_string(gateway.folder.join("hopgate.toml")).unwrap();
    assert!(!config().contains("[triggers"));

    gateway.cli(&["init", "--triggers"]).await.ends(0, &["add the trigger repair"]);
    let written = config();
    let triggers = &written.parse::<toml::Table>().unwrap()["triggers"];
    let kinds = ["repair", "feedback", "conflict"].map(|name| triggers[name]["on"].as_str().unwrap());
    assert_eq!(kinds, ["check-failed", "changes-requested", "conflict"]);
    gateway.cli(&["init", "--triggers"]).await.ok();
    assert_eq!(config(), written);
}
