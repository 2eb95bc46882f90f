//! Any JSON, through the translation between A2A 0.3 and 1.0 and on into the 1.0 types.
#![no_main]

use hopgate_agent_cards::{Method, legacy, v1};
use serde_json::{Value, from_value};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(json) = serde_json::from_slice::<Value>(bytes) else { return };
    use Method::*;
    for method in [Send, Stream, GetTask, Cancel, Subscribe, CreatePush, GetPush, ListPush, DeletePush] {
        let params = legacy::upgrade_params(method, json.clone());
        let _ = from_value::<v1::SendMessageRequest>(params.clone());
        legacy::downgrade_params(params);

        let result = legacy::upgrade_result(method, json.clone());
        let _ = from_value::<v1::StreamResponse>(result.clone());
        legacy::downgrade_result(method, result);
        legacy::downgrade_result(method, json.clone());
    }
    legacy::downgrade_params(json.clone());
    legacy::downgrade_item(json, true);
});
