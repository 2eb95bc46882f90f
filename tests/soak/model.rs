//! A chat endpoint that holds each turn until its round has come. That is what keeps the backlog.
//!
//! A request ends in `order:ROUND:BYTES`, and is answered with [`text`] of that size.

use std::{
    convert::Infallible,
    sync::{Arc, Mutex},
};

use axum::{
    Json, Router,
    body::Body,
    extract::{Path, State},
    http::header,
    response::{IntoResponse, Response},
    routing::post,
};
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::oneshot;

const SCRIPTS: &str = "日本語の文 Привет مرحبا नमस्ते 한국어 Ελληνικά שלום ไทย café 😀";

/// At least `bytes` of numbered lines, in characters of one to four bytes.
pub(super) fn text(round: usize, bytes: usize) -> String {
    let lines = (0..bytes.div_ceil(SCRIPTS.len())).map(|line| format!("{round}/{line} {SCRIPTS}"));
    lines.collect::<Vec<_>>().join("\n")
}

#[derive(Default)]
struct Turns {
    /// Rounds before this one go through.
    first_held: usize,
    held: Vec<(usize, oneshot::Sender<()>)>,
}

#[derive(Clone)]
pub(super) struct Endpoint {
    pub(super) url: String,
    turns: Arc<Mutex<Turns>>,
}

impl Endpoint {
    pub(super) async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let endpoint =
            Self { url: format!("http://{}", listener.local_addr().unwrap()), turns: Arc::default() };
        let routes = Router::new().route("/{agent}/{*rest}", post(answer)).with_state(endpoint.clone());
        tokio::spawn(axum::serve(listener, routes).into_future());
        endpoint
    }

    pub(super) fn let_through(&self, round: usize) {
        let mut turns = self.turns.lock().unwrap();
        turns.first_held = round + 1;
        turns.held.retain(|(due, _)| *due > round);
    }

    pub(super) fn let_one_through(&self) {
        let mut turns = self.turns.lock().unwrap();
        turns.held.sort_by_key(|(due, _)| std::cmp::Reverse(*due));
        turns.held.pop();
    }

    /// How many turns wait here.
    pub(super) fn held(&self) -> usize {
        let mut turns = self.turns.lock().unwrap();
        turns.held.retain(|(_, release)| !release.is_closed());
        turns.held.len()
    }

    /// Ends when the sender is dropped.
    fn hold(&self, round: usize) -> oneshot::Receiver<()> {
        let (mut turns, (release, released)) = (self.turns.lock().unwrap(), oneshot::channel());
        if round >= turns.first_held {
            turns.held.push((round, release));
        }
        released
    }
}

async fn answer(
    State(endpoint): State<Endpoint>,
    Path((agent, _)): Path<(String, String)>,
    Json(request): Json<Value>,
) -> Response {
    let said = request["messages"].as_array().unwrap().last().unwrap()["content"].as_str().unwrap();
    let (round, bytes) = said.rsplit_once("order:").unwrap().1.trim().split_once(':').unwrap();
    let (round, bytes) = (round.parse().unwrap(), bytes.parse().unwrap());
    let letters: Vec<_> = text(round, bytes).chars().collect();
    let event = |data: Value| format!("data: {data}\n\n");
    let delta =
        |piece: &[char]| event(json!({"choices": [{"delta": {"content": String::from_iter(piece)}}]}));
    let mut later: Vec<_> = letters.chunks(1000).map(delta).collect();
    later.push(match &*agent {
        "broken" => event(json!({"error": "It broke."})),
        _ => "data: [DONE]\n\n".into(),
    });
    // A turn that is to be canceled has said something by then, and no round lets it go on.
    let (first, due) = match &*agent {
        "cut" => (later.remove(0), usize::MAX),
        _ => (": wait\n\n".into(), round),
    };
    let later =
        stream::once(endpoint.hold(due)).map(move |_| stream::iter(std::mem::take(&mut later))).flatten();
    let body = Body::from_stream(stream::iter([first]).chain(later).map(Ok::<_, Infallible>));
    ([(header::CONTENT_TYPE, "text/event-stream"), (header::CONNECTION, "close")], body).into_response()
}
