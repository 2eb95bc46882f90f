//! The real all-MiniLM-L6-v2, from a folder or from a stand-in for the hub.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
};

use axum::{Router, body::Body, extract::Path, routing::get};
use futures::StreamExt;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::{agents::call, *};

const NOTE: &str = "Production deployments happen every Tuesday morning.";
const PARAPHRASE: &str = "which weekday do we ship releases to live customers";

pub(super) fn from_folder() -> String {
    format!("\n[memory]\nmodel_dir = {:?}\n", tools::installed("all-MiniLM-L6-v2"))
}

/// Sends the first half of the weights, and the rest once `go_on` is cancelled.
#[derive(Default)]
struct Hub {
    requests: AtomicUsize,
    tampers: AtomicBool,
    go_on: CancellationToken,
}

impl Hub {
    async fn serve_to(gateway: &mut Gateway) -> Arc<Self> {
        let hub = Arc::<Self>::default();
        let shared = Arc::clone(&hub);
        let file = async move |Path(name): Path<String>| {
            shared.requests.fetch_add(1, SeqCst);
            let mut first = std::fs::read(tools::installed("all-MiniLM-L6-v2").join(&name)).unwrap();
            if name != "model.safetensors" {
                return Body::from(first);
            }
            let mut rest = first.split_off(first.len() / 2);
            rest[0] ^= u8::from(shared.tampers.load(SeqCst));
            let rest = futures::stream::once(async move {
                shared.go_on.cancelled().await;
                rest
            });
            Body::from_stream(futures::stream::iter([first]).chain(rest).map(Ok::<_, std::io::Error>))
        };
        let routes =
            Router::new().route("/sentence-transformers/all-MiniLM-L6-v2/resolve/main/{name}", get(file));
        gateway.env("HF_ENDPOINT", &serve(routes).await);
        hub
    }
}

async fn search(gateway: &Gateway, query: &str) -> Value {
    post(gateway, "search", json!({ "query": query })).await
}

#[tokio::test]
async fn what_claude_noted_codex_finds_after_a_restart_by_a_paraphrase_and_another_client_does_not() {
    let words = |text: &str| Vec::from_iter(text.to_lowercase().split([' ', '.']).map(str::to_owned));
    assert!(words(PARAPHRASE).iter().all(|word| !words(NOTE).contains(word)));
    let model = Model::start().await;
    let config = [model.agent("claude"), model.agent("codex"), client("ci"), client("other")].concat();
    let mut gateway = Gateway::start(&(config.clone() + &from_folder())).await;

    let claude = gateway.agent("claude").with_token(&token("ci"));
    let noted = claude.send(&*call("memory_add", json!({ "text": NOTE }))).await;
    assert!(noted.answer().contains("Stored as n1 in client:ci."), "{}", noted.answer());
    for text in ["Unit tests need a running Redis.", "The logo is dark blue.", "Indent with four spaces."] {
        memory_as(&gateway, "ci", &["add", text]).await.ok();
    }
    memory_as(&gateway, "other", &["add", "Invoices are kept for ten years."]).await.ok();
    gateway.restart().await;

    let ask = call("memory_search", json!({ "query": PARAPHRASE, "limit": 1 }));
    let found = gateway.agent("codex").with_token(&token("ci")).send(&*ask).await;
    assert_ne!(found.context(), noted.context());
    let source = format!("by claude in task {}", noted.id());
    assert!(found.answer().contains(NOTE) && found.answer().contains(&source), "{}", found.answer());

    let recalling = format!("{PARAPHRASE}? SAY recalled");
    gateway.agent("codex").with_token(&token("ci")).send(&*recalling).await.answer();
    assert!(model.last_request_with("SAY recalled").prompts().concat().contains(NOTE));

    let heard = model.requests().len();
    let stranger = gateway.agent("codex").with_token(&token("other")).send(&*ask).await;
    assert!(
        stranger.answer().contains("Invoices") && !stranger.answer().contains(NOTE),
        "{}",
        stranger.answer()
    );
    assert!(model.requests()[heard..].iter().all(|request| !request.body.to_string().contains("Tuesday")));

    gateway.configure(&(config + WORDS_ONLY)).restart().await;
    assert!(memory_as(&gateway, "ci", &["search", PARAPHRASE]).await.ok().starts_with("No note matches."));
}

