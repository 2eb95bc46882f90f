//! The HTTP+JSON binding.

use serde_json::json;

use super::{Answer, ECHO, rest_request};
use crate::support::*;

#[tokio::test]
async fn a_task_is_sent_streamed_and_read() {
    let gateway = Gateway::start(ECHO).await;
    let echo = gateway.agent("echo");
    let send = |call| rest_request(&echo, call).json(&json!({ "message": Message::new("hello").0 }));

    let sent = Answer::to(send("POST message:send")).await;
    let task = Task(sent.json["task"].clone());
    assert_eq!((task.answer().as_str(), sent.header("content-type")), ("hello", "application/json"));

    let get = rest_request(&echo, &format!("GET tasks/{}", task.id()));
    let read = Answer::to(get.header("Accept", "application/a2a+json, application/json")).await;
    assert_eq!(read.header("content-type"), "application/a2a+json");
    assert_eq!(Task(read.json), echo.get(task.id()).await);

    let stream = Stream::new(send("POST message:stream").send().await.unwrap()).finish().await;
    assert_eq!((stream.reply().as_str(), stream.states().pop().unwrap().as_str()), ("hello", "completed"));
}

#[tokio::test]
async fn subscribing_takes_either_verb_and_canceling_needs_no_body() {
    let gateway = Gateway::start(&shell("sh")).await;
    let agent = gateway.agent("sh");
    let id = agent.start(Gate::closed().wait()).await.id().to_owned();
    let mut streams = Vec::new();
    for verb in ["GET", "POST"] {
        let mut stream =
            Stream::new(rest_request(&agent, &format!("{verb} tasks/{id}:subscribe")).send().await.unwrap());
        assert_eq!(stream.task().await.id(), id);
        streams.push(stream);
    }

    let cancel =
        rest_request(&agent, &format!("POST tasks/{id}:cancel")).header("Content-Type", "application/json");
    assert_eq!(Task(Answer::to(cancel).await.json).state(), "canceled");
    for stream in streams {
        assert_eq!(stream.finish().await.states().pop().unwrap(), "canceled");
    }
}

#[tokio::test]
async fn errors_have_their_status_and_reason() {
    let gateway = Gateway::start(ECHO).await;
    let echo = gateway.agent("echo");
    let done = echo.send("hello").await.id().to_owned();
    let request = |call: &str| rest_request(&echo, call);

    for (request, status, reason) in [
        (request("GET tasks/absent"), 404, "TASK_NOT_FOUND"),
        (request(&format!("POST tasks/{done}:cancel")), 409, "TASK_NOT_CANCELABLE"),
        (request(&format!("POST tasks/{done}:subscribe")), 400, "UNSUPPORTED_OPERATION"),
        (request("GET tasks?pageSize=many"), 400, "INVALID_PARAMS"),
        (request("POST message:send").body("{"), 400, "PARSE_ERROR"),
        (
            request("POST message:send").header("Content-Type", "text/plain").body("{}"),
            415,
            "CONTENT_TYPE_NOT_SUPPORTED",
        ),
    ] {
        let answer = Answer::to(request).await;
        let error = &answer.json["error"];
        assert_eq!(
            (answer.status, &error["code"], &error["details"][0]["reason"]),
            (status, &json!(status), &json!(reason))
        );
    }
}
