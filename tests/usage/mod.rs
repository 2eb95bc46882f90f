//! `hopgate usage`: what tasks cost, and what became of their pull requests.

mod pulls;
mod sums;

use serde_json::Value;

use crate::support::*;

/// These fields of each row of a report, and last of its total.
async fn usage(gateway: &Gateway, flags: &str, fields: &str) -> Value {
    let arguments = Vec::from_iter(["--json", "usage"].into_iter().chain(flags.split_whitespace()));
    let report = gateway.cli(&arguments).await.json();
    let rows = report["rows"].as_array().unwrap().iter().chain([&report["total"]]);
    rows.map(|row| Value::from_iter(fields.split(' ').map(|field| row[field].clone()))).collect()
}
