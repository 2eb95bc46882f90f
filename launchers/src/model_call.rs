//! Reads what a trace is told of a model call out of its address, its request and its answer.

use std::time::SystemTime;

use serde::Deserialize;
use serde_json::Value;
use url::Url;

use crate::ModelCall;

impl ModelCall {
    /// A call that begins now, and counts as unanswered. `None` for a request such as one to count tokens.
    pub(crate) fn begin(url: &Url) -> Option<Self> {
        let last = url.path().trim_end_matches('/').rsplit('/').next()?;
        let (operation, provider, model) = match (last, last.rsplit_once(':')) {
            ("messages", _) => ("chat", "anthropic", None),
            ("responses" | "completions", _) => ("chat", "openai", None),
            (_, Some((model, "generateContent" | "streamGenerateContent"))) => {
                ("generate_content", "gcp.gen_ai", Some(model.to_owned()))
            }
            _ => return None,
        };
        let now = SystemTime::now();
        Some(Self {
            operation,
            provider,
            host: url.host_str()?.into(),
            port: url.port_or_known_default(),
            requested_model: model,
            model: None,
            start: now,
            end: now,
            usage: None,
            error: Some("unanswered".into()),
        })
    }

    /// Takes the model's name from a request's body. A large one that is streamed stays unread.
    pub(crate) fn read_request(&mut self, request: &reqwest::Request) {
        #[derive(Deserialize)]
        struct Named {
            model: String,
        }
        let body = request.body().and_then(reqwest::Body::as_bytes).unwrap_or_default();
        if let Ok(Named { model }) = serde_json::from_slice(body) {
            self.requested_model = Some(model);
        }
    }

    /// Takes the model's name from an answer, or from one of its events.
    pub(crate) fn read_answer(&mut self, event: &Value) {
        let places = ["/model", "/message/model", "/response/model", "/modelVersion"];
        if let Some(model) = places.into_iter().find_map(|place| event.pointer(place)?.as_str()) {
            self.model = Some(model.into());
        }
    }

    pub(crate) fn ended(self) -> Self {
        Self { end: SystemTime::now(), ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_request_for_an_answer_is_a_model_call() {
        let call = |path: &str| {
            let call = ModelCall::begin(&format!("https://m{path}").parse().unwrap())?;
            Some((call.provider, call.requested_model))
        };
        assert_eq!(call("/v1/messages?beta=true"), Some(("anthropic", None)));
        assert_eq!(call("/v1/responses"), Some(("openai", None)));
        assert_eq!(call("/v1/chat/completions/"), Some(("openai", None)));
        assert_eq!(
            call("/v1beta/models/flash:streamGenerateContent?alt=sse"),
            Some(("gcp.gen_ai", Some("flash".into())))
        );
        for other in ["/v1/messages/count_tokens", "/v1beta/models/flash:countTokens", "/v1/models", "/"] {
            assert_eq!(call(other), None, "{other}");
        }
    }
}
