//! `GET /admin/usage`, which `hopgate usage` and the dashboard call. Dispatch checks each caller's rights.

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{Query, State, rejection::QueryRejection},
    http::header,
    response::{IntoResponse, Response},
    routing::get,
};
use chrono::{DateTime, SubsecRound, TimeDelta, Utc};
use hopgate_dispatch::UsageGroup;
use serde::Deserialize;

use crate::{auth::Identity, error::ApiError, moment, state::Gateway, usage_csv};

const USUAL_PERIOD: TimeDelta = TimeDelta::days(7);

/// An empty value counts as none.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Options {
    since: String,
    until: String,
    by: String,
    format: String,
}

pub(crate) fn routes() -> Router<Arc<Gateway>> {
    Router::new().route("/admin/usage", get(usage))
}

async fn usage(
    State(gateway): State<Arc<Gateway>>,
    who: Identity,
    options: Result<Query<Options>, QueryRejection>,
) -> Result<Response, ApiError> {
    let Query(options) = options.map_err(|error| ApiError::invalid(error.body_text()))?;
    let by = match options.by.trim() {
        "" => UsageGroup::Agent,
        by => by.parse().map_err(|_| ApiError::invalid("`by` must be agent, client, repo, model or day"))?,
    };
    let is_csv = match options.format.trim().to_lowercase().as_str() {
        "" | "json" => false,
        "csv" => true,
        _ => return Err(ApiError::invalid("`format` must be json or csv")),
    };
    let now = Utc::now().trunc_subsecs(3);
    let read = |name: &str, text: &str, parse: fn(&str, DateTime<Utc>) -> Result<i64, moment::BadMoment>| {
        let given = (!text.trim().is_empty()).then(|| parse(text, now)).transpose();
        given.map(|millis| millis.map(time)).map_err(|error| ApiError::invalid(format!("`{name}`: {error}")))
    };
    let until = read("until", &options.until, moment::until)?;
    let since = read("since", &options.since, moment::since)?.unwrap_or(until.unwrap_or(now) - USUAL_PERIOD);

    let report = gateway.dispatcher.usage(&who.caller, by, since, until).await;
    let report = report.map_err(|error| gateway.refusal(error))?;
    if !is_csv {
        return Ok(Json(report).into_response());
    }
    let headers = [
        (header::CONTENT_TYPE, "text/csv; charset=utf-8"),
        (header::CONTENT_DISPOSITION, "attachment; filename=\"usage.csv\""),
    ];
    Ok((headers, usage_csv::render(&report).map_err(ApiError::internal)?).into_response())
}

/// RFC 3339 has no year after 9999.
fn time(millis: i64) -> DateTime<Utc> {
    DateTime::from_timestamp_millis(millis.min(253_402_300_799_999)).unwrap_or_default()
}
