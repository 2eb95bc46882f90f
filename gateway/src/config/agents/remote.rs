//! The keys of an agent that another A2A server runs.

use std::sync::Arc;

use hopgate_launchers::{
    Limits, Runner,
    remote::{Credentials, OAuthClient, Remote, RemoteSettings},
};

use super::{
    published::AgentConfig,
    table::{AgentTable, REMOTE},
};
use crate::config::{resolver::Resolver, source::ConfigError, values::Spanned};

impl Resolver<'_> {
    pub(super) fn remote(
        &mut self,
        name: &Spanned<String>,
        table: &mut AgentTable,
        limits: Limits,
    ) -> Result<(AgentConfig, Arc<dyn Runner>), ConfigError> {
        let url = table.url.take().ok_or_else(|| self.error(name, "a remote agent needs its `url`"))?;
        let mut settings = RemoteSettings::new(url.0.clone());
        settings.credentials = match (self.optional_secret(table.token.take())?, table.oauth.take()) {
            (Some(_), Some(_)) => {
                return Err(self.error(name, "a remote agent takes `token` or `oauth`, not both"));
            }
            (Some(token), None) => Credentials::Token(token),
            (None, Some(oauth)) => {
                self.sends_secret_to(&format!("agents.{name}.oauth.token_url"), &oauth.token_url);
                let mut client =
                    OAuthClient::new(oauth.token_url.0, oauth.client_id, self.secret(&oauth.client_secret)?);
                let extra = [("audience", oauth.audience), ("resource", oauth.resource)];
                client.parameters =
                    extra.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect();
                client.scopes = oauth.scopes.0;
                Credentials::OAuth(client.into())
            }
            (None, None) => Credentials::None,
        };
        if !matches!(settings.credentials, Credentials::None) {
            self.sends_secret_to(&format!("agents.{name}.url"), &url);
        }
        settings.briefing = table.briefing.unwrap_or(false);
        (settings.options.model, settings.options.effort) = (table.model.take(), table.effort.take());
        (settings.turn_timeout, settings.idle_timeout) = (limits.turn_timeout, limits.idle_timeout);
        settings.output_size = limits.output_size;
        let runner = Remote::new(settings).map_err(|error| self.error(name, error.to_string()))?;
        Ok((AgentConfig::new(name.get_ref(), "An agent of another A2A server.", REMOTE), Arc::new(runner)))
    }
}
