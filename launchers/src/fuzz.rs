//! Entry points for the targets in `fuzz/`. They exist only for `cargo fuzz` and the tests, and reach no network.
#![allow(clippy::unwrap_used, reason = "a panic is how a target reports")]

use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    runtime::{Builder, Runtime},
    sync::Semaphore,
};
use tokio_util::sync::CancellationToken;

use crate::{
    Action, AgentSpec, Event, Host, Launcher, Tool, Verdict,
    address::HostList,
    endpoint::Endpoint,
    proxy::{Asker, Egress, Proxy, Tools, Vendor},
    readers::{Decoder, Report, for_row},
    table::Kind,
    trouble::Trouble,
};

/// No reader panics, and what it reads does not depend on where the writes end.
pub fn cli_events(bytes: &[u8]) {
    for name in Launcher::built_in_names() {
        let Some(Kind::Cli(row)) = Launcher::built_in(name).map(|launcher| launcher.kind) else { continue };
        let read = |piece: usize| {
            let (report, mut events) = Report::new(None);
            let mut decoder = Decoder::new(for_row(&row), 4096);
            bytes.chunks(piece).for_each(|piece| decoder.feed(piece, &report));
            decoder.finish(true, &Value::Null, &report);
            std::iter::from_fn(|| events.try_recv().ok()).collect::<Vec<Event>>()
        };
        assert_eq!(read(usize::MAX), read(61));
    }
    Trouble::from_words(&String::from_utf8_lossy(bytes));
}

/// The proxy does not panic, asks the gateway about no unlisted host, and sends the key nowhere but below its base.
pub fn proxy_requests(bytes: &[u8]) {
    static RUNTIME: LazyLock<Runtime> =
        LazyLock::new(|| Builder::new_current_thread().enable_time().build().unwrap());
    RUNTIME.block_on(send_to_proxy(bytes));

    let text = String::from_utf8_lossy(bytes);
    let mut agent = AgentSpec::new("a", Launcher::built_in("codex").unwrap());
    agent.base_url = "https://model.test/team/v1".parse().ok();
    if let Some(url) = Endpoint::of(&agent).unwrap().url(&text, None) {
        assert!(format!("{url}/").starts_with("https://model.test/team/v1/"), "{url}");
    }
    let _ = HostList::parse([text]);
}

struct NoEgress;

#[async_trait]
impl Host for NoEgress {
    async fn decide(&self, action: Action) -> Verdict {
        assert!(matches!(action, Action::Command { .. }), "{action:?}");
        Verdict::Deny("no".into())
    }
}

async fn send_to_proxy(bytes: &[u8]) {
    let asker = Asker { host: Arc::new(NoEgress), report: Report::new(None).0, loan: None };
    let stop = CancellationToken::new();
    let _stops = stop.clone().drop_guard();
    let ping = Tool::new("ping".into(), String::new(), Default::default());
    let proxy = Arc::new(Proxy {
        address: ([127, 0, 0, 1], 1).into(),
        prefix: String::new(),
        egress: Some(Egress::new(HostList::default(), Vendor::Closed)),
        registries: None,
        model: None,
        tools: Some(Tools::new(vec![ping], asker.clone(), &stop)),
        asker,
        stop,
    });
    let (mut agent, gateway) = tokio::io::duplex(1 << 20);
    let slot = Arc::new(Semaphore::new(1)).try_acquire_owned().unwrap();
    proxy.serve_connection(TokioIo::new(gateway), Arc::new(slot), false);

    let _ = agent.write_all(bytes).await;
    // A server drops a request whose sender has hung up, so it gets time to answer first.
    for _ in 0..16 {
        tokio::task::yield_now().await;
    }
    let _ = agent.shutdown().await;
    let _ = agent.read_to_end(&mut Vec::new()).await;
}

#[test]
fn every_seed_passes_its_target() {
    let targets =
        [("transcripts", cli_events as fn(&[u8])), ("../fuzz/seeds/proxy_requests", proxy_requests)];
    for (seeds, target) in targets {
        for seed in std::fs::read_dir(std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(seeds)).unwrap() {
            target(&std::fs::read(seed.unwrap().path()).unwrap());
        }
    }
}
