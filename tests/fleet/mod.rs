//! Every CLI, the sandbox around it, and how its turns end.

mod checkout;
mod custom;
mod cut_starts;
mod doctor;
mod floods;
mod live;
mod log;
mod logins;
mod network;
mod notes;
mod outcomes;
mod pictures;
mod processes;
mod quota;
mod real_clis;
mod sandbox;
mod spares;
mod tools_and_policy;

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::*;

/// A real CLI on the stand-in. Gemini is given a model, or it asks the stand-in to choose one.
fn real(model: &Model, cli: &str) -> String {
    model.agent(cli) + if cli == "gemini" { "model = \"gemini-2.5-pro\"\n" } else { "" }
}

/// An agent whose `claude` is this script. Like the real one, it reads its whole input first.
fn fake_claude(name: &str, script: &str) -> String {
    let program = fake_cli("claude", &format!("prompt=$(cat)\n{script}"));
    format!(
        "\n[agents.{name}]\nlauncher = \"claude\"\nprogram = {program:?}\napi_key = \"unused-key\"\nbase_url = \"http://127.0.0.1:{}\"\n",
        free_port()
    )
}

/// The shell command that prints this event.
fn emit(event: Value) -> String {
    format!("printf '%s\\n' '{event}'\n")
}

fn says(text: &str) -> String {
    emit(json!({"type": "assistant", "message": {"content": [{"type": "text", "text": text}]}}))
}

fn succeeds(text: &str) -> String {
    emit(
        json!({"type": "result", "subtype": "success", "is_error": false, "result": text, "session_id": "s1"}),
    )
}

/// The task as it ended, and the progress that its stream showed.
async fn follow(agent: &Agent, message: impl Into<Message>) -> (Task, String) {
    let mut stream = agent.stream(message).await;
    let id = stream.task().await.id().to_owned();
    let progress = stream.finish().await.progress().join("\n");
    (agent.get(&id).await, progress)
}

#[track_caller]
fn assert_failed(task: &Task, outcome: &str, words: &str) {
    assert_eq!((task.state().as_str(), task.outcome()), ("failed", outcome), "{task:?}");
    assert!(task.status_text().contains(words), "no {words:?} in {task:?}");
}

/// The `home` or `workspace` folder of an agent in its only thread.
fn folder_of(gateway: &Gateway, agent: &str, name: &str) -> PathBuf {
    let threads = std::fs::read_dir(gateway.data_dir().join("threads")).unwrap();
    let mut found =
        threads.map(|thread| thread.unwrap().path().join(agent).join(name)).filter(|path| path.exists());
    let folder = found.next().expect("a thread that the agent has worked in");
    assert_eq!(found.next(), None, "the agent has worked in several threads");
    folder
}

/// A web server of the test's own, on loopback. Returns its `host:port`.
async fn web_server(routes: axum::Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    tokio::spawn(axum::serve(listener, routes).into_future());
    address
}

/// Makes a module of tests with one for each real CLI.
macro_rules! for_each_cli {
    ($check:ident) => {
        $crate::fleet::for_each_cli!($check: claude codex copilot gemini grok opencode qwen);
    };
    ($check:ident: $($cli:ident)*) => {
        mod $check {
            $(
                #[tokio::test]
                async fn $cli() {
                    super::$check(stringify!($cli)).await;
                }
            )*
        }
    };
}
use for_each_cli;
