//! 0.3 to 1.0.

use serde_json::{Value, json};

use super::{FILE_FIELDS, Object, ROLES, STATES, WRAPPED_DATA, changed, rename, reword, within};
use crate::Method;

/// A 0.3 request's parameters as 1.0 has them.
pub fn params(method: Method, params: Value) -> Value {
    changed(params, |params| match method {
        Method::Send | Method::Stream => {
            within(params, "message", message);
            within(params, "configuration", configuration);
        }
        Method::CreatePush => {
            within(params, "pushNotificationConfig", webhook);
            if let Some(Value::Object(fields)) = params.remove("pushNotificationConfig") {
                params.extend(fields);
            }
        }
        Method::GetPush | Method::ListPush | Method::DeletePush => {
            rename(params, "id", "taskId");
            rename(params, "pushNotificationConfigId", "id");
        }
        Method::GetTask | Method::ListTasks | Method::Cancel | Method::Subscribe | Method::ExtendedCard => {}
    })
}

/// A 0.3 task, message or stream item as 1.0 answers `method`.
pub fn result(method: Method, result: Value) -> Value {
    let (wrapper, change): (&str, fn(&mut Object)) = match result.get("kind").and_then(Value::as_str) {
        Some("message") => ("message", message),
        Some("status-update") => ("statusUpdate", status_update),
        Some("artifact-update") => ("artifactUpdate", |update| within(update, "artifact", parts)),
        _ => ("task", task),
    };
    let result = changed(result, |object| {
        object.remove("kind");
        change(object);
    });
    if method == Method::Send || method.streams() { json!({ wrapper: result }) } else { result }
}

fn task(task: &mut Object) {
    within(task, "status", status);
    within(task, "history", message);
    within(task, "artifacts", parts);
}

fn status_update(update: &mut Object) {
    update.remove("final");
    within(update, "status", status);
}

fn status(status: &mut Object) {
    reword(status, "state", STATES.into_iter());
    within(status, "message", message);
    // 0.3 asks only for ISO 8601, and some servers leave the zone out.
    if status
        .get("timestamp")
        .and_then(Value::as_str)
        .is_some_and(|at| chrono::DateTime::parse_from_rfc3339(at).is_err())
    {
        status.remove("timestamp");
    }
}

fn message(message: &mut Object) {
    message.remove("kind");
    reword(message, "role", ROLES.into_iter());
    parts(message);
}

fn parts(owner: &mut Object) {
    within(owner, "parts", |part| {
        // A kind that 0.3 does not have must not pass as whatever else the part holds.
        if part.remove("kind").is_some_and(|kind| !matches!(kind.as_str(), Some("text" | "file" | "data"))) {
            part.clear();
        }
        if let Some(Value::Object(mut file)) = part.remove("file") {
            part.extend(
                FILE_FIELDS.iter().filter_map(|(old, new)| Some(((*new).to_owned(), file.remove(*old)?))),
            );
        }
        let mark =
            part.get_mut("metadata").and_then(Value::as_object_mut).and_then(|all| all.remove(WRAPPED_DATA));
        if let (Some(_), Some(data)) = (mark, part.get_mut("data"))
            && let Some(inner) = data.get_mut("value")
        {
            *data = inner.take();
        }
    });
}

fn configuration(configuration: &mut Object) {
    if let Some(blocking) = configuration.remove("blocking") {
        configuration
            .insert("returnImmediately".into(), blocking.as_bool().map_or(blocking, |wait| (!wait).into()));
    }
    within(configuration, "pushNotificationConfig", webhook);
    rename(configuration, "pushNotificationConfig", "taskPushNotificationConfig");
}

fn webhook(webhook: &mut Object) {
    within(webhook, "authentication", |authentication| {
        if let Some(schemes) = authentication.remove("schemes") {
            authentication
                .insert("scheme".into(), schemes.get(0).cloned().unwrap_or_else(|| "Bearer".into()));
        }
    });
}
