//! Turns text into vectors, with whichever model the operator chose.

use std::path::{Path, PathBuf};

use secrecy::{ExposeSecret, SecretString};

use crate::{Error, endpoint::Endpoint};

/// Where vectors come from.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Source {
    /// Nowhere: search goes by words alone.
    Off,
    /// all-MiniLM-L6-v2, fetched once from the model hub at this address.
    Hub(String),
    /// A BERT sentence model in this folder.
    Folder(PathBuf),
    /// An OpenAI-compatible API.
    Endpoint {
        /// The address that `/embeddings` is added to.
        base_url: String,
        /// The model to ask for.
        model: String,
        /// Sent as a bearer token.
        api_key: Option<SecretString>,
    },
}

impl Default for Source {
    fn default() -> Self {
        Self::Hub("https://huggingface.co".into())
    }
}

/// Two endpoints are equal only if their keys are too.
impl PartialEq for Source {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Off, Self::Off) => true,
            (Self::Hub(own), Self::Hub(other)) => own == other,
            (Self::Folder(own), Self::Folder(other)) => own == other,
            (
                Self::Endpoint { base_url, model, api_key },
                Self::Endpoint { base_url: other_url, model: other_model, api_key: other_key },
            ) => {
                let [key, other_key] =
                    [api_key, other_key].map(|key| key.as_ref().map(|it| it.expose_secret()));
                (base_url, model, key) == (other_url, other_model, other_key)
            }
            (Self::Off | Self::Hub(_) | Self::Folder(_) | Self::Endpoint { .. }, _) => false,
        }
    }
}

/// The vectors of some texts, in their order.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Embeddings {
    /// Names the model. Vectors under different names cannot be compared.
    pub model: String,
    /// All of one length.
    pub vectors: Vec<Vec<f32>>,
}

/// A model that is neither fetched nor loaded before its first use.
pub struct Embedder(Kind);

enum Kind {
    None(Error),
    Endpoint(Endpoint),
    #[cfg(feature = "local-model")]
    Local(crate::local::Local),
}

impl Embedder {
    /// A model from the hub is kept under `downloads`.
    #[cfg_attr(not(feature = "local-model"), expect(unused_variables))]
    pub fn new(source: Source, downloads: &Path) -> Result<Self, Error> {
        Ok(Self(match source {
            Source::Off => Kind::None(Error::Off),
            Source::Endpoint { base_url, model, api_key } => {
                Kind::Endpoint(Endpoint::new(&base_url, model, api_key)?)
            }
            #[cfg(feature = "local-model")]
            Source::Hub(hub) => Kind::Local(crate::local::Local::from_hub(&hub, downloads)),
            #[cfg(feature = "local-model")]
            Source::Folder(folder) => Kind::Local(crate::local::Local::from_folder(folder)),
            #[cfg(not(feature = "local-model"))]
            Source::Hub(_) | Source::Folder(_) => Kind::None(Error::NotBuilt),
        }))
    }

    /// Waits for a model to load, but never for a download: that goes on in the background, and until it
    /// ends the answer is [`Error::Fetching`].
    pub async fn embed(&self, texts: Vec<String>) -> Result<Embeddings, Error> {
        match &self.0 {
            Kind::None(why) => Err(why.clone()),
            Kind::Endpoint(endpoint) => endpoint.embed(&texts).await,
            #[cfg(feature = "local-model")]
            Kind::Local(local) => local.embed(texts).await,
        }
    }

    /// A slow failure is repeated for a while without trying. This makes the next call try.
    pub async fn forget_failure(&self) {
        match &self.0 {
            Kind::None(_) => {}
            Kind::Endpoint(endpoint) => endpoint.forget_failure().await,
            #[cfg(feature = "local-model")]
            Kind::Local(local) => local.forget_failure().await,
        }
    }
}

/// The innermost cause of a failed request. It says the most, and holds no address.
pub(crate) fn cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endpoint_with_another_key_is_another_source() {
        let endpoint = |key: &str| Source::Endpoint {
            base_url: "http://h".into(),
            model: "m".into(),
            api_key: Some(key.into()),
        };
        assert_eq!(endpoint("one"), endpoint("one"));
        assert_ne!(endpoint("one"), endpoint("two"));
    }
}
