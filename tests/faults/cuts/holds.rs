//! Stops a task in the middle of a stage, from outside the gateway.
//!
//! | Stage | Is held by |
//! |---|---|
//! | set-up, turn | a request that its script makes |
//! | checkout, commit | a filter on one file, which a `git` on the gateway's PATH adds |
//! | push, pull request | a proxy before Gitea, before Gitea has the call or after |

use std::{fs, path::PathBuf};

use axum::{
    Router,
    extract::{Request, State},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use tokio::sync::watch;

use super::Stage;
use crate::support::*;

#[derive(Default)]
struct Traffic {
    armed: Option<Stage>,
    /// Whether Gitea gets a call that is held or frozen, so that only its answer is missing.
    is_late: bool,
    is_reached: bool,
    is_frozen: bool,
    frozen_calls: usize,
    /// Calls that Gitea is working on.
    passing: usize,
    turns: usize,
}

#[derive(Clone)]
pub(super) struct Holds {
    /// `127.0.0.1:PORT`, which stands for Gitea.
    pub(super) address: String,
    gitea: String,
    /// Has `git`. The sandbox shows all of a program's `node_modules`, and so the files that arm it.
    folder: PathBuf,
    traffic: watch::Sender<Traffic>,
}

impl Holds {
    /// A checkout can be held at the file `tracked`, and a commit at `one.txt`.
    pub(super) async fn start(forge: &Forge, gateway: &mut Gateway, tracked: &str) -> Self {
        let folder = tools::scratch("holds").join("node_modules");
        let (at, git) = (folder.display(), which::which("git").unwrap());
        fs::create_dir(&folder).unwrap();
        fs::write(folder.join("attributes"), format!("{tracked} filter=Checkout\none.txt filter=Commit\n"))
            .unwrap();
        let filter = format!(
            r#"[ ! -e {at}/$1 ] || sh -c 'while [ -e {at}/$1 ]; do sleep 0.05; done' {at}/held "$1"; exec cat"#
        );
        fs::write(folder.join("filter"), filter).unwrap();
        let wrapper = format!(
            "exec {} -c core.attributesFile={at}/attributes -c 'filter.Checkout.smudge=sh {at}/filter Checkout' \
             -c 'filter.Commit.clean=sh {at}/filter Commit' \"$@\"",
            git.display()
        );
        fs::rename(fake_cli("git", &wrapper), folder.join("git")).unwrap();
        gateway.put_on_path("git", &folder.join("git"));

        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let holds = Self { address, gitea: forge.url.clone(), folder, traffic: watch::Sender::default() };
        tokio::spawn(
            axum::serve(listener, Router::new().fallback(answer).with_state(holds.clone())).into_future(),
        );
        holds
    }

    /// What a script runs, so that it can be held there.
    pub(super) fn command(&self, stage: Stage) -> String {
        format!("curl -fsS http://{}/hold/{stage:?}", self.address)
    }

    pub(super) fn arm(&self, stage: Stage, is_late: bool) {
        fs::write(self.folder.join(format!("{stage:?}")), "").unwrap();
        self.traffic.send_modify(|traffic| (traffic.armed, traffic.is_late) = (Some(stage), is_late));
    }

    pub(super) async fn reached(&self, stage: Stage) {
        let filter = format!("{}/held {stage:?}", self.folder.display());
        until(&format!("the stage {stage:?}"), async || {
            self.traffic.borrow().is_reached || tools::is_running(&filter)
        })
        .await;
    }

    pub(super) fn release(&self) {
        let stage = self.traffic.borrow().armed.unwrap();
        fs::remove_file(self.folder.join(format!("{stage:?}"))).unwrap();
        self.traffic.send_modify(|traffic| traffic.armed = None);
    }

    /// Whether any git of the gateway's, or any script that can be held, is running.
    pub(super) fn has_children(&self) -> bool {
        tools::is_running(&self.folder.to_string_lossy()) || tools::is_running(&format!("{}/", self.address))
    }

    /// From now on no call to the forge is answered.
    pub(super) fn freeze(&self) {
        self.traffic.send_modify(|traffic| traffic.is_frozen = true);
    }

    /// Once calls are stuck and no more come, ends them as a timeout would.
    pub(super) async fn thaw(&self, is_late: bool) {
        let mut traffic = self.traffic.subscribe();
        in_time("a call to the frozen forge", traffic.wait_for(|traffic| traffic.frozen_calls > 0))
            .await
            .unwrap();
        while tokio::time::timeout(std::time::Duration::from_secs(2), traffic.changed()).await.is_ok() {}
        self.traffic.send_modify(|traffic| (traffic.is_frozen, traffic.is_late) = (false, is_late));
    }

    pub(super) fn is_idle(&self) -> bool {
        self.traffic.borrow().passing == 0
    }

    pub(super) fn turns(&self) -> usize {
        self.traffic.borrow().turns
    }

    async fn wait_if_armed(&self, stage: Option<Stage>) {
        if stage.is_some() && self.traffic.borrow().armed == stage {
            self.traffic.send_modify(|traffic| traffic.is_reached = true);
            self.traffic.subscribe().wait_for(|traffic| traffic.armed.is_none()).await.unwrap();
        }
    }

    /// Whether the forge was frozen.
    async fn wait_if_frozen(&self) -> bool {
        if !self.traffic.borrow().is_frozen {
            return false;
        }
        self.traffic.send_modify(|traffic| traffic.frozen_calls += 1);
        self.traffic.subscribe().wait_for(|traffic| !traffic.is_frozen).await.is_ok()
    }

    async fn forward(self, call: reqwest::RequestBuilder, stage: Option<Stage>) -> Response {
        let is_late = || self.traffic.borrow().is_late;
        if !is_late() {
            self.wait_if_armed(stage).await;
        }
        let was_frozen = self.wait_if_frozen().await;
        if was_frozen && !is_late() {
            return StatusCode::GATEWAY_TIMEOUT.into_response();
        }
        self.traffic.send_modify(|traffic| traffic.passing += 1);
        let answer = call.send().await.unwrap();
        let (status, mut headers) = (answer.status(), answer.headers().clone());
        let body = answer.bytes().await.unwrap();
        self.traffic.send_modify(|traffic| traffic.passing -= 1);
        self.wait_if_armed(stage).await;
        if was_frozen || self.wait_if_frozen().await {
            return StatusCode::GATEWAY_TIMEOUT.into_response();
        }
        headers.remove(header::TRANSFER_ENCODING);
        (status, headers, body).into_response()
    }
}

async fn answer(State(holds): State<Holds>, request: Request) -> Response {
    let (mut head, body) = request.into_parts();
    if let Some(name) = head.uri.path().strip_prefix("/hold/") {
        holds.traffic.send_modify(|traffic| traffic.turns += usize::from(name == "Turn"));
        holds.wait_if_armed(Some(if name == "Turn" { Stage::Turn } else { Stage::SetUp })).await;
        return StatusCode::OK.into_response();
    }
    let stage = match head.uri.path().rsplit('/').next().filter(|_| head.method == "POST") {
        Some("git-receive-pack") => Some(Stage::Push),
        Some("pulls") => Some(Stage::PullRequest),
        _ => None,
    };
    let body = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
    head.headers.remove(header::TRANSFER_ENCODING);
    let call =
        http().request(head.method, format!("{}{}", holds.gitea, head.uri)).headers(head.headers).body(body);
    // A call that is on its way arrives, also if its sender has gone.
    tokio::spawn(holds.forward(call, stage)).await.unwrap()
}
