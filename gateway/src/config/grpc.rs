//! `grpc_address`: where cards send gRPC clients.

use axum::http::uri::Authority;
use serde::Deserialize;
use url::Url;

#[derive(Clone, Default, Deserialize)]
#[serde(try_from = "String")]
pub(crate) enum GrpcAddress {
    /// The host and port of the gateway's URL. A gRPC address cannot have its path.
    #[default]
    SameHost,
    At(String),
    Unlisted,
}

impl GrpcAddress {
    /// `HOST:PORT`, for a gateway that callers reach at `url`.
    pub(crate) fn on_cards(self, url: &str) -> Option<String> {
        match self {
            Self::SameHost => {
                let url = Url::parse(url).ok()?;
                Some(format!("{}:{}", url.host_str()?, url.port_or_known_default()?))
            }
            Self::At(address) => Some(address),
            Self::Unlisted => None,
        }
    }
}

impl TryFrom<String> for GrpcAddress {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let text = text.trim().to_ascii_lowercase();
        let is_address = |parsed: Authority| !parsed.host().is_empty() && parsed.port_u16() > Some(0);
        if text == "off" {
            Ok(Self::Unlisted)
        } else if !text.contains('@') && text.parse().is_ok_and(is_address) {
            Ok(Self::At(text))
        } else {
            Err(
                "expected a host and a port with no scheme or path, such as \"grpc.example.com:443\", or \"off\"",
            )
        }
    }
}
