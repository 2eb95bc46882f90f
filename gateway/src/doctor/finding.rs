//! The result of one check.

use hopgate_launchers::Failure;
use serde::Serialize;

#[derive(Serialize)]
pub(super) struct Finding {
    pub(super) status: Status,
    pub(super) subject: String,
    pub(super) found: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) remedy: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Status {
    Ok,
    /// It works, and the operator should know.
    Warning,
    Failed,
}

impl Finding {
    pub(super) fn ok(subject: &str, found: impl Into<String>) -> Self {
        Self { status: Status::Ok, subject: subject.to_owned(), found: found.into(), remedy: None }
    }

    pub(super) fn warning(subject: &str, found: impl Into<String>) -> Self {
        Self { status: Status::Warning, ..Self::ok(subject, found) }
    }

    pub(super) fn failed(subject: &str, found: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { status: Status::Failed, remedy: Some(remedy.into()), ..Self::ok(subject, found) }
    }

    pub(super) fn of(subject: &str, failure: Failure) -> Self {
        Self::failed(subject, failure.reason, failure.remedy)
    }
}
