//! Reads from another server's card, of either version, where and how to call it.

use serde_json::Value;

use crate::Version;

/// How calls travel.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Binding {
    /// JSON-RPC, with SSE for streams.
    JsonRpc,
    /// HTTP+JSON.
    Rest,
}

/// One way to call an agent.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Endpoint {
    /// The interface's URL.
    pub url: String,
    /// Its binding.
    pub binding: Binding,
    /// Its version.
    pub version: Version,
    /// What every request has to name as its `tenant`.
    pub tenant: Option<String>,
    /// Whether the agent streams. If not, a client polls.
    pub streaming: bool,
}

impl Endpoint {
    /// An endpoint that streams and has no tenant.
    pub fn new(url: impl Into<String>, binding: Binding, version: Version) -> Self {
        Self { url: url.into(), binding, version, tenant: None, streaming: true }
    }

    /// The card's first 1.0 interface that we speak, else its 0.3 JSON-RPC one.
    pub fn of(card: &Value) -> Option<Self> {
        let listed = |key| card.get(key).and_then(Value::as_array).into_iter().flatten();
        let current = listed("supportedInterfaces").filter_map(|interface| {
            let version = Version::parse(text(interface, "protocolVersion").unwrap_or("1.0"))?;
            Self::read(interface, text(interface, "protocolBinding")?, version)
        });
        let preferred = Self::read(card, text(card, "preferredTransport").unwrap_or("JSONRPC"), Version::V03);
        let additional = listed("additionalInterfaces")
            .filter_map(|interface| Self::read(interface, text(interface, "transport")?, Version::V03));
        let best =
            current.chain(preferred).chain(additional).min_by_key(|found| found.version != Version::V1)?;
        Some(Self { streaming: card.pointer("/capabilities/streaming") == Some(&Value::Bool(true)), ..best })
    }

    fn read(interface: &Value, binding: &str, version: Version) -> Option<Self> {
        let binding = match (binding.to_ascii_uppercase().as_str(), version) {
            ("JSONRPC", _) => Binding::JsonRpc,
            ("HTTP+JSON", Version::V1) => Binding::Rest,
            _ => return None,
        };
        let tenant = text(interface, "tenant").map(str::to_owned);
        Some(Self { tenant, ..Self::new(text(interface, "url")?, binding, version) })
    }
}

fn text<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object.get(key)?.as_str().filter(|text| !text.is_empty())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_newest_interface_that_we_speak_wins() {
        let card = json!({ "url": "https://a.example/old", "supportedInterfaces": [
            { "url": "a.example:443", "protocolBinding": "GRPC", "protocolVersion": "1.0" },
            { "url": "https://a.example/old", "protocolBinding": "JSONRPC", "protocolVersion": "0.3" },
            { "url": "https://a.example/rest", "protocolBinding": "HTTP+JSON", "protocolVersion": "1.0" },
        ]});
        let found = Endpoint::of(&card).unwrap();
        assert_eq!(
            (found.url.as_str(), found.binding, found.streaming),
            ("https://a.example/rest", Binding::Rest, false)
        );

        let old = json!({ "url": "https://a.example/old", "capabilities": { "streaming": true } });
        assert_eq!(
            Endpoint::of(&old),
            Some(Endpoint::new("https://a.example/old", Binding::JsonRpc, Version::V03))
        );
        assert_eq!(Endpoint::of(&json!({ "url": "a.example:443", "preferredTransport": "GRPC" })), None);
    }
}
