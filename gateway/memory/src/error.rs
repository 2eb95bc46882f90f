//! Why there is no embedding. Word search works in every one of these cases.

/// Why text could not be embedded.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The operator wants no model.
    #[error("no sentence model is configured")]
    Off,
    /// The Cargo feature `local-model` is off.
    #[error(
        "this build has no sentence model; build with the feature `local-model`, or set `memory.base_url`"
    )]
    NotBuilt,
    /// The model is on its way.
    #[error("the sentence model is being fetched ({} of {} MB)", done / 1_000_000, total.div_ceil(1_000_000))]
    Fetching {
        /// How many bytes have arrived.
        done: u64,
        /// How many there are.
        total: u64,
    },
    /// The download failed.
    #[error(
        "the sentence model could not be fetched: {0}; run `hopgate memory index` to try again, \
         or set `memory.model_dir` to a copy"
    )]
    Fetch(String),
    /// The model's files cannot be run.
    #[error(
        "the sentence model cannot be used: {0}; its folder needs the config.json, tokenizer.json and \
         model.safetensors of a BERT model"
    )]
    Model(String),
    /// The endpoint is down or misconfigured.
    #[error("the embeddings endpoint {0}; check `base_url`, `model` and `api_key` under `[memory]`")]
    Endpoint(String),
    /// The endpoint works, but not for these texts.
    #[error("the embeddings endpoint refused the text with HTTP {0}")]
    Refused(u16),
}
