//! Sends a long list as JSON Lines, a page at a time.

use axum::{
    body::Body,
    http::header,
    response::{IntoResponse, Response},
};
use futures::{StreamExt, TryStreamExt, stream};
use hopgate_dispatch::Error;
use serde::Serialize;
use serde_json::json;

/// `fetch` gets the `cursor` of the last entry so far, and an empty page ends the list.
///
/// A failure on the way breaks the response off, so it cannot pass for complete.
pub(super) fn respond<T, Page>(
    first: Vec<T>,
    cursor: fn(&T) -> String,
    fetch: impl Fn(String) -> Page + Send + 'static,
) -> Response
where
    T: Serialize + Send + 'static,
    Page: Future<Output = Result<Vec<T>, Error>> + Send + 'static,
{
    let later = stream::try_unfold(first.last().map(cursor), move |after| {
        let page = after.map(&fetch);
        async move {
            let Some(page) = page else { return Ok::<_, Error>(None) };
            let page = page.await?;
            let next = page.last().map(cursor);
            Ok(Some((page, next)))
        }
    });
    let pages = stream::iter([Ok(first)]).chain(later);
    let lines =
        pages.map_ok(|page| page.iter().map(|entry| json!(entry).to_string() + "\n").collect::<String>());
    ([(header::CONTENT_TYPE, "application/jsonl")], Body::from_stream(lines)).into_response()
}
