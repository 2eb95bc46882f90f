//! Keeps a forge's webhooks, so that a test can read them or pass them on late.

use std::sync::{Arc, Mutex};

use axum::{Router, http::HeaderMap};

use super::{Gateway, eventually, http};

pub struct Webhooks {
    /// Where the forge should send them.
    pub url: String,
    received: Arc<Mutex<Vec<Webhook>>>,
}

#[derive(Clone)]
pub struct Webhook {
    pub headers: HeaderMap,
    pub body: String,
}

impl Webhooks {
    pub async fn listen() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let webhooks =
            Self { url: format!("http://{}/hook", listener.local_addr().unwrap()), received: Arc::default() };
        let received = Arc::clone(&webhooks.received);
        let keep = move |headers: HeaderMap, body: String| async move {
            received.lock().unwrap().push(Webhook { headers, body });
        };
        tokio::spawn(axum::serve(listener, Router::new().fallback(keep)).into_future());
        webhooks
    }

    /// Waits for the first webhook in which `find` finds something.
    pub async fn find<T>(&self, what: &str, find: impl Fn(&Webhook) -> Option<T>) -> T {
        eventually(what, async || self.received.lock().unwrap().iter().find_map(&find)).await
    }

    /// Waits for the first webhook that holds `text`, and sends it to the gateway.
    pub async fn pass_on(&self, text: &str, gateway: &Gateway) {
        let Webhook { mut headers, body } =
            self.find("the webhook", |webhook| webhook.body.contains(text).then(|| webhook.clone())).await;
        headers.remove("host");
        let request = http().post(format!("{}/forge/webhook", gateway.url)).headers(headers).body(body);
        request.send().await.unwrap().error_for_status().unwrap();
    }
}
