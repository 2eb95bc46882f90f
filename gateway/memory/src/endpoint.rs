//! Asks an OpenAI-compatible `/embeddings` endpoint.
//!
//! Errors reach agents, so they never quote the endpoint's answer, which may repeat the key.

use std::time::{Duration, Instant};

use reqwest::{Client, Response, Url, redirect::Policy};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Mutex;

use crate::{Embeddings, Error, embedder::cause, vectors::MOST_DIMENSIONS};

const TIMEOUT: Duration = Duration::from_secs(30);
/// After a timeout, searches go by words for this long, so that not each of them waits again.
const COOLDOWN: Duration = Duration::from_secs(60);
const LARGEST_ANSWER: usize = 16 << 20;

pub(crate) struct Endpoint {
    client: Client,
    url: Url,
    model: String,
    api_key: Option<SecretString>,
    timed_out: Mutex<Option<Instant>>,
}

impl Endpoint {
    pub(crate) fn new(base_url: &str, model: String, api_key: Option<SecretString>) -> Result<Self, Error> {
        let url = Url::parse(base_url.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = url.ok_or_else(|| Error::Endpoint("has no http or https address".into()))?;
        let path = match url.path().trim_end_matches('/') {
            "" => "/v1/embeddings".to_owned(),
            path => format!("{}/embeddings", path.trim_end_matches("/embeddings")),
        };
        url.set_path(&path);
        let client = Client::builder().timeout(TIMEOUT).redirect(Policy::none()).build();
        let client = client.map_err(|error| Error::Endpoint(format!("has no client: {}", cause(error))))?;
        Ok(Self { client, url, model, api_key, timed_out: Mutex::default() })
    }

    pub(crate) async fn embed(&self, texts: &[String]) -> Result<Embeddings, Error> {
        let too_slow = || Error::Endpoint(format!("did not answer within {} seconds", TIMEOUT.as_secs()));
        if self.timed_out.lock().await.is_some_and(|at| at.elapsed() < COOLDOWN) {
            return Err(too_slow());
        }
        let mut request =
            self.client.post(self.url.clone()).json(&json!({ "model": self.model, "input": texts }));
        if let Some(key) = &self.api_key {
            request = request.bearer_auth(key.expose_secret());
        }
        let answered = async {
            let response = request.send().await?;
            Ok::<_, reqwest::Error>((response.status().as_u16(), body(response).await?))
        };
        let vectors = match answered.await {
            Ok((200, body)) => parse(&body, texts.len())
                .ok_or_else(|| Error::Endpoint("did not answer with one vector for each text".into()))?,
            Ok((status @ (400 | 413 | 422), _)) => return Err(Error::Refused(status)),
            Ok((status, _)) => return Err(Error::Endpoint(format!("answered HTTP {status}"))),
            Err(error) if error.is_timeout() => {
                *self.timed_out.lock().await = Some(Instant::now());
                return Err(too_slow());
            }
            Err(error) => return Err(Error::Endpoint(format!("cannot be reached: {}", cause(error)))),
        };
        // Some servers take any name, so a change of model may show only in the length.
        Ok(Embeddings { model: format!("{}:{}", self.model, vectors.first().map_or(0, Vec::len)), vectors })
    }

    pub(crate) async fn forget_failure(&self) {
        *self.timed_out.lock().await = None;
    }
}

/// Stops reading at the limit, which leaves JSON that does not parse.
async fn body(mut response: Response) -> reqwest::Result<Vec<u8>> {
    let mut body = Vec::new();
    while body.len() < LARGEST_ANSWER
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

fn parse(body: &[u8], expected: usize) -> Option<Vec<Vec<f32>>> {
    #[derive(Deserialize)]
    struct Answer {
        data: Vec<Item>,
    }
    #[derive(Deserialize)]
    struct Item {
        #[serde(default)]
        index: usize,
        embedding: Vec<f32>,
    }
    let mut items = serde_json::from_slice::<Answer>(body).ok()?.data;
    items.sort_by_key(|item| item.index);
    let length = items.first()?.embedding.len();
    let sound = |item: &Item| item.embedding.len() == length && item.embedding.iter().all(|x| x.is_finite());
    (items.len() == expected && (1..=MOST_DIMENSIONS).contains(&length) && items.iter().all(sound))
        .then(|| items.into_iter().map(|item| item.embedding).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_address_may_be_written_as_people_write_it() {
        for typed in ["http://h", "http://h/", "http://h/v1", " http://h/v1/ ", "http://h/v1/embeddings"] {
            let endpoint = Endpoint::new(typed, "m".into(), None).unwrap();
            assert_eq!(endpoint.url.as_str(), "http://h/v1/embeddings", "{typed}");
        }
        assert!(Endpoint::new("localhost:11434", "m".into(), None).is_err());
    }

    #[test]
    fn vectors_are_put_in_the_order_of_their_texts() {
        let body = br#"{"data": [{"index": 1, "embedding": [0, 1]}, {"index": 0, "embedding": [1, 0]}]}"#;
        assert_eq!(parse(body, 2), Some(vec![vec![1.0, 0.0], vec![0.0, 1.0]]));
    }

    #[test]
    fn an_answer_that_does_not_fit_the_texts_is_refused() {
        for data in [
            r#"[]"#,
            r#"[{"embedding": [1]}]"#,
            r#"[{"embedding": []}, {"embedding": []}]"#,
            r#"[{"embedding": [1]}, {"embedding": [1, 2]}]"#,
            r#"[{"embedding": [1]}, {"embedding": [1e300]}]"#,
            r#"[{"embedding": "AAAA"}, {"embedding": "AAAA"}]"#,
        ] {
            assert_eq!(parse(format!(r#"{{"data": {data}}}"#).as_bytes(), 2), None, "{data}");
        }
    }
}
