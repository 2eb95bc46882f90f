//! `dashboard` in `[[issuers]]`: how people sign in to the dashboard with that issuer.

use std::time::Duration;

use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use super::{
    resolver::Resolver,
    source::ConfigError,
    values::{Address, List, Secret, Spanned, Time},
};

const USUAL_SESSION: Duration = Duration::from_hours(8);
const SHORTEST_SESSION: Duration = Duration::from_secs(2);
/// No dashboard session lasts longer, however it began.
pub(crate) const LONGEST_SESSION: Duration = Duration::from_hours(12);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table with `client_id` and `client_secret`")]
pub(super) struct SignOnTable {
    /// Of the application at the issuer. Its redirect URI is `public_url` followed by `/ui/callback`.
    client_id: Spanned<String>,
    /// Default: none, for a public client.
    client_secret: Option<Secret>,
    /// The issuer's name on the sign-in button. Default: its host.
    label: Option<String>,
    /// Asked for besides `openid`. Default: those of `profile`, `email`, `groups` and `roles` that the issuer lists.
    scopes: Option<List<String>>,
    /// The first of these that a person has names them. Default: `preferred_username`, `email`, `name`.
    name_claims: Option<List<String>>,
    /// From 2 s to 12 h. Default: `"8h"`.
    session_lifetime: Option<Spanned<Time>>,
}

#[derive(PartialEq)]
pub(crate) struct SignOnConfig {
    pub(crate) client_id: String,
    pub(crate) client_secret: Option<ClientSecret>,
    pub(crate) label: String,
    pub(crate) scopes: Option<Vec<String>>,
    pub(crate) name_claims: Vec<String>,
    pub(crate) session_lifetime: Duration,
}

/// A secret that a reload can compare with the one before.
pub(crate) struct ClientSecret(pub(crate) SecretString);

impl PartialEq for ClientSecret {
    fn eq(&self, other: &Self) -> bool {
        self.0.expose_secret() == other.0.expose_secret()
    }
}

impl Resolver<'_> {
    pub(super) fn sign_on(
        &mut self,
        table: SignOnTable,
        issuer: &Address,
    ) -> Result<SignOnConfig, ConfigError> {
        let client_id = table.client_id.get_ref().trim().to_owned();
        if client_id.is_empty() {
            return Err(
                self.error(&table.client_id, "`client_id` is empty; copy it from the issuer's application")
            );
        }
        if issuer.is_exposed() {
            let problem = "signing in over plain HTTP would show passwords and the client's secret on the way; \
                           give the issuer an https `url`";
            return Err(self.error(&table.client_id, problem));
        }
        let session_lifetime = match table.session_lifetime {
            None => USUAL_SESSION,
            Some(time) if (SHORTEST_SESSION..=LONGEST_SESSION).contains(&time.get_ref().0) => {
                time.into_inner().0
            }
            Some(time) => return Err(self.error(&time, "`session_lifetime` must be from `2s` to `12h`")),
        };
        let words = |List(list): List<String>| {
            Vec::from_iter(list.iter().flat_map(|words| words.split_whitespace()).map(str::to_owned))
        };
        let usual_names = || ["preferred_username", "email", "name"].map(String::from).into();
        Ok(SignOnConfig {
            client_id,
            client_secret: self.optional_secret(table.client_secret)?.map(ClientSecret),
            label: (table.label.filter(|label| !label.trim().is_empty()))
                .unwrap_or_else(|| issuer.0.host_str().unwrap_or_default().to_owned()),
            scopes: table.scopes.map(words),
            name_claims: table.name_claims.map_or_else(usual_names, |list| list.0),
            session_lifetime,
        })
    }
}
