//! The tests' OTLP collector, `collector.py`, and the spans that it has decoded.

use std::{fs, path::PathBuf};

use serde_json::Value;

use crate::support::*;

pub struct Collector {
    pub url: String,
    log: PathBuf,
    _server: Server,
}

#[derive(Debug, Clone, serde::Deserialize)]
pub struct Span {
    pub trace: String,
    pub id: String,
    /// Empty for a trace's first span.
    pub parent: String,
    pub state: String,
    pub name: String,
    pub kind: String,
    pub start: u64,
    pub end: u64,
    pub failed: bool,
    /// The traces that it links to.
    pub links: Vec<String>,
    pub attributes: Value,
    pub resource: Value,
    /// Those of the request that brought it.
    pub headers: Value,
    /// Every field that was sent, as text.
    pub everything: String,
}

impl Collector {
    /// `protocol` is `http` or `grpc`.
    pub async fn start(protocol: &str) -> Self {
        let log = tools::scratch("collector").join("spans.jsonl");
        let mut command = tools::script("tests/traces/collector.py", "python-otlp");
        let server = Server::start(command.arg(protocol).arg(&log)).await;
        Self { url: server.url.clone(), log, _server: server }
    }

    pub fn config(&self) -> String {
        format!("\n[telemetry]\notlp_endpoint = {:?}\n", self.url)
    }

    pub fn spans(&self) -> Vec<Span> {
        let log = fs::read_to_string(&self.log).unwrap_or_default();
        let whole_lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        whole_lines.map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Waits for a task's own span.
    pub async fn of(&self, task: &Task) -> Span {
        let is_own =
            |span: &Span| span.name.starts_with("task ") && span.attributes["hopgate.task.id"] == task.id();
        eventually("a task's span", async || self.spans().into_iter().find(is_own)).await
    }

    /// Waits for a child of `parent` whose name starts with `name`.
    pub async fn below(&self, parent: &Span, name: &str) -> Span {
        let is_it = |span: &Span| {
            span.trace == parent.trace && span.parent == parent.id && span.name.starts_with(name)
        };
        let what = format!("the span `{name}` below `{}`", parent.name);
        eventually(&what, async || self.spans().into_iter().find(is_it)).await
    }

    /// The names of the children that have arrived, in the order of the alphabet.
    pub fn names_below(&self, parent: &Span) -> Vec<String> {
        let children = self.spans().into_iter().filter(|span| span.parent == parent.id);
        let mut names = Vec::from_iter(children.map(|span| span.name));
        names.sort();
        names
    }

    #[track_caller]
    pub fn never_got(&self, texts: &[&str]) {
        for span in self.spans() {
            assert!(!texts.iter().any(|text| span.everything.contains(text)), "{}", span.everything);
        }
    }
}
