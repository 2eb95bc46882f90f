//! What a turn drops stays on its task and in its thread, and each thing is said once.

use base64::{Engine, engine::general_purpose::STANDARD};

use super::*;

/// Has the shape of a token.
fn key() -> String {
    format!("ghp_{}", "a1".repeat(18))
}

fn notes(task: &Task) -> Vec<&str> {
    task.meta("notes").as_array().into_iter().flatten().filter_map(Value::as_str).collect()
}

/// How often the thread has these words.
async fn times(issue: &Issue, words: &str) -> usize {
    issue.comments().await.iter().map(|comment| comment.body.matches(words).count()).sum()
}

#[tokio::test]
async fn a_binary_output_is_whole_or_withheld_and_the_task_names_what_it_lacks() {
    let gateway = Gateway::start(&format!("[limits]\nartifact_size = \"64KiB\"\n{}", shell("sh"))).await;
    let agent = gateway.agent("sh");
    let script = "cd /output; printf 'ghp_%036d\\n' 1 >a.txt; tar cf b.tar a.txt; printf '\\0\\377ghp_' >c.bin; \
                  head -c 70000 /dev/zero >d.bin; for n in $(seq 101 163); do echo >e$n; done";

    let task = agent.send(script).await;
    let raw =
        |name| STANDARD.decode(task.artifact(name).unwrap()["parts"][0]["raw"].as_str().unwrap()).unwrap();
    assert_eq!([raw("a.txt"), raw("c.bin")], [&b"[masked]\n"[..], b"\0\xffghp_"]);
    assert_eq!(task.0["artifacts"].as_array().unwrap().len(), 64);
    let expected =
        [("a.txt", "masked"), ("b.tar", "binary"), ("d.bin", "artifact_size"), ("e163", "64 files")];
    assert_eq!(notes(&task).len(), expected.len(), "{:?}", notes(&task));
    let shown = gateway.cli(&["tasks", "show", task.id()]).await.ok();
    for (note, (name, why)) in notes(&task).into_iter().zip(expected) {
        assert!(note.contains(name) && note.contains(why) && shown.contains(note), "{note} in {shown}");
    }
}

#[tokio::test]
async fn a_binary_input_with_a_secret_is_withheld_and_the_agent_is_told() {
    let agent = scripted("reader", "grep -c 'bad.bin. is not in'; ls /input")
        .replace("briefing = false", "briefing = true");
    let gateway = Gateway::start(&agent).await;
    let file = |name: &str, content: String| json!({ "filename": name, "raw": STANDARD.encode(content) });
    let parts =
        json!([{ "text": "look" }, file("bad.bin", format!("\0{}", key())), file("good.bin", "\0".into())]);

    let task = gateway.agent("reader").send(Message::new("").with("parts", parts)).await;
    assert_eq!(task.answer(), "1\ngood.bin");
    assert!(matches!(notes(&task)[..], [note] if note.contains("`bad.bin`")), "{task:?}");
}

#[tokio::test]
async fn the_thread_has_each_note_and_a_failures_reason_once() {
    let quota = emit(json!({"type": "result", "is_error": true, "result": "Usage limit reached"}));
    let retry = emit(json!({"type": "system", "subtype": "api_retry", "error_status": 500, "error": "busy"}));
    let last = emit(json!({"type": "result", "is_error": true, "result": "out of luck"}));
    let script = format!("head -c 3000 /dev/zero | tr '\\0' x; echo; ln -s /etc /output/link\n{last}");
    let config = "[limits]\nline_size = \"2KiB\"\n".to_owned()
        + &fake_claude("a", &(retry + &quota))
        + "fallback = \"b\"\n"
        + &fake_claude("b", &script);
    let World { gateway, forge } = World::start(&config).await;
    let agent = gateway.agent("a");

    let printed = gateway.cli(&["send", "a", "go"]).await.stderr;
    let task = agent.tasks().await.remove(0);
    let issue = forge.issue_of(&agent, task.id()).await;
    issue.hears("gateway", "**failed (error)**").await;
    issue.hears("gateway", "**Files:**").await;

    let kept = ["`b` takes over", "`line_size`", "is left out"];
    assert_eq!(notes(&task).len(), kept.len(), "a retry is only progress: {task:?}");
    for (note, words) in notes(&task).into_iter().zip(kept) {
        assert!(note.contains(words), "{note}");
    }
    for words in kept.into_iter().chain(["out of luck"]) {
        assert_eq!(
            (printed.matches(words).count(), times(&issue, words).await),
            (1, 1),
            "{words} in {printed}"
        );
    }
    let log = gateway.log();
    assert_eq!(
        ["Usage limit reached", "out of luck"].map(|words| log.matches(words).count()),
        [1, 1],
        "{log}"
    );
}
