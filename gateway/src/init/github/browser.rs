//! The person's part of the manifest flow: a page on loopback that posts the manifest, and the code that comes back.
//!
//! Invariant: the page is shown, and a code is taken from a request, only with the `state` that the terminal printed.

use std::{collections::HashMap, time::Duration};

use anyhow::Context;
use axum::{
    Router,
    extract::Query,
    http::StatusCode,
    response::{Html, IntoResponse, Redirect},
    routing::get,
};
use base64::{Engine, prelude::BASE64_STANDARD};
use secrecy::ExposeSecret;
use serde_json::{Map, Value};
use subtle::ConstantTimeEq;
use tokio::{
    sync::{mpsc, watch},
    time::{Instant, timeout, timeout_at},
};
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use crate::init::secret;

/// How long a person may take. GitHub's code lasts as long.
pub(super) const PATIENCE: Duration = Duration::from_hours(1);
const CONVERSION_TIMEOUT: Duration = Duration::from_secs(90);

type Parameters = HashMap<String, String>;

pub(super) struct Browser {
    codes: mpsc::UnboundedReceiver<String>,
    next_page: watch::Sender<Option<String>>,
    deadline: Instant,
    _server: AbortOnDropHandle<()>,
}

impl Browser {
    /// Serves the page, and tells the person how to reach it. `buttons` are labels and GitHub's pages.
    pub(super) async fn open(
        mut manifest: Map<String, Value>,
        buttons: &[(String, String)],
        is_elsewhere: bool,
    ) -> anyhow::Result<Self> {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let (address, state) = (listener.local_addr()?, secret::random().expose_secret().to_owned());
        manifest.insert("redirect_url".into(), format!("http://{address}/created").into());
        let page = page(&Value::Object(manifest), buttons, &state);
        if is_elsewhere {
            eprintln!(
                "\nPaste this line into the address bar of any browser, and press the button:\n\n\
                 data:text/html;base64,{}\n\n\
                 GitHub then sends that browser to {address}, which does not load. Paste the whole address here.",
                BASE64_STANDARD.encode(&page)
            );
        } else {
            eprintln!(
                "\nOpen this page, and press the button:\n  http://{address}/?state={state}\n\
                 If this machine has no browser, run this again with --no-browser."
            );
        }
        let ((found, codes), (next_page, next)) = (mpsc::unbounded_channel(), watch::channel(None));
        listen_to_terminal(found.clone(), state.clone());
        let routes = routes(page, state, found, next);
        let server = tokio::spawn(async { drop(axum::serve(listener, routes).await) });
        Ok(Self {
            codes,
            next_page,
            deadline: Instant::now() + PATIENCE,
            _server: AbortOnDropHandle::new(server),
        })
    }

    /// The next code, from the browser or the terminal.
    pub(super) async fn code(&mut self) -> anyhow::Result<String> {
        timeout_at(self.deadline, self.codes.recv())
            .await
            .ok()
            .flatten()
            .context("no App was made in an hour")
    }

    /// Answers the browser that brought the code.
    pub(super) fn send_on(&self, url: String) {
        self.next_page.send_replace(Some(url));
    }
}

fn page(manifest: &Value, buttons: &[(String, String)], state: &str) -> String {
    let escaped = |text: &str| text.replace('&', "&amp;").replace('\'', "&#39;").replace('<', "&lt;");
    let mut page = format!(
        "<!doctype html><meta charset=utf-8><title>hopgate</title><form method=post>\
         <input type=hidden name=manifest value='{}'>",
        escaped(&manifest.to_string())
    );
    for (label, action) in buttons {
        page +=
            &format!("<p><button formaction='{}?state={state}'>{}</button>", escaped(action), escaped(label));
    }
    page + "</form>"
}

fn has_state(parameters: &Parameters, state: &str) -> bool {
    parameters.get("state").is_some_and(|given| given.as_bytes().ct_eq(state.as_bytes()).into())
}

fn is_code(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
}

fn code_in(parameters: &Parameters, state: &str) -> Option<String> {
    parameters.get("code").filter(|code| is_code(code) && has_state(parameters, state)).cloned()
}

fn routes(
    page: String,
    state: String,
    found: mpsc::UnboundedSender<String>,
    mut next: watch::Receiver<Option<String>>,
) -> Router {
    const FOREIGN: (StatusCode, &str) =
        (StatusCode::FORBIDDEN, "This address is not from this run of hopgate init.");
    let expected = state.clone();
    let show = move |Query(parameters): Query<Parameters>| async move {
        if has_state(&parameters, &expected) { Html(page).into_response() } else { FOREIGN.into_response() }
    };
    let created = move |Query(parameters): Query<Parameters>| async move {
        let Some(code) = code_in(&parameters, &state) else { return FOREIGN.into_response() };
        drop(found.send(code));
        let known = timeout(CONVERSION_TIMEOUT, next.wait_for(Option::is_some)).await;
        match known.ok().and_then(Result::ok).and_then(|url| (*url).clone()) {
            Some(url) => Redirect::to(&url).into_response(),
            None => "Go back to the terminal.".into_response(),
        }
    };
    Router::new().route("/", get(show)).route("/created", get(created))
}

/// A thread of its own, as a read of standard input cannot be cancelled and must not hold up the exit.
fn listen_to_terminal(found: mpsc::UnboundedSender<String>, state: String) {
    std::thread::spawn(move || {
        for line in std::io::stdin().lines().map_while(Result::ok).filter(|line| !line.trim().is_empty()) {
            let line = line.trim();
            // Some address bars leave the scheme out.
            let url = Url::parse(line).or_else(|_| Url::parse(&format!("http://{line}")));
            let pasted = url.ok().and_then(|url| code_in(&url.query_pairs().into_owned().collect(), &state));
            match pasted.or_else(|| is_code(line).then(|| line.to_owned())) {
                Some(code) => drop(found.send(code)),
                None => eprintln!(
                    "That address is not from this run. For an earlier run's App, paste only its `code`."
                ),
            }
        }
    });
}
