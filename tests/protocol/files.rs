//! File and data parts, in both directions.

use axum::{Router, response::Redirect, routing::get};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use super::{Answer, ECHO, call_0_3, message_0_3, rest_request, serve};
use crate::support::*;

fn with_part(text: &str, part: Value) -> Message {
    Message::new("").with("parts", json!([{ "text": text }, part]))
}

#[tokio::test]
async fn files_go_into_the_sandbox_and_come_back_as_artifacts() {
    let gateway = Gateway::start(&shell("sh")).await;
    let bytes = STANDARD.encode([0, 159, 146, 150, 255]);
    let script = "ls /input; cp /input/a.png /output/b.png; echo '{\"n\": 1}' >/output/n.data.json; \
                  echo https://files.example/c >/output/c.pdf.url";

    let task =
        gateway.agent("sh").send(with_part(script, json!({ "raw": bytes, "filename": "../../a.png" }))).await;

    assert_eq!(task.answer(), "a.png");
    let part =
        |name| task.artifact(name).unwrap_or_else(|| panic!("no {name} in {task:?}"))["parts"][0].clone();
    assert_eq!(part("b.png"), json!({ "raw": bytes, "filename": "b.png", "mediaType": "image/png" }));
    assert_eq!(part("n")["data"], json!({ "n": 1 }));
    assert_eq!(
        part("c.pdf"),
        json!({ "url": "https://files.example/c", "filename": "c.pdf", "mediaType": "application/pdf" })
    );
}

#[tokio::test]
async fn a_file_has_its_0_3_shape_both_ways() {
    let gateway = Gateway::start(&shell("sh")).await;
    let mut message = message_0_3("cp /input/a.txt /output/");
    let file =
        json!({ "kind": "file", "file": { "bytes": "aGk=", "name": "a.txt", "mimeType": "text/plain" } });
    message["parts"].as_array_mut().unwrap().push(file.clone());

    let params = json!({ "message": message, "configuration": { "blocking": true } });
    let answer = call_0_3(&gateway.agent("sh"), "message/send", params).await;

    assert_eq!(answer.json["result"]["artifacts"][0]["parts"], json!([file]));
}

#[tokio::test]
async fn data_reaches_an_agent_that_reads_only_text() {
    let gateway = Gateway::start(ECHO).await;
    let task = gateway.agent("echo").send(with_part("Check this:", json!({ "data": { "n": [1] } }))).await;
    assert_eq!(task.answer(), "Check this:\n{\"n\":[1]}");
}

#[tokio::test]
async fn a_lone_message_file_answers_a_blocking_send_as_a_bare_message() {
    let gateway = Gateway::start(&shell("sh")).await;
    let (agent, message) = (gateway.agent("sh"), Message::new("printf hello >/output/a.message"));

    let answer = agent.call("SendMessage", json!({ "message": message.0 })).await.unwrap();

    assert_eq!(
        (&answer["message"]["parts"], &answer["message"]["role"]),
        (&json!([{ "text": "hello" }]), &json!("ROLE_AGENT"))
    );
    assert_eq!(agent.tasks().await[0].context(), answer["message"]["contextId"]);
}

#[tokio::test]
async fn a_files_url_is_fetched_only_from_an_allowed_address_and_within_limits() {
    let routes =
        Router::new().route("/notes.txt", get("plums")).route("/moved", get(Redirect::to("/notes.txt")));
    let server = serve(|_| routes.route("/large", get(async || "x".repeat(9000)))).await;
    let message = |path: &str| with_part("cat /input/notes.txt", json!({ "url": format!("{server}{path}") }));
    let mut gateway = Gateway::start(&shell("sh")).await;

    let refused = gateway.agent("sh").try_send(message("/notes.txt")).await.unwrap_err();
    assert!(refused.code == -32602 && refused.message.contains("push.allow_hosts"), "{refused:?}");

    let allowed = "[push]\nallow_hosts = [\"127.0.0.1\"]\n[limits]\nrequest_size = \"8KiB\"";
    gateway.configure(&(shell("sh") + allowed)).restart().await;
    for (path, cause) in [("/moved", "303"), ("/absent", "404"), ("/large", "larger")] {
        let refused = gateway.agent("sh").try_send(message(path)).await.unwrap_err();
        assert!(refused.code == -32602 && refused.message.contains(cause), "{refused:?}");
    }
    assert_eq!(gateway.agent("sh").tasks().await, []);
    assert_eq!(gateway.agent("sh").send(message("/notes.txt")).await.answer(), "plums");
}

#[tokio::test]
async fn no_event_exceeds_4_mib_and_nothing_is_lost() {
    let gateway = Gateway::start(&shell("sh")).await;
    let message = json!({ "message": Message::new("head -c 5000000 /dev/zero >/output/zeros").0 });

    // The second is a repeat, whose first snapshot would hold the whole file.
    for _ in 0..2 {
        let answer =
            Answer::to(rest_request(&gateway.agent("sh"), "POST message:stream").json(&message)).await;
        assert!(answer.text.lines().all(|line| line.len() < 4 << 20));
        let events = answer.events();
        let pieces =
            events.iter().filter_map(|event| event["artifactUpdate"]["artifact"]["parts"][0]["raw"].as_str());
        assert_eq!(pieces.map(|piece| STANDARD.decode(piece).unwrap().len()).sum::<usize>(), 5_000_000);
        assert_eq!(events.last().unwrap()["statusUpdate"]["status"]["state"], "TASK_STATE_COMPLETED");
    }
}

#[tokio::test]
async fn send_takes_files_and_saves_what_comes_back_without_overwriting() {
    let gateway = Gateway::start(&shell("sh")).await;
    gateway.write("in.txt", "plums");
    let kept = gateway.write("out/loud.txt", "mine");

    let script = "tr a-z A-Z </input/in.txt >/output/loud.txt; cd /output; for d in a b; do mkdir $d; printf $d >$d/index.js; done";
    gateway.cli(&["send", "sh", script, "--file", "in.txt", "--output", "out"]).await.ok();

    let read = |path| std::fs::read_to_string(path).unwrap();
    assert_eq!([kept.clone(), kept.with_added_extension("1")].map(read), ["mine", "PLUMS"]);
    assert_eq!(["a/index.js", "b/index.js"].map(|name| read(kept.with_file_name(name))), ["a", "b"]);
}
