//! Reads a task's server-sent events line by line, so that keep-alive comments can be seen too.

use serde_json::Value;

use super::{
    Task, in_time,
    task::{state_name, text_of},
};

pub struct Stream {
    /// Every item read so far, such as `{"task": …}` or `{"statusUpdate": …}`.
    pub items: Vec<Value>,
    /// How many comment lines have arrived.
    pub keep_alives: usize,
    response: reqwest::Response,
    unread: Vec<u8>,
}

impl Stream {
    pub fn new(response: reqwest::Response) -> Self {
        Self { items: Vec::new(), keep_alives: 0, response, unread: Vec::new() }
    }

    /// Reads one line, and tells whether there was one.
    async fn read_line(&mut self) -> bool {
        let end = loop {
            if let Some(end) = self.unread.iter().position(|byte| *byte == b'\n') {
                break end;
            }
            match self.response.chunk().await.expect("a stream that ends cleanly") {
                Some(chunk) => self.unread.extend(chunk),
                None => return false,
            }
        };
        let line = String::from_utf8(self.unread.drain(..=end).collect()).unwrap();
        if line.starts_with(':') {
            self.keep_alives += 1;
        } else if let Some(data) = line.strip_prefix("data:") {
            let event: Value = serde_json::from_str(data).unwrap();
            self.items.push(event.get("result").unwrap_or(&event).clone());
        }
        true
    }

    /// Reads until `holds` is true, and fails if the stream closes first.
    pub async fn read_until(&mut self, what: &str, holds: impl Fn(&Self) -> bool) {
        in_time(what, async {
            while !holds(self) {
                assert!(self.read_line().await, "the stream closed before {what}: {:?}", self.items);
            }
        })
        .await;
    }

    /// The snapshot that opens the stream.
    pub async fn task(&mut self) -> Task {
        self.read_until("the first event", |stream| !stream.items.is_empty()).await;
        Task(self.items[0].get("task").unwrap_or_else(|| panic!("no task in {}", self.items[0])).clone())
    }

    /// Reads until the server closes the stream.
    pub async fn finish(mut self) -> Self {
        in_time("the stream to close", async { while self.read_line().await {} }).await;
        self
    }

    /// The reply so far: the snapshot's, then each chunk appended or put in its place.
    pub fn reply(&self) -> String {
        let (mut reply, mut id) = (String::new(), Value::Null);
        for item in &self.items {
            let update = &item["artifactUpdate"];
            let snapshot = item["task"]["artifacts"].as_array().into_iter().flatten();
            for artifact in snapshot.chain(update.get("artifact")) {
                if artifact["name"] == "reply" || artifact["artifactId"] == id {
                    id = artifact["artifactId"].clone();
                    if update["append"] != true {
                        reply.clear();
                    }
                    reply += &text_of(artifact);
                }
            }
        }
        reply.trim().to_owned()
    }

    /// The states so far, without repeats.
    pub fn states(&self) -> Vec<String> {
        let mut states: Vec<_> = self.statuses().map(state_name).collect();
        states.dedup();
        states
    }

    /// The texts of the status messages so far: tool calls and other progress.
    pub fn progress(&self) -> Vec<String> {
        self.statuses().filter_map(|status| status.get("message")).map(text_of).collect()
    }

    fn statuses(&self) -> impl Iterator<Item = &Value> {
        self.items.iter().filter_map(|item| item.get("task").or(item.get("statusUpdate"))?.get("status"))
    }
}
