//! Reads a call's parameters.
//!
//! A2A's JSON is ProtoJSON, whose parsers take a field's `snake_case` name too. Ignoring one as unknown
//! would silently drop a filter or start a new thread.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::error::ApiError;

/// Fields whose keys are the caller's own.
const FREE_FORM: [&str; 2] = ["metadata", "data"];

pub(super) fn read<T: DeserializeOwned>(params: Value) -> Result<T, ApiError> {
    let mut params = match params {
        Value::Object(_) => params,
        Value::Null => json!({}),
        Value::Bool(_) | Value::Number(_) | Value::String(_) | Value::Array(_) => {
            return Err(ApiError::invalid("the parameters must be an object"));
        }
    };
    respell(&mut params);
    serde_path_to_error::deserialize(params)
        .map_err(|error| ApiError::invalid(format!("the parameters are wrong: {:.300}", error.to_string())))
}

fn respell(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(respell),
        Value::Object(fields) => {
            for key in Vec::from_iter(fields.keys().filter(|key| key.contains('_')).cloned()) {
                let value = fields.remove(&key).unwrap_or_default();
                fields.entry(camel_case(&key)).or_insert(value);
            }
            fields
                .iter_mut()
                .filter(|(key, _)| !FREE_FORM.contains(&key.as_str()))
                .for_each(|(_, value)| respell(value));
        }
        Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => {}
    }
}

pub(super) fn camel_case(key: &str) -> String {
    let mut words = key.split('_');
    let mut name = words.next().unwrap_or_default().to_owned();
    for mut letters in words.map(str::chars) {
        name.extend(letters.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(letters));
    }
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn protocol_fields_are_respelled_and_the_callers_own_are_not() {
        let own = json!({ "my_key": 1 });
        let sent = json!({ "task_id": "body", "taskId": "path", "parts": [{ "media_type": "a/b", "data": own }], "metadata": own });
        let meant =
            json!({ "taskId": "path", "parts": [{ "mediaType": "a/b", "data": own }], "metadata": own });
        assert_eq!(read::<Value>(sent).unwrap(), meant);
    }
}
