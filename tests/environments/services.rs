//! Real servers beside the agent.

use super::Project;
use crate::support::*;

async fn gateway() -> Gateway {
    let installs = ["postgres", "redis-server"].map(tools::installed);
    Gateway::start(&format!("{}[environments]\nread_paths = {installs:?}\n", shell("coder"))).await
}

#[tokio::test]
async fn postgresql_and_redis_run_with_the_turn_and_each_thread_has_its_own() {
    let marker = format!("cache-{}", unique());
    let project = Project::new(&format!(
        r#"
[environment]
setup = "initdb --auth=trust --no-sync --pgdata /env/db"
env = {{ PGHOST = "localhost", PGDATABASE = "postgres", DATA = "/env/db" }}

[environment.services.db]
command = "postgres -D $DATA -k /env/db"
port = 5432

[environment.services.cache]
command = "redis-server --port 6379 --save '' --set-proc-title no --dbfilename {marker}"
port = 6379
"#
    ))
    .await;
    let gateway = gateway().await;
    let coder = gateway.agent("coder");
    let count = "psql -qAtc 'set client_min_messages = error' -c 'create table if not exists t ()' \
                 -c 'insert into t default values' -c 'select count(*) from t'; redis-cli incr visits";
    let first = coder.send(project.ask(count)).await;
    assert_eq!(first.answer(), "1\n1");
    assert!(!tools::is_running(&marker));
    // Killed, it leaves locks that name a process of the next turn's sandbox.
    let crash = "kill -9 $(head -n 1 /env/db/postmaster.pid); \
                 sed -i 1s/.*/2/ /env/db/postmaster.pid /env/db/.s.*.lock";
    assert_eq!(coder.send(Message::new(&format!("{count}; {crash}")).after(&first)).await.answer(), "2\n1");
    assert_eq!(coder.send(Message::new(count).after(&first)).await.answer(), "3\n1");
    assert_eq!(coder.send(project.ask(count)).await.answer(), "1\n1");
    assert_eq!(project.pushed().await, "");
}

#[tokio::test]
async fn headless_chromium_takes_a_picture_of_a_service() {
    let definition =
        "[environment.services.site]\ncommand = \"/usr/bin/python3 -m http.server 8000\"\nport = 8000\n";
    let (project, gateway) = (Project::new(definition).await, gateway().await);
    project.commit("index.html", "<body><script>document.body.append(6 * 7, ' apples')</script>").await;
    let script = "chromium --headless --screenshot=/output/page.png --dump-dom http://localhost:8000/";
    let task = gateway.agent("coder").send(project.ask(script)).await;
    assert!(task.answer().contains("42 apples"), "{task:?}");
    let picture = &task.artifact("page.png").unwrap()["parts"][0];
    assert!(picture["raw"].as_str().unwrap().starts_with("iVBORw0KGgo"), "{picture:.200}");
}

#[tokio::test]
async fn a_service_that_fails_ends_the_task_with_its_last_words_and_a_slow_one_can_be_canceled() {
    let service = |command: &str| format!("[environment.services.db]\ncommand = {command:?}\nport = 5432\n");
    let (project, gateway) =
        (Project::new(&service("yes | head -n 99999; echo no data >&2; exit 4")).await, gateway().await);
    let coder = gateway.agent("coder");
    let failed = coder.send(project.ask("echo ran")).await;
    assert_eq!((failed.outcome(), failed.reply().as_str()), ("environment", ""));
    assert!(
        ["`db`", "port 5432", "no data"].iter().all(|word| failed.status_text().contains(word)),
        "{failed:?}"
    );

    let marker = format!("sleep 600.{}", unique());
    project.commit(".hopgate.toml", &service(&marker)).await;
    let waiting = coder.start(project.ask("echo ran")).await;
    until("the service", async || tools::is_running(&marker)).await;
    assert_eq!(coder.cancel(waiting.id()).await.unwrap().state(), "canceled");
    assert!(!tools::is_running(&marker));
}
