//! Embeddings from an OpenAI-compatible endpoint, here a stand-in that knows a few synonyms.

use std::sync::{Arc, Mutex};

use axum::{
    Json, Router,
    http::{HeaderMap, StatusCode},
};
use serde_json::json;

use super::*;

const KEY: &str = "embeddings-key-5c1d9e";
const SYNONYMS: [[&str; 2]; 3] = [["car", "automobile"], ["dog", "hound"], ["sofa", "couch"]];

#[derive(Default)]
struct Behaviour {
    down: bool,
    /// Zeros at the end of each vector.
    padding: usize,
    heard: Vec<String>,
}

pub(super) struct Endpoint(String, Arc<Mutex<Behaviour>>);

impl Endpoint {
    pub(super) async fn start() -> Self {
        let behaviour = Arc::<Mutex<Behaviour>>::default();
        let shared = Arc::clone(&behaviour);
        let answer = async move |headers: HeaderMap, Json(request): Json<Value>| {
            let mut behaviour = shared.lock().unwrap();
            let texts: Vec<String> = serde_json::from_value(request["input"].clone()).unwrap();
            behaviour.heard.extend(texts.clone());
            if behaviour.down || headers["authorization"] != format!("Bearer {KEY}") {
                return Err((StatusCode::SERVICE_UNAVAILABLE, format!("no service for {KEY}")));
            }
            if texts.iter().any(|text| text.contains("indigestible")) {
                return Err((StatusCode::BAD_REQUEST, "too many tokens".into()));
            }
            let data = texts.iter().enumerate().rev().map(|(index, text)| {
                let mut vector =
                    Vec::from(SYNONYMS.map(|pair| u8::from(pair.iter().any(|word| text.contains(word)))));
                // Another model means other things by the same dimensions.
                vector.rotate_left(usize::from(request["model"] == "second"));
                vector.extend(vec![0; behaviour.padding]);
                json!({ "object": "embedding", "index": index, "embedding": vector })
            });
            Ok(Json(json!({ "object": "list", "data": Value::from_iter(data) })))
        };
        Self(serve(Router::new().route("/v1/embeddings", axum::routing::post(answer))).await, behaviour)
    }

    pub(super) fn config(&self, model: &str) -> String {
        format!(
            "\n[agents.echo]\nlauncher = \"echo\"\n[memory]\nbase_url = \"{}/v1/\"\nmodel = {model:?}\napi_key = {KEY:?}\n",
            self.0
        )
    }

    fn behaviour(&self) -> std::sync::MutexGuard<'_, Behaviour> {
        self.1.lock().unwrap()
    }
}

pub(super) async fn search(gateway: &Gateway, query: &str) -> Value {
    post(gateway, "search", json!({ "query": query, "limit": 50 })).await
}

#[tokio::test]
async fn a_change_of_model_embeds_every_note_again_and_loses_none() {
    let endpoint = Endpoint::start().await;
    let mut gateway = Gateway::start(&endpoint.config("first")).await;
    assert_eq!(search(&gateway, "automobile").await["summary"], "No note matches.");
    assert_eq!(endpoint.behaviour().heard, [""; 0], "an empty memory needs no model");
    for number in 0..40 {
        post(&gateway, "add", json!({ "text": format!("dog {number}") })).await;
    }
    post(&gateway, "add", json!({ "text": "The car is red." })).await;
    assert_eq!(each(&search(&gateway, "automobile").await, "text"), ["The car is red."]);
    let before = memory(&gateway, &["export"]).await.ok();

    endpoint.behaviour().heard.clear();
    gateway.restart().await;
    assert_eq!(each(&search(&gateway, "hound").await, "id").len(), 40);
    assert_eq!(endpoint.behaviour().heard, ["hound"], "a restart embeds nothing again");

    gateway.configure(&endpoint.config("second")).restart().await;
    for padding in [0, 5] {
        endpoint.behaviour().padding = padding;
        let first = search(&gateway, "automobile").await;
        assert!(each(&first, "text").iter().all(|text| text.contains("car")), "{first}");
        until("every note to have a vector", async || search(&gateway, "hound").await["notice"].is_null())
            .await;
        assert_eq!(each(&search(&gateway, "automobile").await, "text"), ["The car is red."]);
        assert_eq!(each(&search(&gateway, "hound").await, "id").len(), 40);
    }
    assert_eq!(memory(&gateway, &["export"]).await.ok(), before);
}

#[tokio::test]
async fn while_the_endpoint_is_down_notes_are_kept_and_found_by_words() {
    let endpoint = Endpoint::start().await;
    let gateway = Gateway::start(&endpoint.config("first")).await;
    endpoint.behaviour().down = true;
    for text in ["The sofa is green.", "An indigestible sofa.", &format!("The dog ate {KEY}.")] {
        let stored = memory(&gateway, &["add", text]).await.ok();
        assert!(
            stored.starts_with("Stored")
                && stored.contains("words only: the embeddings endpoint answered HTTP 503")
        );
    }
    let by_words = search(&gateway, &format!("green {KEY}x")).await;
    assert!(each(&by_words, "id").contains(&"n1") && !by_words.to_string().contains(KEY), "{by_words}");
    assert_refused(memory(&gateway, &["index"]).await, 1, "HTTP 503");

    endpoint.behaviour().down = false;
    let by_meaning = search(&gateway, "couch").await;
    assert_eq!(each(&by_meaning, "id"), ["n1"]);
    assert_eq!(by_meaning["notice"], "Notes with no vector yet, searched by words only: 1.");
    assert_eq!(memory(&gateway, &["index"]).await.ok(), "The model is ready. Notes with a vector: 2 of 3.\n");
    assert!(!endpoint.behaviour().heard.concat().contains(KEY));

    memory(&gateway, &["forget", "n1"]).await.ok();
    assert_eq!(each(&search(&gateway, "couch").await, "id"), [""; 0]);
}

#[tokio::test]
async fn a_reload_moves_memory_to_another_endpoint() {
    let (old, new) = (Endpoint::start().await, Endpoint::start().await);
    let mut gateway = Gateway::start(&old.config("first")).await;
    post(&gateway, "add", json!({ "text": "The car is red." })).await;
    assert_eq!(each(&search(&gateway, "automobile").await, "text"), ["The car is red."]);

    gateway.reload(&new.config("second")).await;
    post(&gateway, "add", json!({ "text": "The dog is brown." })).await;

    until("every note to have a vector", async || search(&gateway, "hound").await["notice"].is_null()).await;
    assert_eq!(each(&search(&gateway, "automobile").await, "text"), ["The car is red."]);
    assert_eq!(each(&search(&gateway, "hound").await, "text"), ["The dog is brown."]);
    assert!(!old.behaviour().heard.concat().contains("dog"));
}
