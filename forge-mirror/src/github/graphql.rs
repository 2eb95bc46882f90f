//! Asks GitHub's GraphQL API for the few things that its REST API lacks.

use hopgate_refs::RepoRef;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    client::{GitHub, scope_of},
    server::Result,
};
use crate::{error::ForgeError, http, render::cut};

/// It comes with the status 200 even when it is a refusal.
#[derive(Deserialize)]
struct Reply<T> {
    data: Option<T>,
    #[serde(default)]
    errors: Vec<Problem>,
}

#[derive(Deserialize)]
struct Problem {
    #[serde(default, rename = "type")]
    kind: String,
    message: String,
}

/// What is not found is `null` in the answer to a query, and an error of a mutation.
pub(super) async fn ask<T: DeserializeOwned>(
    hub: &GitHub,
    repo: &RepoRef,
    query: &str,
    variables: Value,
) -> Result<T> {
    let mut call =
        hub.server.graphql(scope_of(repo)?).asking(json!({ "query": query, "variables": variables }));
    let is_mutation = query.starts_with("mutation");
    call.is_write = is_mutation;
    let response = hub.send(call).await?;
    let headers = response.headers().clone();
    let Reply { data, errors } = http::json::<Reply<T>>(response).await?;
    let Some(problem) = errors.into_iter().find(|problem| is_mutation || problem.kind != "NOT_FOUND") else {
        return data.ok_or(ForgeError::NotFound);
    };
    let message = cut(&problem.message, 300).to_owned();
    Err(match &*problem.kind {
        "RATE_LIMITED" | "RATE_LIMIT" => hub.account.limits.hit(&headers),
        "NOT_FOUND" => ForgeError::NotFound,
        "FORBIDDEN" | "INSUFFICIENT_SCOPES" => ForgeError::Forbidden(message),
        _ if message.starts_with("Something went wrong") => {
            ForgeError::Busy { status: 502, retry_after: None }
        }
        _ => ForgeError::Refused { status: 422, message },
    })
}
