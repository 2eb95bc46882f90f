//! A proxy before Gitea that can stop answering, as a frozen Gitea does. Other tests share the real one.

use axum::{
    Router,
    extract::{Request, State},
    http::{HeaderValue, header},
    response::{IntoResponse, Response},
};
use tokio::sync::watch;

use crate::support::*;

#[derive(Clone)]
pub(super) struct Freezer {
    pub(super) url: String,
    gitea: String,
    /// Each call that waits holds a receiver.
    is_frozen: watch::Sender<bool>,
}

impl Freezer {
    pub(super) async fn before(forge: &Forge) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let freezer = Self { url, gitea: forge.url.clone(), is_frozen: watch::Sender::new(false) };
        let routes = Router::new().fallback(pass_on).with_state(freezer.clone());
        tokio::spawn(axum::serve(listener, routes).into_future());
        freezer
    }

    pub(super) fn set_frozen(&self, is_frozen: bool) {
        self.is_frozen.send_replace(is_frozen);
    }

    pub(super) async fn holds_a_call(&self) {
        until("a call to the frozen forge", async || self.is_frozen.receiver_count() > 0).await;
    }
}

async fn pass_on(State(freezer): State<Freezer>, request: Request) -> Response {
    freezer.is_frozen.subscribe().wait_for(|is_frozen| !is_frozen).await.unwrap();
    let (parts, body) = request.into_parts();
    let call = http().request(parts.method, format!("{}{}", freezer.gitea, parts.uri)).headers(parts.headers);
    let answer = call.body(axum::body::to_bytes(body, usize::MAX).await.unwrap()).send().await.unwrap();
    let (status, mut headers) = (answer.status(), answer.headers().clone());
    headers.remove(header::TRANSFER_ENCODING);
    // How many connections a pool keeps is chance, which would blur the count of open files.
    headers.insert(header::CONNECTION, HeaderValue::from_static("close"));
    (status, headers, answer.bytes().await.unwrap()).into_response()
}
