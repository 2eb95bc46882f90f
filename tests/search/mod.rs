//! Search, through the command line and its route. Each behaviour is shown on both databases.

mod history;

use serde_json::Value;

use crate::support::*;

const ALICE: &str = "alice-token-0123456789";
const BOB: &str = "bob-token-0123456789";
const NONE: [&str; 0] = [];

fn config(bobs_scopes: &str) -> String {
    format!(
        "{}[agents.echo]\n[clients.alice]\ntoken = {ALICE:?}\n[clients.bob]\ntoken = {BOB:?}\nscopes = [{bobs_scopes}]\n",
        shell("sh")
    )
}

fn stopped(database: Option<Postgres>, config: &str) -> Gateway {
    let mut gateway = Gateway::stopped();
    gateway.database = database;
    gateway.configure(config);
    gateway
}

fn ids(page: &Value) -> Vec<String> {
    page["tasks"].as_array().unwrap().iter().map(|task| task["id"].as_str().unwrap().to_owned()).collect()
}

async fn list(gateway: &Gateway, flags: &[&str]) -> Vec<String> {
    ids(&gateway.cli(&[&["tasks", "list", "--json"], flags].concat()).await.json())
}

async fn get(gateway: &Gateway, token: &str, query: &[(&str, &str)]) -> (u16, Value) {
    let request = http().get(format!("{}/tasks:search", gateway.url)).bearer_auth(token).query(query);
    let response = request.send().await.unwrap();
    (response.status().as_u16(), response.json().await.unwrap())
}

async fn found(gateway: &Gateway, token: &str, query: &[(&str, &str)]) -> Vec<String> {
    let (status, page) = get(gateway, token, query).await;
    assert_eq!((status, &page["totalSize"]), (200, &ids(&page).len().into()), "{query:?}: {page}");
    ids(&page)
}

async fn words_are_found(database: Option<Postgres>) {
    let mut gateway = stopped(database, &config("'agent:read'"));
    gateway.serve().await;
    let (echo, admin) = (gateway.agent("echo"), gateway.admin_token());
    let latin = echo.send("Fix the LOGIN at the Café, or `src/auth_flow.rs` is not near done\r\n\0").await;
    let scripts = echo.send("Почини ЁЛКУ. أصلح الخَطَأ. 请修复登录页面。ログインを直して").await;
    let secret = echo.send(format!("the key is {BOB} here")).await;
    let filler = String::from_iter((0..15_000).map(|number| format!("w{number} ")));
    let long = echo.send(format!("opening {filler} middle {filler} {} closing", "x".repeat(5000))).await;
    // The answer's word is not in the request, and comes in two pieces.
    let gate = Gate::closed();
    let running = gateway.agent("sh").start(format!("printf 'begun zeb'; {}; echo ra", gate.wait())).await;
    let cases = [
        ("login cafe", vec![latin.id()]),
        ("auth_flow.rs", vec![latin.id()]),
        ("елку", vec![scripts.id()]),
        ("خطأ", vec![scripts.id()]),
        ("登录", vec![scripts.id()]),
        ("页", vec![scripts.id()]),
        ("ﾛｸﾞｲﾝ", vec![scripts.id()]),
        ("the", vec![secret.id(), latin.id()]),
        ("opening closing", vec![long.id()]),
        (&"x".repeat(900), vec![long.id()]),
        ("middle", vec![]),
        ("0123456789", vec![]),
        // What would be an operator is a word, or nothing.
        ("login OR 登录", vec![]),
        ("login NOT done", vec![latin.id()]),
        ("NEAR(login done)", vec![latin.id()]),
        ("-login & !\"cafe' \\ \0", vec![latin.id()]),
        ("log* log:*", vec![]),
        ("terms:login", vec![]),
        ("\"*%'", vec![]),
        ("begun", vec![running.id()]),
    ];
    for (text, expected) in cases {
        assert_eq!(found(&gateway, &admin, &[("search", text)]).await, expected, "{text}");
    }
    gate.open();
    gateway.agent("sh").settled(running.id()).await;
    assert_eq!(list(&gateway, &["--search", "--Zebra"]).await, [running.id()]);
}

#[tokio::test]
async fn words_of_any_script_are_found_and_none_is_an_operator_on_sqlite() {
    words_are_found(None).await;
}

#[tokio::test]
async fn words_of_any_script_are_found_and_none_is_an_operator_on_postgres() {
    words_are_found(Some(Postgres::start())).await;
}

