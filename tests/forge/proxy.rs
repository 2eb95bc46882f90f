//! A reverse proxy before a forge that sees what the gateway sends, and fails on request.

use std::sync::{Arc, Mutex};

use axum::{
    Router,
    extract::{Request, State},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};

use crate::support::*;

/// What the proxy does with one call.
#[derive(Clone, Copy)]
pub enum Fate {
    Pass,
    /// The forge never sees it.
    Refuse(u16),
    /// The forge does it, and the gateway hears 504.
    LoseAnswer,
    /// The gateway hears 504, and the forge gets it only at [`Proxy::let_late_calls_land`].
    LandLate,
    /// The gateway gets an empty list, as it would have a moment earlier.
    ListNothing,
    /// Nothing happens, as on a frozen server, until the rule says something else.
    Hang,
}

/// Gets `METHOD /path` and the body.
type Rule = Box<dyn FnMut(&str, &str) -> Fate + Send>;

#[derive(Clone)]
pub struct Proxy {
    pub url: String,
    forge: String,
    rule: Arc<Mutex<Rule>>,
    calls: Arc<Mutex<Vec<String>>>,
    late: Arc<Mutex<Vec<reqwest::RequestBuilder>>>,
}

impl Proxy {
    pub async fn before(forge: &str) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let proxy = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            forge: forge.into(),
            rule: Arc::new(Mutex::new(Box::new(|_, _| Fate::Pass))),
            calls: Arc::default(),
            late: Arc::default(),
        };
        tokio::spawn(
            axum::serve(listener, Router::new().fallback(forward).with_state(proxy.clone())).into_future(),
        );
        proxy
    }

    /// A world whose gateway reaches Gitea through a proxy. Webhooks come directly.
    pub async fn world(config: &str, forge_keys: &str) -> (World, Self) {
        let forge = Forge::start().await;
        let proxy = Self::before(&forge.url).await;
        let forge_table = forge.config().replace(&forge.url, &proxy.url) + forge_keys;
        let gateway = Gateway::start(&(config.replace("{repo}", &forge.repo) + &forge_table)).await;
        forge.connect(&gateway).await;
        (World { gateway, forge }, proxy)
    }

    pub fn decide(&self, rule: impl FnMut(&str, &str) -> Fate + Send + 'static) {
        *self.rule.lock().unwrap() = Box::new(rule);
    }

    /// Makes the calls that `is_held` picks hang. The future ends once one does.
    pub fn hold(&self, is_held: fn(&str, &str) -> bool) -> impl Future<Output = ()> + use<> {
        let (holding, is_holding) = tokio::sync::watch::channel(false);
        self.decide(move |call, body| {
            if !is_held(call, body) {
                return Fate::Pass;
            }
            holding.send_replace(true);
            Fate::Hang
        });
        async move { until("a call to be held", async || *is_holding.borrow()).await }
    }

    pub fn heal(&self) {
        self.decide(|_, _| Fate::Pass);
    }

    /// Gives how many there were.
    pub async fn let_late_calls_land(&self) -> usize {
        let late = std::mem::take(&mut *self.late.lock().unwrap());
        let count = late.len();
        for call in late {
            call.send().await.unwrap().error_for_status().unwrap();
        }
        count
    }

    /// Every `METHOD /path` so far that starts with `start`.
    pub fn calls(&self, start: &str) -> Vec<String> {
        self.calls.lock().unwrap().iter().filter(|call| call.starts_with(start)).cloned().collect()
    }

    /// How many calls so far would change something through the API.
    pub fn writes(&self) -> usize {
        ["POST", "PATCH", "PUT", "DELETE"]
            .iter()
            .map(|method| self.calls(&format!("{method} /api")).len())
            .sum()
    }
}

async fn forward(State(proxy): State<Proxy>, request: Request) -> Response {
    let (mut head, body) = request.into_parts();
    let body = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
    let call = format!("{} {}", head.method, head.uri.path());
    let decide = || proxy.rule.lock().unwrap()(&call, &String::from_utf8_lossy(&body));
    let mut fate = decide();
    proxy.calls.lock().unwrap().push(call.clone());
    while let Fate::Hang = fate {
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        fate = decide();
    }
    if let Fate::Refuse(status) = fate {
        return (StatusCode::from_u16(status).unwrap(), [(header::RETRY_AFTER, "1")]).into_response();
    }
    if let Fate::ListNothing = fate {
        return "[]".into_response();
    }
    head.headers.remove(header::TRANSFER_ENCODING);
    let onward = http().request(head.method, format!("{}{}", proxy.forge, head.uri)).headers(head.headers);
    if let Fate::LandLate = fate {
        proxy.late.lock().unwrap().push(onward.body(body));
        return StatusCode::GATEWAY_TIMEOUT.into_response();
    }
    let answer = onward.body(body).send().await.unwrap();
    if let Fate::LoseAnswer = fate {
        return StatusCode::GATEWAY_TIMEOUT.into_response();
    }
    let (status, mut headers) = (answer.status(), answer.headers().clone());
    headers.remove(header::TRANSFER_ENCODING);
    (status, headers, answer.bytes().await.unwrap()).into_response()
}