#[tokio::test]
async fn the_model_is_fetched_once_at_first_use_and_words_work_meanwhile() {
    let mut gateway = Gateway::stopped();
    let hub = Hub::serve_to(&mut gateway).await;
    gateway.configure("[agents.echo]\nlauncher = \"echo\"").serve().await;
    gateway.agent("echo").send("hello").await.answer();
    assert_eq!(search(&gateway, PARAPHRASE).await["summary"], "No note matches.");
    assert!(hub.requests.load(SeqCst) == 0 && !gateway.data_dir().join("models").exists());

    assert_eq!(post(&gateway, "add", json!({ "text": NOTE })).await["fetching"], true);
    let halfway = "Search goes by words only: the sentence model is being fetched (45 of 92 MB).";
    until("half of the download", async || search(&gateway, "tuesday").await["notice"] == halfway).await;
    assert_eq!(each(&search(&gateway, "tuesday").await, "text"), [NOTE]);
    assert!(gateway.log().contains("fetching the sentence model: 40%"));

    hub.go_on.cancel();
    until("the model", async || gateway.log().contains("loaded the sentence model")).await;
    assert_eq!(each(&search(&gateway, PARAPHRASE).await, "text"), [NOTE]);
    gateway.restart().await;
    assert_eq!(gateway.log().matches("loaded the sentence model").count(), 1, "it was loaded before its use");
    assert_eq!(each(&search(&gateway, PARAPHRASE).await, "text"), [NOTE]);
    assert_eq!(hub.requests.load(SeqCst), 3);
}

#[tokio::test]
async fn altered_weights_are_never_loaded_and_index_tries_again() {
    let mut gateway = Gateway::stopped();
    let hub = Hub::serve_to(&mut gateway).await;
    hub.tampers.store(true, SeqCst);
    hub.go_on.cancel();
    gateway.configure("").serve().await;
    memory(&gateway, &["add", NOTE]).await.ok();
    assert_refused(
        memory(&gateway, &["index"]).await,
        1,
        "model.safetensors: it does not match its checksum",
    );
    let by_words = memory(&gateway, &["search", "tuesday"]).await.ok();
    assert!(
        by_words.contains(NOTE) && by_words.contains("words only: the sentence model could not be fetched")
    );

    hub.tampers.store(false, SeqCst);
    assert_eq!(memory(&gateway, &["index"]).await.ok(), "The model is ready. Notes with a vector: 1 of 1.\n");
}

#[tokio::test]
async fn with_no_gateway_running_the_first_note_fetches_the_model_behind_a_progress_bar() {
    let mut gateway = Gateway::stopped();
    let hub = Hub::serve_to(&mut gateway).await;
    gateway.env("TERM", "xterm").configure("");
    let add = gateway.command(&["memory", "add", NOTE]);
    let (add, screen) = (add.as_std(), gateway.write("screen", ""));
    let mut in_terminal = tools::command(tools::installed("bin/python3"));
    in_terminal
        .args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])"])
        .arg(add.get_program())
        .args(add.get_args());
    in_terminal.envs(add.get_envs().map(|(name, value)| (name, value.unwrap())));
    let mut terminal = in_terminal.stdout(std::fs::File::create(&screen).unwrap()).spawn().unwrap();

    let shown = || String::from_utf8_lossy(&std::fs::read(&screen).unwrap()).into_owned();
    until("the bar at half", async || shown().contains("45.90 MB/91.34 MB")).await;
    assert!(shown().starts_with("Stored as n1") && shown().contains('█'), "{}", shown());
    hub.go_on.cancel();
    in_time("the command to end", terminal.wait()).await.unwrap();
    assert_eq!(each(&memory(&gateway, &["search", PARAPHRASE, "--json"]).await.json(), "text"), [NOTE]);
}

#[tokio::test]
async fn the_end_of_a_long_note_counts() {
    let gateway = Gateway::start(&(from_folder() + "min_similarity = 0")).await;
    // This fills the model's window. Were the rest cut off, the two would tie and the newer would win.
    let start = "1, ".repeat(127);
    for ending in [format!("{NOTE} ").repeat(8), "The cat sleeps on a warm blanket. ".repeat(8)] {
        post(&gateway, "add", json!({ "text": format!("{start}{ending}") })).await;
    }
    assert_eq!(each(&search(&gateway, PARAPHRASE).await, "id").first(), Some(&"n1"));
}

#[tokio::test]
async fn a_folder_that_holds_no_model_leaves_word_search() {
    let mut gateway = Gateway::stopped();
    gateway.write("model/config.json", "{}");
    gateway.configure("[memory]\nmodel_dir = \"model\"").serve().await;
    memory(&gateway, &["add", NOTE]).await.ok();
    let found = memory(&gateway, &["search", "tuesday"]).await.ok();
    assert!(found.contains(NOTE) && found.contains("cannot be used: config.json: missing field"), "{found}");
}
