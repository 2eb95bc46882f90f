//! Translates JSON between A2A 0.3 and 1.0, for servers and for clients.
//!
//! Translation never fails: what it does not recognise passes through, and the 1.0 types then
//! accept or refuse it. So both versions have one set of checks.

mod downgrade;
#[cfg(test)]
mod tests;
mod upgrade;

pub use downgrade::{item as downgrade_item, params as downgrade_params, result as downgrade_result};
use serde_json::{Map, Value};
pub use upgrade::{params as upgrade_params, result as upgrade_result};

type Object = Map<String, Value>;

/// The words of enums, as (0.3, 1.0).
const ROLES: [(&str, &str); 2] = [("user", "ROLE_USER"), ("agent", "ROLE_AGENT")];
const STATES: [(&str, &str); 9] = [
    ("submitted", "TASK_STATE_SUBMITTED"),
    ("working", "TASK_STATE_WORKING"),
    ("completed", "TASK_STATE_COMPLETED"),
    ("failed", "TASK_STATE_FAILED"),
    ("canceled", "TASK_STATE_CANCELED"),
    ("rejected", "TASK_STATE_REJECTED"),
    ("input-required", "TASK_STATE_INPUT_REQUIRED"),
    ("auth-required", "TASK_STATE_AUTH_REQUIRED"),
    ("unknown", "TASK_STATE_UNSPECIFIED"),
];
/// A 0.3 file's fields, with their names in a 1.0 part.
const FILE_FIELDS: [(&str, &str); 4] =
    [("bytes", "raw"), ("uri", "url"), ("name", "filename"), ("mimeType", "mediaType")];
/// 0.3 has only objects as data. The official SDKs wrap anything else and mark the part with this key.
const WRAPPED_DATA: &str = "data_part_compat";

/// Applies `change` to the object at `key`, or to each object of the array there.
fn within(object: &mut Object, key: &str, change: fn(&mut Object)) {
    match object.get_mut(key) {
        Some(Value::Object(inner)) => change(inner),
        Some(Value::Array(items)) => items.iter_mut().filter_map(Value::as_object_mut).for_each(change),
        _ => {}
    }
}

fn rename(object: &mut Object, from: &str, to: &str) {
    if let Some(value) = object.remove(from) {
        object.insert(to.into(), value);
    }
}

fn reword(object: &mut Object, key: &str, mut words: impl Iterator<Item = (&'static str, &'static str)>) {
    if let Some(word) = object.get_mut(key)
        && let Some((_, to)) = words.find(|(from, _)| word.as_str() == Some(from))
    {
        *word = to.into();
    }
}

fn changed(mut value: Value, change: impl FnOnce(&mut Object)) -> Value {
    if let Value::Object(object) = &mut value {
        change(object);
    }
    value
}
