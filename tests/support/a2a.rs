//! A small A2A 1.0 client over JSON-RPC.

use serde_json::{Value, json};

use super::{Stream, Task, eventually, http, in_time, unique};

/// One caller's view of one agent.
#[derive(Clone)]
pub struct Agent {
    pub url: String,
    pub token: String,
}

/// A refusal, as JSON-RPC or as plain HTTP.
#[derive(Debug)]
pub struct RpcError {
    pub status: u16,
    /// The JSON-RPC code, or 0 when the body has none.
    pub code: i64,
    /// The error's message, or else the whole body.
    pub message: String,
}

impl Agent {
    /// The same agent, for another caller.
    pub fn with_token(&self, token: &str) -> Self {
        Self { url: self.url.clone(), token: token.into() }
    }

    /// A POST with the token and the version, and no body yet.
    pub fn post(&self) -> reqwest::RequestBuilder {
        http().post(&self.url).bearer_auth(&self.token).header("A2A-Version", "1.0")
    }

    async fn request(&self, method: &str, params: Value) -> reqwest::Response {
        let body = json!({"jsonrpc": "2.0", "id": unique(), "method": method, "params": params});
        in_time(method, self.post().json(&body).send()).await.unwrap()
    }

    pub async fn call(&self, method: &str, params: Value) -> Result<Value, RpcError> {
        Self::result_of(self.request(method, params).await).await
    }

    pub async fn result_of(response: reqwest::Response) -> Result<Value, RpcError> {
        let status = response.status().as_u16();
        let text = in_time("a response's body", response.text()).await.unwrap();
        let mut body: Value = serde_json::from_str(&text).unwrap_or_default();
        if let (200, Some(result)) = (status, body.get_mut("result")) {
            return Ok(result.take());
        }
        let message = body["error"]["message"].as_str().unwrap_or(&text).to_owned();
        Err(RpcError { status, code: body["error"]["code"].as_i64().unwrap_or(0), message })
    }

    /// Sends, and waits until the task has settled.
    pub async fn send(&self, message: impl Into<Message>) -> Task {
        self.try_send(message).await.unwrap()
    }

    pub async fn try_send(&self, message: impl Into<Message>) -> Result<Task, RpcError> {
        let mut result = self.call("SendMessage", json!({"message": message.into().0})).await?;
        Ok(Task(result["task"].take()))
    }

    /// Sends with `returnImmediately`.
    pub async fn start(&self, message: impl Into<Message>) -> Task {
        let params = json!({"message": message.into().0, "configuration": {"returnImmediately": true}});
        Task(self.call("SendMessage", params).await.unwrap()["task"].take())
    }

    pub async fn stream(&self, message: impl Into<Message>) -> Stream {
        self.open("SendStreamingMessage", json!({"message": message.into().0})).await.unwrap()
    }

    pub async fn subscribe(&self, id: &str) -> Result<Stream, RpcError> {
        self.open("SubscribeToTask", json!({"id": id})).await
    }

    pub async fn open(&self, method: &str, params: Value) -> Result<Stream, RpcError> {
        let response = self.request(method, params).await;
        let kind = response.headers().get("content-type");
        if kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream")) {
            return Ok(Stream::new(response));
        }
        Err(Self::result_of(response).await.expect_err("a stream or an error"))
    }

    pub async fn get(&self, id: &str) -> Task {
        Task(self.call("GetTask", json!({"id": id})).await.unwrap())
    }

    pub async fn cancel(&self, id: &str) -> Result<Task, RpcError> {
        self.call("CancelTask", json!({"id": id})).await.map(Task)
    }

    /// The first 100 tasks of this agent that this caller sees, latest status first.
    pub async fn tasks(&self) -> Vec<Task> {
        let page = self.call("ListTasks", json!({"pageSize": 100, "includeArtifacts": true})).await.unwrap();
        page["tasks"].as_array().unwrap().iter().cloned().map(Task).collect()
    }

    /// Waits until the task has ended, or waits for someone.
    pub async fn settled(&self, id: &str) -> Task {
        eventually("the task to settle", async || Some(self.get(id).await).filter(Task::is_settled)).await
    }

    /// Waits for a state, and fails at once if the task ends in another.
    pub async fn reaches(&self, id: &str, state: &str) -> Task {
        eventually(&format!("the state {state}"), async || {
            let task = self.get(id).await;
            let ended = task.is_settled() && !task.state().ends_with("-required");
            assert!(task.state() == state || !ended, "the task ended without being {state}: {task:?}");
            (task.state() == state).then_some(task)
        })
        .await
    }

    /// Waits until the running task's reply holds `text`.
    pub async fn has_said(&self, id: &str, text: &str) -> Task {
        eventually(&format!("a reply with {text:?}"), async || {
            let task = self.get(id).await;
            assert!(task.reply().contains(text) || !task.is_settled(), "it never said {text:?}: {task:?}");
            task.reply().contains(text).then_some(task)
        })
        .await
    }
}

/// A user's message with a fresh id. Plain text converts to one.
#[derive(Clone)]
pub struct Message(pub Value);

impl Message {
    pub fn new(text: &str) -> Self {
        Self(
            json!({"messageId": format!("message-{}", unique()), "role": "ROLE_USER", "parts": [{"text": text}]}),
        )
    }

    /// Sends it in the thread of `task`.
    pub fn after(self, task: &Task) -> Self {
        self.with("contextId", task.context())
    }

    /// Sets a field, such as `messageId`, `taskId` or `parts`.
    pub fn with(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.0[field] = value.into();
        self
    }

    /// Sets a value of `metadata.hopgate`.
    pub fn meta(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.0["metadata"]["hopgate"][key] = value.into();
        self
    }
}

impl<Text: AsRef<str>> From<Text> for Message {
    fn from(text: Text) -> Self {
        Self::new(text.as_ref())
    }
}
