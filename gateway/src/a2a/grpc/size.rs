//! Checks that a call's body is one message, and shallow and small enough to decode.
//!
//! Decoded, a value takes many times the two bytes that it can be written in. So values are counted first, in the
//! encoded bytes. That needs the field numbers of `a2a.proto`, as nothing else tells a nested message from a file.

use axum::http::StatusCode;
use hopgate_agent_cards::{Method, v1::A2AError};
use prost::encoding::{DecodeContext, decode_key, decode_length_delimiter, skip_field};

use crate::{body::JSON_VALUES, error::ApiError};

/// Protobuf's parsers stop at 100, and an answer holds the request's message a level or two deeper.
const DEPTH: usize = 96;

/// The message types that can hold any number of values.
#[derive(Clone, Copy)]
enum Type {
    SendRequest,
    CancelRequest,
    Configuration,
    Message,
    Part,
    Struct,
    StructEntry,
    Value,
    ListValue,
}

impl Type {
    fn of_field(self, number: u32) -> Option<Self> {
        Some(match (self, number) {
            (Self::SendRequest, 2) => Self::Message,
            (Self::SendRequest, 3) => Self::Configuration,
            (Self::Message, 5) => Self::Part,
            (Self::SendRequest, 4)
            | (Self::CancelRequest, 3)
            | (Self::Message, 6)
            | (Self::Part | Self::Value, 5) => Self::Struct,
            (Self::Struct, 1) => Self::StructEntry,
            (Self::Part, 4) | (Self::StructEntry, 2) | (Self::ListValue, 1) => Self::Value,
            (Self::Value, 6) => Self::ListValue,
            _ => return None,
        })
    }
}

pub(super) fn check(method: Method, body: &[u8]) -> Result<(), ApiError> {
    let (&[compressed, length @ ..], message) = body.split_first_chunk::<5>().ok_or_else(malformed)?;
    if compressed != 0 {
        let message = "compressed requests are not supported; turn the client's compression off";
        return Err(ApiError::http(StatusCode::NOT_IMPLEMENTED, message));
    }
    if u32::try_from(message.len()) != Ok(u32::from_be_bytes(length)) {
        return Err(malformed().into());
    }
    if matches!(method, Method::Send | Method::Stream) {
        count(Type::SendRequest, message, 0, &mut 0)?;
    } else if method == Method::Cancel {
        count(Type::CancelRequest, message, 0, &mut 0)?;
    }
    Ok(())
}

fn count(kind: Type, mut bytes: &[u8], depth: usize, values: &mut usize) -> Result<(), A2AError> {
    while !bytes.is_empty() {
        // These two are counted once already, as a field of their struct or list.
        *values += usize::from(!matches!(kind, Type::StructEntry | Type::Value));
        if depth > DEPTH || *values > JSON_VALUES {
            return Err(A2AError::invalid_request(format!(
                "the request exceeds {DEPTH} nested messages (30 levels of JSON objects) or {JSON_VALUES} values; \
                 send large data as a file part"
            )));
        }
        let (number, wire_type) = decode_key(&mut bytes).map_err(|_| malformed())?;
        // Prost reads a map's entry whatever its wire type says, so that is no reason to skip one.
        match kind.of_field(number) {
            Some(inner) => {
                let length = decode_length_delimiter(&mut bytes).map_err(|_| malformed())?;
                let (field, rest) = bytes.split_at_checked(length).ok_or_else(malformed)?;
                count(inner, field, depth + 1, values)?;
                bytes = rest;
            }
            None => skip_field(wire_type, number, &mut bytes, DecodeContext::default())
                .map_err(|_| malformed())?,
        }
    }
    Ok(())
}

fn malformed() -> A2AError {
    A2AError::parse_error(
        "the request is not one protobuf message in a gRPC frame; generate the client from `a2a.proto`",
    )
}

#[cfg(test)]
mod tests {
    use a2a_pb::{
        pbconv::{to_proto_send_message_request, to_proto_struct},
        proto,
    };
    use proptest::{prelude::*, test_runner::RngSeed};
    use prost::Message;
    use serde_json::{Value, json};

    use super::*;

    fn framed(message: &[u8]) -> Vec<u8> {
        [&[0][..], &u32::try_from(message.len()).unwrap().to_be_bytes(), message].concat()
    }

    /// A request with `value` at this pointer.
    fn request(pointer: &str, value: Value) -> Vec<u8> {
        let parts = json!([{ "data": 1, "metadata": { "a": 1 } }, { "text": "hello" }]);
        let message = json!({ "messageId": "1", "role": "ROLE_USER", "parts": parts, "metadata": { "a": 1 }, "extensions": [] });
        let mut request = json!({ "message": message, "configuration": { "acceptedOutputModes": [] }, "metadata": { "a": 1 } });
        *request.pointer_mut(pointer).unwrap() = value;
        to_proto_send_message_request(&serde_json::from_value(request).unwrap()).encode_to_vec()
    }

    #[test]
    fn values_count_wherever_they_are_and_text_that_reads_as_fields_does_not() {
        for pointer in [
            "/metadata/a",
            "/configuration/acceptedOutputModes",
            "/message/metadata/a",
            "/message/extensions",
            "/message/parts/0/data",
            "/message/parts/0/metadata/a",
        ] {
            assert!(
                check(Method::Send, &framed(&request(pointer, json!(vec![""; JSON_VALUES])))).is_err(),
                "{pointer}"
            );
        }
        let many = request("/message/parts/0/data", json!(vec![0; JSON_VALUES - 100]));
        let spaces = request("/message/parts/1/text", json!(" ".repeat(4 * JSON_VALUES)));
        assert!(check(Method::Send, &framed(&many)).is_ok() && check(Method::Send, &framed(&spaces)).is_ok());
    }

    #[test]
    fn an_entry_with_the_wrong_wire_type_counts_too() {
        let metadata = to_proto_struct(&[("a".to_owned(), json!(vec![""; JSON_VALUES]))].into());
        let mut bytes =
            proto::CancelTaskRequest { metadata: Some(metadata), ..Default::default() }.encode_to_vec();
        // The entry's key follows the struct's, and three bytes of length.
        assert_eq!(std::mem::replace(&mut bytes[4], 0x08), 0x0a);
        assert!(check(Method::Cancel, &framed(&bytes)).unwrap_err().message.contains("values"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

        #[test]
        fn what_is_shallow_enough_can_be_decoded(levels in prop::collection::vec(any::<bool>(), 25..50)) {
            let nest = |inner: Value, is_object: &bool| if *is_object { json!({ "a": inner }) } else { json!([inner]) };
            let bytes = request("/message/parts/0/data", levels.iter().fold(json!(1), nest));
            let is_taken = check(Method::Send, &framed(&bytes)).is_ok();
            prop_assert!(is_taken || levels.len() > 30);
            prop_assert!(!is_taken || proto::SendMessageRequest::decode(bytes.as_slice()).is_ok());
        }

        #[test]
        fn a_damaged_request_is_refused_only_if_it_cannot_be_decoded(at: prop::sample::Index, byte: u8) {
            let mut bytes = request("/message/parts/0/data", json!({ "a": [1, { "b": "c" }] }));
            *at.get_mut(&mut bytes) = byte;
            let is_taken = check(Method::Send, &framed(&bytes)).is_ok();
            prop_assert!(is_taken || proto::SendMessageRequest::decode(bytes.as_slice()).is_err());
        }
    }
}
