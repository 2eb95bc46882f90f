//! The published agents and their cards.
//!
//! Each card is signed once, at a start or a reload. Its URLs come from the config alone,
//! never from a request's headers.

use axum::{
    body::Bytes,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
};
use hopgate_agent_cards::{Card, Security, Signer, SigningError, Skill, Version};
use hopgate_dispatch::{Caller, Scope, may_use_agent, may_use_skill};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{
    config::{AgentConfig, SCOPES, suggestion},
    error::ApiError,
};

/// A card needs a skill, so an agent with none configured shows this one. Naming it changes nothing.
const GENERAL_SKILL: &str = "general";

/// A document in the two forms that clients ask for.
pub(crate) struct Document {
    current: (Bytes, String),
    both: (Bytes, String),
    made: String,
}

impl Document {
    fn new(current: &Value, both: &Value) -> Self {
        let tagged = |json: &Value| {
            let body = json.to_string();
            let tag = format!("\"{:.32}\"", hex::encode(Sha256::digest(&body)));
            (body.into(), tag)
        };
        let made = chrono::Utc::now().to_rfc2822().replace("+0000", "GMT");
        Self { current: tagged(current), both: tagged(both), made }
    }

    /// `version` is the one that the request names.
    pub(crate) fn respond(&self, version: Option<Version>, request: &HeaderMap) -> Response {
        let (body, tag) = if version == Some(Version::V1) { &self.current } else { &self.both };
        let headers = [
            (header::CACHE_CONTROL, "public, max-age=300"),
            (header::VARY, "A2A-Version"),
            (header::ETAG, tag),
            (header::LAST_MODIFIED, &self.made),
            (header::ACCESS_CONTROL_ALLOW_ORIGIN, "*"),
        ];
        let held = request.get(header::IF_NONE_MATCH).and_then(|tags| tags.to_str().ok());
        if held.is_some_and(|tags| tags.contains(tag.as_str()) || tags == "*") {
            return (StatusCode::NOT_MODIFIED, headers).into_response();
        }
        (headers, [(header::CONTENT_TYPE, "application/json")], body.clone()).into_response()
    }
}

/// One published agent.
pub(crate) struct Published {
    pub(crate) card: Card,
    /// Whether the skills on the card are configured ones, which a client's `skills` can narrow.
    has_skills: bool,
    pub(crate) document: Document,
}

pub(crate) struct Directory {
    agents: Vec<Published>,
    /// It has its routes and its card, but is not listed.
    built_in_loop: Published,
    pub(crate) listing: Document,
    pub(crate) default_agent: String,
    signer: Signer,
}

impl Directory {
    pub(crate) fn new(
        agents: &[AgentConfig],
        default_agent: String,
        url: &str,
        grpc_address: Option<&str>,
        security: &[Security],
        advertised_scopes: &[String],
        signer: Signer,
    ) -> Result<Self, SigningError> {
        let (mut published, mut current, mut both) = (Vec::new(), Vec::new(), Vec::new());
        let publish = |agent| {
            let mut card = describe(agent, url, security);
            card.grpc_address = grpc_address.map(str::to_owned);
            if !advertised_scopes.is_empty() {
                card.required_scopes = advertised_scopes.to_vec();
            }
            let rendered = (card.render(Version::V1, &signer)?, card.render(Version::V03, &signer)?);
            let document = Document::new(&rendered.0, &rendered.1);
            Ok::<_, SigningError>((
                Published { card, has_skills: !agent.skills.is_empty(), document },
                rendered,
            ))
        };
        let unlisted = AgentConfig::built_in_loop();
        let (built_in_loop, _) = publish(&unlisted)?;
        for agent in agents {
            let (agent, rendered) = publish(agent)?;
            published.push(agent);
            current.push(rendered.0);
            both.push(rendered.1);
        }
        let listing = Document::new(&json!({ "agents": current }), &json!({ "agents": both }));
        Ok(Self { agents: published, built_in_loop, listing, default_agent, signer })
    }

    pub(crate) fn find(&self, name: &str) -> Result<&Published, ApiError> {
        self.agents
            .iter()
            .chain([&self.built_in_loop])
            .find(|agent| agent.card.name.eq_ignore_ascii_case(name))
            .ok_or_else(|| {
                let nearest = suggestion(name, self.agents.iter().map(|agent| agent.card.name.as_str()));
                ApiError::http(
                    StatusCode::NOT_FOUND,
                    format!("there is no agent named `{name:.80}`; {nearest}"),
                )
            })
    }

    /// The cards of the agents that `caller` may use, each with only the skills that it may use.
    pub(crate) fn usable_by<'a>(&'a self, caller: &'a Caller) -> impl Iterator<Item = Card> + 'a {
        self.agents.iter().filter_map(|agent| agent.card_for(caller))
    }

    /// The card that shows what this caller may use.
    pub(crate) fn extended(
        &self,
        agent: &Published,
        caller: &Caller,
        version: Version,
    ) -> Result<Value, ApiError> {
        let forbidden = || format!("this client may not use the agent `{}`", agent.card.name);
        let mut card =
            agent.card_for(caller).ok_or_else(|| ApiError::http(StatusCode::FORBIDDEN, forbidden()))?;
        let rights = [
            ("client", json!(caller.client)),
            ("scopes", Value::from_iter(caller.scopes.iter().map(ToString::to_string))),
            ("agents", Value::from_iter(self.usable_by(caller).map(|card| card.name))),
            ("repos", json!(caller.repos)),
        ];
        let filled =
            rights.into_iter().filter(|(_, value)| value.as_array().is_none_or(|list| !list.is_empty()));
        card.extension.extend(filled.map(|(key, value)| (key.to_owned(), value)));
        card.render(version, &self.signer).map_err(ApiError::internal)
    }
}

impl Published {
    /// Whether `skill` is the one that stands for the whole agent.
    pub(crate) fn is_general(&self, skill: &str) -> bool {
        !self.has_skills && skill.eq_ignore_ascii_case(GENERAL_SKILL)
    }

    fn card_for(&self, caller: &Caller) -> Option<Card> {
        let mut card = self.card.clone();
        card.skills.retain(|skill| {
            if self.has_skills { may_use_skill(caller, &skill.id) } else { caller.skills.is_none() }
        });
        (may_use_agent(caller, &card.name) && !card.skills.is_empty()).then_some(card)
    }
}

fn describe(agent: &AgentConfig, url: &str, security: &[Security]) -> Card {
    let (version, url) = (env!("CARGO_PKG_VERSION").into(), format!("{url}/agents/{}", agent.name));
    let mut card = Card::new(agent.name.clone(), agent.description.clone(), version, url);
    card.skills = agent.skills.clone();
    if card.skills.is_empty() {
        card.skills.push(Skill::new(
            GENERAL_SKILL.into(),
            agent.description.clone(),
            vec![agent.launcher.clone()],
        ));
    }
    if agent.unsandboxed() {
        card.description.push_str(" It runs without a sandbox.");
        card.extension.insert("sandbox".into(), "off".into());
    }
    card.security = security.to_vec();
    card.scopes = SCOPES.map(|(scope, permits)| (scope.to_string(), permits.to_owned())).into();
    card.required_scopes = [Scope::Read, Scope::Execute, Scope::Write].map(|scope| scope.to_string()).into();
    card
}
