//! 1.0 to 0.3.

use serde_json::{Value, json};

use super::{FILE_FIELDS, Object, ROLES, STATES, WRAPPED_DATA, changed, rename, reword, within};
use crate::Method;

/// The parameters of a 1.0 send, get, cancel or subscribe as 0.3 has them.
pub fn params(params: Value) -> Value {
    changed(params, |params| {
        within(params, "message", message);
        within(params, "configuration", |configuration| {
            let at_once = configuration.remove("returnImmediately") == Some(Value::Bool(true));
            configuration.insert("blocking".into(), (!at_once).into());
        });
    })
}

/// The 1.0 answer to `method` as 0.3 has it.
pub fn result(method: Method, mut result: Value) -> Value {
    match method {
        Method::Send | Method::Stream | Method::Subscribe => item(result, false),
        Method::GetTask | Method::Cancel => changed(result, task),
        Method::CreatePush | Method::GetPush => changed(result, webhook),
        Method::ListPush => {
            let configs = result.get_mut("configs").and_then(Value::as_array_mut).into_iter().flatten();
            configs.map(|config| changed(config.take(), webhook)).collect()
        }
        Method::DeletePush => Value::Null,
        Method::ListTasks | Method::ExtendedCard => result,
    }
}

/// A 1.0 stream item as 0.3 has it. `last` says that the stream closes after it.
pub fn item(item: Value, last: bool) -> Value {
    let Value::Object(wrapper) = item else { return item };
    let Some((kind, inner)) = wrapper.into_iter().next() else { return Value::Null };
    changed(inner, |inner| match kind.as_str() {
        "task" => task(inner),
        "message" => message(inner),
        "statusUpdate" => {
            inner.insert("kind".into(), "status-update".into());
            inner.insert("final".into(), last.into());
            within(inner, "status", status);
        }
        _ => {
            inner.insert("kind".into(), "artifact-update".into());
            within(inner, "artifact", parts);
        }
    })
}

fn task(task: &mut Object) {
    task.insert("kind".into(), "task".into());
    within(task, "status", status);
    within(task, "history", message);
    within(task, "artifacts", parts);
}

fn status(status: &mut Object) {
    reword(status, "state", STATES.into_iter().map(|(old, new)| (new, old)));
    within(status, "message", message);
}

fn message(message: &mut Object) {
    message.insert("kind".into(), "message".into());
    reword(message, "role", ROLES.into_iter().map(|(old, new)| (new, old)));
    parts(message);
}

fn parts(owner: &mut Object) {
    within(owner, "parts", |part| {
        let file: Object = FILE_FIELDS
            .iter()
            .filter_map(|(old, new)| Some(((*old).to_owned(), part.remove(*new)?)))
            .collect();
        let kind = ["text", "data"].into_iter().find(|key| part.contains_key(*key)).unwrap_or("file");
        part.insert("kind".into(), kind.into());
        if kind == "file" {
            part.insert("file".into(), file.into());
        }
        if let Some(data) = part.get_mut("data").filter(|data| !data.is_object()) {
            *data = json!({ "value": data.take() });
            if let Value::Object(metadata) = part.entry("metadata").or_insert_with(|| json!({})) {
                metadata.insert(WRAPPED_DATA.into(), true.into());
            }
        }
    });
}

fn webhook(config: &mut Object) {
    within(config, "authentication", |authentication| {
        rename(authentication, "scheme", "schemes");
        if let Some(scheme) = authentication.get_mut("schemes") {
            *scheme = json!([scheme.take()]);
        }
    });
    let task = config.remove("taskId").unwrap_or_default();
    let fields = std::mem::take(config);
    config.extend([("taskId".to_owned(), task), ("pushNotificationConfig".to_owned(), fields.into())]);
}