async fn filters_and_rights_hold(database: Option<Postgres>) {
    let mut gateway = stopped(database, &config("'agent:read', 'agent:execute', 'agent:admin'"));
    gateway.serve().await;
    let (echo, sh, repo) = (gateway.agent("echo"), gateway.agent("sh"), tools::scratch("repository"));
    let mut git = tools::command("sh");
    git.args(["-ec", "git init -q; git -c user.name=a -c user.email=a commit --allow-empty -qm First"]);
    Output::of(git.current_dir(&repo), "").await.ok();
    let repo = repo.to_str().unwrap();

    let shared = echo.with_token(ALICE).send("deploy one").await;
    let failed = sh.with_token(ALICE).send("exit 3 # deploy").await;
    let in_repo = echo.send(Message::new("deploy two").meta("repo", repo)).await;
    let (shared_id, failed, in_repo_id) = (shared.id(), failed.id(), in_repo.id());
    let middle = in_repo.0["status"]["timestamp"].as_str().unwrap();
    for (flags, expected) in [
        (&["--search", "deploy"][..], vec![in_repo_id, failed, shared_id]),
        (&["--search", "deploy", "--limit", "1"], vec![in_repo_id]),
        (&["--repo", &format!("{repo}/")], vec![in_repo_id]),
        (&["--repo", "acme/other"], vec![]),
        (&["--client", "Alice", "--since", "1h"], vec![failed, shared_id]),
        (&["--client", "alice", "--agent", "echo"], vec![shared_id]),
        (&["--outcome", "ERROR"], vec![failed]),
        (&["--search", "deploy", "--state", "failed"], vec![failed]),
        (&["--search", "deploy", "--context", shared.context()], vec![shared_id]),
        (&["--since", middle], vec![in_repo_id]),
        (&["--until", middle], vec![failed, shared_id]),
    ] {
        assert_eq!(list(&gateway, flags).await, expected, "{flags:?}");
    }

    // Bob joins a thread that is in the index already, and then stops being an admin.
    let joined = echo.with_token(BOB).send(Message::new("me too").after(&shared)).await;
    gateway.reload(&config("'agent:read', 'agent:execute'")).await;
    let (gate, deploy) = (Gate::closed(), ("search", "deploy"));
    let open = sh.with_token(ALICE).start(format!("{} # deploy", gate.wait())).await;
    assert_eq!(found(&gateway, ALICE, &[deploy]).await, [open.id(), failed, shared_id]);
    assert_eq!(found(&gateway, BOB, &[deploy]).await, [shared_id]);
    assert_eq!(found(&gateway, BOB, &[("client", "alice")]).await, [shared_id]);
    assert_eq!(found(&gateway, BOB, &[]).await, [joined.id(), shared_id]);
    for query in
        [("repo", repo), ("agent", "sh"), ("context", open.context()), ("context", in_repo.context())]
    {
        assert_eq!(found(&gateway, BOB, &[query]).await, NONE, "{query:?}");
    }
    gate.open();
}

#[tokio::test]
async fn each_filter_narrows_and_no_client_finds_anothers_task_on_sqlite() {
    filters_and_rights_hold(None).await;
}

#[tokio::test]
async fn each_filter_narrows_and_no_client_finds_anothers_task_on_postgres() {
    filters_and_rights_hold(Some(Postgres::start())).await;
}

#[tokio::test]
async fn a_wrong_search_is_refused_with_its_remedy() {
    let gateway = Gateway::start(&config("'agent:execute'")).await;
    for (flag, value, remedy) in [
        ("--since", "lately", "such as 7d"),
        ("--outcome", "fine", "`quota`"),
        ("--repo", "app", "owner/name"),
        ("--search", &"word ".repeat(300), "1000 characters"),
    ] {
        let refused = gateway.cli(&["tasks", "list", flag, value]).await;
        assert!(refused.code == 2 && refused.stderr.contains(remedy), "{refused:?}");
    }
    assert_eq!(get(&gateway, ALICE, &[("since", "1d"), ("until", "2d")]).await.0, 400);
    for query in [("pageToken", "next"), ("pageSize", "0"), ("text", "misspelled")] {
        assert_eq!(get(&gateway, ALICE, &[query]).await.0, 400, "{query:?}");
    }
    assert_eq!([get(&gateway, BOB, &[]).await.0, get(&gateway, "unknown", &[]).await.0], [403, 401]);
}
