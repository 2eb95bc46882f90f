//! The translation, on known shapes and on arbitrary JSON.

use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::json;

use super::*;
use crate::{
    Method,
    v1::{Part, PartContent, SendMessageRequest, StreamResponse},
};

#[test]
fn a_send_keeps_its_parts_its_wait_and_its_webhook() {
    let old = json!({
        "message": { "kind": "message", "messageId": "m", "role": "user", "parts": [
            { "kind": "text", "text": "hello" },
            { "kind": "file", "file": { "bytes": "aGk=", "name": "a.txt", "mimeType": "text/plain" } },
            { "kind": "data", "data": { "n": 1 } },
        ]},
        "configuration": { "blocking": false, "pushNotificationConfig": {
            "url": "https://client.example/hook", "authentication": { "schemes": ["Bearer"], "credentials": "c" },
        }},
    });
    let new: SendMessageRequest = serde_json::from_value(upgrade_params(Method::Send, old)).unwrap();
    let file = Part::raw(b"hi".to_vec()).with_filename("a.txt").with_media_type("text/plain");
    assert_eq!(new.message.parts, [Part::text("hello"), file, Part::data(json!({ "n": 1 }))]);
    let configuration = new.configuration.unwrap();
    assert_eq!(configuration.return_immediately, Some(true));
    assert_eq!(configuration.task_push_notification_config.unwrap().authentication.unwrap().scheme, "Bearer");
}

#[test]
fn the_id_of_a_webhook_request_is_the_task() {
    let old = json!({ "id": "task", "pushNotificationConfigId": "hook" });
    assert_eq!(upgrade_params(Method::GetPush, old), json!({ "taskId": "task", "id": "hook" }));
}

#[test]
fn the_last_status_is_final() {
    let new =
        json!({ "statusUpdate": { "taskId": "t", "status": { "state": "TASK_STATE_INPUT_REQUIRED" } } });
    let old = json!({ "kind": "status-update", "taskId": "t", "status": { "state": "input-required" }, "final": true });
    assert_eq!(downgrade_item(new, true), old);
}

fn any_json() -> impl Strategy<Value = Value> {
    let words = [
        "kind", "file", "data", "text", "parts", "message", "status", "task", "metadata", "value", "configs",
    ];
    let word = move || proptest::sample::select(words.to_vec());
    let leaf =
        prop_oneof![Just(Value::Null), any::<bool>().prop_map(Value::from), word().prop_map(Value::from)];
    leaf.prop_recursive(5, 40, 4, move |inner| {
        prop_oneof![
            proptest::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            proptest::collection::vec((word(), inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

fn any_part() -> impl Strategy<Value = Part> {
    prop_oneof![
        ".*".prop_map(Part::text),
        (any::<Vec<u8>>(), ".+").prop_map(|(bytes, name)| Part::raw(bytes).with_filename(name)),
        ".+".prop_map(|url| Part::url(url).with_media_type("text/plain")),
        any_json().prop_map(Part::data),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Default::default() })]

    #[test]
    fn parts_survive_the_round_trip(parts in proptest::collection::vec(any_part(), 1..4)) {
        let new = json!({ "artifactUpdate": { "taskId": "t", "contextId": "c", "artifact": { "artifactId": "a", "parts": parts } } });
        let back = serde_json::from_value(upgrade_result(Method::Stream, downgrade_item(new, false))).unwrap();
        let StreamResponse::ArtifactUpdate(back) = back else { panic!("{back:?}") };
        let contents = |parts: Vec<Part>| -> Vec<(PartContent, _, _)> {
            parts.into_iter().map(|part| (part.content, part.filename, part.media_type)).collect()
        };
        prop_assert_eq!(contents(back.artifact.parts), contents(parts));
    }

    #[test]
    fn any_parameters_keep_their_json_type(json in any_json()) {
        for method in [Method::Send, Method::GetTask, Method::CreatePush, Method::ListPush] {
            prop_assert_eq!(upgrade_params(method, json.clone()).is_object(), json.is_object());
            downgrade_result(method, upgrade_result(method, json.clone()));
        }
        prop_assert_eq!(downgrade_params(json.clone()).is_object(), json.is_object());
    }
}
