//! `[clients.NAME]` and `[[issuers]]`: who may call, and with what rights.

use hopgate_dispatch::{Caller, CallerKind, Scope};
use jsonwebtoken::{Algorithm, AlgorithmFamily};
use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use super::{
    agents::AgentConfig,
    limits::BudgetTable,
    resolver::{Named, Resolver},
    sign_on::{SignOnConfig, SignOnTable},
    source::{ConfigError, suggestion},
    values::{Address, List, Name, Secret, Spanned, Word},
};

/// The client that mentions run as. It has no credentials.
pub(super) const FORGE: &str = "forge";
/// The client that triggers run as. In a config with no trigger, one with credentials may have this name too.
pub(super) const TRIGGERS: &str = "triggers";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ClientTable {
    /// A fixed bearer token.
    token: Option<Secret>,
    /// For `/oauth/token`, with the client's name as its id.
    secret: Option<Secret>,
    /// Whose tokens from an outside issuer stand for this client.
    subject: Option<String>,
    /// Whose tokens from an outside issuer stand for this client.
    #[serde(default)]
    groups: List<String>,
    /// Whose tokens from an outside issuer stand for this client.
    #[serde(default)]
    roles: List<String>,
    /// Which issuer's, when there are several. Default: the only one.
    issuer: Option<Spanned<Address>>,
    /// A `person`'s message resets a thread's hop count. An `agent`'s is a hop. Default: `"service"`.
    #[serde(default)]
    kind: Word<CallerKind>,
    /// `agent:admin` adds pause, hops, approvals, the audit and every client's tasks. Default:
    /// `agent:read`, `agent:execute`, `agent:write`.
    scopes: Option<Spanned<List<String>>>,
    /// Names, or patterns with `*`. A client with `skills` cannot go without one. Default: all.
    agents: Option<Spanned<List<String>>>,
    /// Names, or patterns with `*`. A client with `skills` cannot go without one. Default: all.
    skills: Option<Spanned<List<String>>>,
    /// Such as `"acme/*"`, or `"hub:acme/*"` on `[forges.hub]`. Default: none.
    repos: Option<List<String>>,
    /// A minute's worth may come at once. Default: 0, no limit.
    #[serde(default)]
    requests_per_minute: u32,
    /// Its other tasks queue. Default: 0, no limit.
    #[serde(default)]
    max_concurrent: u32,
    /// Per day. Default: none.
    #[serde(default)]
    budget: BudgetTable,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct IssuerTable {
    /// The tokens' `iss`. HTTPS, or plain HTTP on loopback.
    url: Spanned<String>,
    /// One, or a list. With `dashboard` it may be left out, and then no bearer token of this issuer is accepted.
    audience: Option<Spanned<List<String>>>,
    /// More values of `iss` that the same keys sign. Default: none.
    #[serde(default)]
    aliases: List<String>,
    /// Default: found by discovery.
    jwks_url: Option<Spanned<Address>>,
    /// Never HMAC or `none`. Default: RS, PS and ES ones, and EdDSA.
    algorithms: Option<Spanned<List<String>>>,
    /// Default: `"sub"`.
    subject_claim: Option<String>,
    /// Claim paths may be dotted. Default: `scope`, `scp`, `permissions`, `roles`.
    scope_claims: Option<List<String>>,
    /// A group's leading `/` does not count. Default: `groups`.
    group_claims: Option<List<String>>,
    /// Default: `roles`, `realm_access.roles`.
    role_claims: Option<List<String>>,
    /// The client for tokens that fit no other. Default: none.
    default_client: Option<Spanned<Name>>,
    /// Lets people sign in to the dashboard with this issuer. Default: they cannot.
    dashboard: Option<SignOnTable>,
}

pub(crate) struct ClientConfig {
    pub(crate) name: String,
    pub(crate) caller: Caller,
    pub(crate) token: Option<SecretString>,
    pub(crate) secret: Option<SecretString>,
    pub(crate) holder: Holder,
    pub(crate) requests_per_minute: u32,
    /// Whether its table has `repos`.
    pub(crate) lists_repos: bool,
}

/// Whose tokens from an outside issuer stand for a client.
#[derive(Default, PartialEq)]
pub(crate) struct Holder {
    pub(crate) issuer: Option<String>,
    pub(crate) subject: Option<String>,
    pub(crate) groups: Vec<String>,
    pub(crate) roles: Vec<String>,
}

#[derive(PartialEq)]
pub(crate) struct IssuerConfig {
    pub(crate) url: Address,
    /// The URL as the operator wrote it. Clients compare issuers letter by letter.
    pub(crate) written: String,
    aliases: Vec<String>,
    pub(crate) audiences: Vec<String>,
    pub(crate) jwks_url: Option<Address>,
    pub(crate) algorithms: Vec<Algorithm>,
    pub(crate) subject_claim: String,
    pub(crate) scope_claims: Vec<String>,
    pub(crate) group_claims: Vec<String>,
    pub(crate) role_claims: Vec<String>,
    pub(crate) default_client: Option<String>,
    pub(crate) dashboard: Option<SignOnConfig>,
}

impl IssuerConfig {
    /// Whether a token's `iss` names this issuer. Auth0's ends in a slash that people leave out.
    pub(crate) fn answers_to(&self, iss: &str) -> bool {
        let names =
            [self.url.base(), &self.written].into_iter().chain(self.aliases.iter().map(String::as_str));
        names.map(|name| name.trim_end_matches('/')).any(|name| name == iss.trim_end_matches('/'))
    }
}

impl ClientConfig {
    /// Whether any token can stand for it.
    pub(super) fn has_a_way_in(&self, issuers: &[IssuerConfig]) -> bool {
        let is_default = issuers.iter().any(|issuer| issuer.default_client.as_ref() == Some(&self.name));
        self.token.is_some() || self.secret.is_some() || self.holder.issuer.is_some() || is_default
    }

    /// The client behind `admin.token`: a person with every right, apart from all of `others`.
    pub(crate) fn admin(token: SecretString, others: &[Self]) -> Self {
        let name = if others.iter().any(|other| other.name == "admin") { "admin (token)" } else { "admin" };
        let mut caller = Caller::new(name, name, CallerKind::Person, SCOPES.map(|(scope, _)| scope).into());
        caller.repos = vec!["*".into()];
        Self {
            name: name.into(),
            caller,
            token: Some(token),
            secret: None,
            holder: Holder::default(),
            requests_per_minute: 0,
            lists_repos: true,
        }
    }
}

impl Resolver<'_> {
    pub(super) fn issuers(
        &mut self,
        tables: Vec<IssuerTable>,
        clients: &[&str],
    ) -> Result<Vec<IssuerConfig>, ConfigError> {
        let mut issuers: Vec<IssuerConfig> = Vec::new();
        for table in tables {
            let url = Address::try_from(table.url.get_ref().clone())
                .map_err(|problem| self.error(&table.url, problem))?;
            let keys_in_the_open =
                "keys fetched over plain HTTP could be swapped on the way; use an https address";
            if url.is_exposed() && table.jwks_url.is_none() {
                return Err(self.error(&table.url, keys_in_the_open));
            }
            if let Some(exposed) = table.jwks_url.as_ref().filter(|url| url.get_ref().is_exposed()) {
                return Err(self.error(exposed, keys_in_the_open));
            }
            if issuers.iter().any(|other| other.answers_to(url.base())) {
                return Err(self.error(
                    &table.url,
                    "this issuer is listed twice; give one entry a list as its `audience`",
                ));
            }
            if table.audience.is_none() && table.dashboard.is_none() {
                return Err(self.error(
                    &table.url,
                    "`audience` is missing; name what tokens for this gateway have as `aud`, or add `dashboard`",
                ));
            }
            if let Some(audience) = &table.audience
                && audience.get_ref().0.iter().all(|audience| audience.trim().is_empty())
            {
                return Err(self.error(
                    audience,
                    "`audience` is empty; name what tokens for this gateway have as `aud`",
                ));
            }
            let paths = |list: Option<List<String>>, default: &[&str]| {
                list.map_or_else(|| default.iter().map(|&path| path.into()).collect(), |list| list.0)
            };
            issuers.push(IssuerConfig {
                dashboard: table.dashboard.map(|dashboard| self.sign_on(dashboard, &url)).transpose()?,
                url,
                written: table.url.get_ref().trim().to_owned(),
                aliases: table.aliases.0,
                audiences: table.audience.map(|list| list.into_inner().0).unwrap_or_default(),
                jwks_url: table.jwks_url.map(Spanned::into_inner),
                algorithms: self.algorithms(table.algorithms)?,
                subject_claim: table.subject_claim.unwrap_or_else(|| "sub".into()),
                scope_claims: paths(table.scope_claims, &["scope", "scp", "permissions", "roles"]),
                group_claims: paths(table.group_claims, &["groups"]),
                role_claims: paths(table.role_claims, &["roles", "realm_access.roles"]),
                default_client: table
                    .default_client
                    .map(|name| self.known("client", &name, clients))
                    .transpose()?,
            });
        }
        Ok(issuers)
    }

    /// Never HMAC: its key would be the issuer's public one, which anyone has.
    fn algorithms(&self, listed: Option<Spanned<List<String>>>) -> Result<Vec<Algorithm>, ConfigError> {
        let all = [AlgorithmFamily::Rsa, AlgorithmFamily::Ec, AlgorithmFamily::Ed]
            .map(|family| family.algorithms().to_vec())
            .concat();
        let Some(listed) = listed else { return Ok(all) };
        let names = Vec::from_iter(all.iter().map(|algorithm| format!("{algorithm:?}")));
        let find = |name: &String| {
            let found = all.iter().zip(&names).find(|(_, known)| known.eq_ignore_ascii_case(name.trim()));
            found
                .map(|(algorithm, _)| *algorithm)
                .ok_or_else(|| self.error(&listed, format!("`{name}` is not one of {}", names.join(", "))))
        };
        listed.get_ref().0.iter().map(find).collect()
    }

    /// The clients in the order of the file.
    pub(super) fn clients(
        &mut self,
        tables: Named<ClientTable>,
        agents: &[AgentConfig],
        issuers: &[IssuerConfig],
        has_triggers: bool,
    ) -> Result<Vec<ClientConfig>, ConfigError> {
        let mut clients: Vec<ClientConfig> = Vec::new();
        for (name, table) in self.named(tables)? {
            let mut client = self.client(&name, table, agents, issuers)?;
            let has_a_way_in = client.has_a_way_in(issuers);
            if client.name == TRIGGERS && !has_a_way_in && !client.lists_repos {
                client.caller.repos = vec!["*".into()];
            }
            let ClientConfig { token, holder, .. } = &client;
            let twin = clients.iter().find(|other| {
                let same_token = other
                    .token
                    .as_ref()
                    .zip(token.as_ref())
                    .is_some_and(|(a, b)| a.expose_secret() == b.expose_secret());
                same_token
                    || (holder.subject.is_some()
                        && (&other.holder.issuer, &other.holder.subject) == (&holder.issuer, &holder.subject))
            });
            let problem = match (client.name.as_str(), twin) {
                (TRIGGERS, _) if has_a_way_in && has_triggers => {
                    "`triggers` is the client that triggers run as, and takes no credentials; rename this one"
                        .into()
                }
                (FORGE, _) if has_a_way_in => {
                    "`forge` is the client that mentions run as, and takes no credentials".into()
                }
                (other, _) if other != FORGE && other != TRIGGERS && !has_a_way_in => {
                    "this client has no way in; give it `token`, `secret`, `subject`, `groups` or `roles`"
                        .into()
                }
                (_, Some(twin)) => {
                    format!("this client has the same credentials as `{}`; give each its own", twin.name)
                }
                _ => {
                    clients.push(client);
                    continue;
                }
            };
            return Err(self.error(&name, problem));
        }
        Ok(clients)
    }

    fn client(
        &mut self,
        name: &Spanned<String>,
        table: ClientTable,
        agents: &[AgentConfig],
        issuers: &[IssuerConfig],
    ) -> Result<ClientConfig, ConfigError> {
        let mut holder =
            Holder { issuer: None, subject: table.subject, groups: table.groups.0, roles: table.roles.0 };
        if holder.subject.is_some() || !holder.groups.is_empty() || !holder.roles.is_empty() {
            let issuer =
                match (&table.issuer, issuers) {
                    (None, [only]) => only,
                    (None, []) => {
                        return Err(self.error(name, "a subject, group or role needs an `[[issuers]]` entry"));
                    }
                    (None, _) => {
                        return Err(self.error(
                            name,
                            "there are several issuers; say which one this client's is with `issuer`",
                        ));
                    }
                    (Some(named), _) => issuers
                        .iter()
                        .find(|issuer| issuer.answers_to(named.get_ref().base()))
                        .ok_or_else(|| self.error(named, "no `[[issuers]]` entry has this `url`"))?,
                };
            holder.issuer = Some(issuer.url.base().to_owned());
        }
        let scope_names = SCOPES.map(|(scope, _)| scope.to_string());
        let scopes = match self.subset("scope", table.scopes, &scope_names.each_ref().map(String::as_str))? {
            Some(listed) => SCOPES
                .iter()
                .map(|(scope, _)| *scope)
                .filter(|scope| listed.contains(&scope.to_string()))
                .collect(),
            None => vec![Scope::Read, Scope::Execute, Scope::Write],
        };
        let mut caller = Caller::new(name.get_ref(), name.get_ref(), table.kind.0, scopes);
        caller.agents = self.subset(
            "agent",
            table.agents,
            &Vec::from_iter(agents.iter().map(|agent| agent.name.as_str())),
        )?;
        let skills =
            Vec::from_iter(agents.iter().flat_map(|agent| &agent.skills).map(|skill| skill.id.as_str()));
        caller.skills = self.subset("skill", table.skills, &skills)?;
        let lists_repos = table.repos.is_some();
        caller.repos = table.repos.map(|list| list.0).unwrap_or_default();
        caller.max_concurrent = table.max_concurrent;
        caller.budget = table.budget.into();
        Ok(ClientConfig {
            name: name.get_ref().clone(),
            caller,
            token: self.optional_secret(table.token)?,
            secret: self.optional_secret(table.secret)?,
            holder,
            requests_per_minute: table.requests_per_minute,
            lists_repos,
        })
    }

    /// The listed words, each of which must be known or hold a `*`.
    fn subset(
        &self,
        what: &str,
        listed: Option<Spanned<List<String>>>,
        known: &[&str],
    ) -> Result<Option<Vec<String>>, ConfigError> {
        let Some(listed) = listed else { return Ok(None) };
        let words = Vec::from_iter(
            listed.get_ref().0.iter().flat_map(|words| words.split_whitespace()).map(str::to_lowercase),
        );
        let is_pattern = |word: &str| what != "scope" && word.contains('*');
        if matches!(words.as_slice(), [only] if is_pattern(only) && only == "*") {
            return Ok(None);
        }
        match words.iter().find(|word| !is_pattern(word) && !known.contains(&word.as_str())) {
            Some(word) => Err(self.error(
                &listed,
                format!("unknown {what} `{word}`; {}", suggestion(word, known.iter().copied())),
            )),
            None => Ok(Some(words)),
        }
    }
}

/// Every scope, with what it permits.
pub(crate) const SCOPES: [(Scope, &str); 4] = [
    (Scope::Read, "Get, list and subscribe to tasks"),
    (Scope::Execute, "Send messages"),
    (Scope::Write, "Cancel tasks and set push notifications"),
    (Scope::Admin, "Pause, hops, approvals, audit, and every client's tasks"),
];
