//! Builds an agent's card: pure 1.0, or the one that clients of both versions read.
//!
//! Cards hold no empty and no default values. Verifiers disagree on whether those are signed.

use serde_json::{Map, Value, json};

use crate::{EXTENSION_URI, Signer, SigningError, Version};

/// What a card says. Start from [`Card::new`] and set the other fields.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Card {
    /// The agent's name.
    pub name: String,
    /// What it is.
    pub description: String,
    /// The server's own version.
    pub version: String,
    /// Where JSON-RPC and HTTP+JSON are served.
    pub url: String,
    /// Where gRPC is served, as `HOST:PORT`. Calls there give the agent's name as their `tenant`.
    pub grpc_address: Option<String>,
    /// What it can do. A card needs at least one.
    pub skills: Vec<Skill>,
    /// The ways to get in. Any one is enough.
    pub security: Vec<Security>,
    /// Every scope, with what it permits.
    pub scopes: Vec<(String, String)>,
    /// The scopes that a client should ask for.
    pub required_scopes: Vec<String>,
    /// The parameters of the task extension.
    pub extension: Map<String, Value>,
}

impl Card {
    /// A card with no skills, no security and no extension parameters yet.
    pub fn new(name: String, description: String, version: String, url: String) -> Self {
        Self { name, description, version, url, ..Self::default() }
    }
}

/// One thing that an agent can do.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Skill {
    /// What a message names it by.
    pub id: String,
    /// What it does.
    pub description: String,
    /// Keywords. A skill needs at least one.
    pub tags: Vec<String>,
}

impl Skill {
    /// Makes a skill.
    pub fn new(id: String, description: String, tags: Vec<String>) -> Self {
        Self { id, description, tags }
    }
}

/// A way to authenticate.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Security {
    /// A bearer token that the caller was given.
    Bearer,
    /// OAuth's client credentials grant.
    ClientCredentials {
        /// Where tokens are issued.
        token_url: String,
    },
    /// A token of an OpenID Connect provider.
    OpenId {
        /// The scheme's name on the card.
        name: String,
        /// The provider's discovery document.
        discovery_url: String,
    },
}

/// A security scheme: its name, its fields, and what 1.0 and 0.3 call its type.
struct Scheme<'a> {
    name: &'a str,
    fields: Value,
    wrapper: &'static str,
    legacy_type: &'static str,
}

impl Card {
    /// The signed card for a client of `version`. The one for 0.3 is a valid 1.0 card too.
    pub fn render(&self, version: Version, signer: &Signer) -> Result<Value, SigningError> {
        let mut card = self.current(version);
        // A 1.0 client drops the 0.3 keys before it verifies, so each reading gets its own signature.
        let mut signatures = vec![signer.sign(&card)?];
        if version == Version::V03 {
            merge(&mut card, self.legacy());
            signatures.insert(0, signer.sign(&card)?);
        }
        merge(&mut card, json!({ "signatures": signatures }));
        Ok(card)
    }

    fn current(&self, reader: Version) -> Value {
        let mut interfaces = vec![("JSONRPC", Version::V1), ("HTTP+JSON", Version::V1)];
        interfaces.extend((reader == Version::V03).then_some(("JSONRPC", Version::V03)));
        let interfaces = interfaces
            .into_iter()
            .map(|(binding, version)| json!({ "url": self.url, "protocolBinding": binding, "protocolVersion": version }));
        // It comes last, as a client takes the first that it speaks and a proxy may not pass gRPC on.
        let grpc = self.grpc_address.iter().map(|address| {
            json!({ "url": address, "protocolBinding": "GRPC", "protocolVersion": Version::V1, "tenant": self.name })
        });
        let skills = self.skills.iter().map(
            |skill| json!({ "id": skill.id, "name": skill.id, "description": skill.description, "tags": skill.tags }),
        );
        let mut extension = json!({
            "uri": EXTENSION_URI,
            "description": "A message's metadata.hopgate may name repo, issue, ref, model, effort, skill and hop.",
        });
        if !self.extension.is_empty() {
            merge(&mut extension, json!({ "params": self.extension }));
        }
        let schemes = self.schemes().map(|scheme| (scheme.name, json!({ scheme.wrapper: scheme.fields })));
        let requirements = self
            .schemes()
            .map(|scheme| json!({ "schemes": { scheme.name: { "list": self.required_scopes } } }));
        let modes = ["text/plain", "application/json", "application/octet-stream"];
        json!({
            "name": self.name,
            "description": self.description,
            "version": self.version,
            "supportedInterfaces": Value::from_iter(interfaces.chain(grpc)),
            "capabilities": {
                "streaming": true,
                "pushNotifications": true,
                "extendedAgentCard": true,
                "extensions": [extension],
            },
            "defaultInputModes": modes,
            "defaultOutputModes": modes,
            "skills": Value::from_iter(skills),
            "securitySchemes": Value::from_iter(schemes),
            "securityRequirements": Value::from_iter(requirements),
        })
    }

    /// The keys that only 0.3 reads.
    fn legacy(&self) -> Value {
        let schemes = self.schemes().map(|mut scheme| {
            merge(&mut scheme.fields, json!({ "type": scheme.legacy_type }));
            (scheme.name, scheme.fields)
        });
        json!({
            "url": self.url,
            "preferredTransport": "JSONRPC",
            "protocolVersion": "0.3.0",
            "supportsAuthenticatedExtendedCard": true,
            "securitySchemes": Value::from_iter(schemes),
            "security": Value::from_iter(self.schemes().map(|scheme| json!({ scheme.name: self.required_scopes }))),
        })
    }

    fn schemes(&self) -> impl Iterator<Item = Scheme<'_>> {
        self.security.iter().map(|security| match security {
            Security::Bearer => Scheme {
                name: "bearer",
                fields: json!({ "scheme": "bearer" }),
                wrapper: "httpAuthSecurityScheme",
                legacy_type: "http",
            },
            Security::ClientCredentials { token_url } => Scheme {
                name: "oauth",
                fields: json!({ "flows": { "clientCredentials": {
                    "tokenUrl": token_url,
                    "scopes": Value::from_iter(self.scopes.iter().cloned()),
                }}}),
                wrapper: "oauth2SecurityScheme",
                legacy_type: "oauth2",
            },
            Security::OpenId { name, discovery_url } => Scheme {
                name,
                fields: json!({ "openIdConnectUrl": discovery_url }),
                wrapper: "openIdConnectSecurityScheme",
                legacy_type: "openIdConnect",
            },
        })
    }
}

fn merge(into: &mut Value, more: Value) {
    match (into, more) {
        (Value::Object(into), Value::Object(more)) => {
            for (key, value) in more {
                merge(into.entry(key).or_insert(Value::Null), value);
            }
        }
        (into, more) => *into = more,
    }
}
