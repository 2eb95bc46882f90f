//! Backups, the move to PostgreSQL, shutdown, clean-up, and how nodes share threads.

mod connections;
mod doctor;
mod formats;
mod ledger;
mod lifecycle;
mod nodes;
mod released;
mod storage;
mod unfinished_backup;
mod upgrade;
mod writers;

use crate::support::*;

/// A launcher whose session is a file in its home. It runs the request's last line as a shell command.
const KEEPER: &str = r#"
[launchers.keeper]
command = ["sh", "-c", '''
if test -e ~/session; then state=resumed; else state=cold; fi
touch ~/session
printf '{"session": "s", "text": "%s %s"}\n' "$state" "$(tail -n 1 | sh)"''']
prompt = "stdin"
output = "jsonl"
pointers = { text = "/text", session = "/session" }

[agents.keeper]
launcher = "keeper"
"#;

pub async fn on_database(database: &Postgres, config: &str) -> Gateway {
    let mut gateway = Gateway::stopped();
    gateway.database = Some(database.clone());
    gateway.configure(config).serve().await;
    gateway
}

pub async fn on_sqlite(config: &str) -> Gateway {
    let mut gateway = Gateway::stopped();
    gateway.database = None;
    gateway.configure(config).serve().await;
    gateway
}

async fn is_ready(gateway: &Gateway) -> bool {
    http().get(format!("{}/readyz", gateway.url)).send().await.unwrap().status().is_success()
}

/// What `/readyz` says.
async fn unreadiness(gateway: &Gateway) -> String {
    http().get(format!("{}/readyz", gateway.url)).send().await.unwrap().text().await.unwrap()
}
