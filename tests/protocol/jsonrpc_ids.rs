//! Which ids a JSON-RPC call may have.

use serde_json::json;

use super::{Answer, ECHO};
use crate::support::*;

#[tokio::test]
async fn any_number_or_string_comes_back_as_it_was_sent() {
    let gateway = Gateway::start(ECHO).await;
    let call = async |id: &str, method: &str| {
        let params = json!({ "message": Message::new("hello").0 });
        let body = format!(r#"{{"jsonrpc": "2.0", "id": {id}, "method": {method}, "params": {params}}}"#);
        Answer::to(gateway.agent("echo").post().header("Content-Type", "application/json").body(body)).await
    };

    for id in ["-7", "1.5", "123456789012345678901234567890", "\"-7\""] {
        for (method, part) in [
            ("\"SendMessage\"", "\"result\":{"),
            ("\"SendStreamingMessage\"", "\"result\":{"),
            ("\"Frobnicate\"", "\"error\":{\"code\":-32601"),
            ("7", "\"error\":{\"code\":-32600"),
        ] {
            let answer = call(id, method).await;
            assert!(answer.text.contains(&format!("\"id\":{id},{part}")), "{answer:?}");
        }
    }
    for id in ["true", "[1]", "{}", &"9".repeat(1025), &format!("{:?}", "x".repeat(1025))] {
        let refused = call(id, "\"SendMessage\"").await.json;
        assert_eq!((&refused["id"], &refused["error"]["code"]), (&json!(null), &json!(-32600)), "{id}");
    }
}
