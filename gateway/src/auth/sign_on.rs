//! Signs a person in with an outside issuer: OpenID Connect's authorization code flow, with PKCE.
//!
//! No node keeps anything between the two steps. The browser carries the [`Attempt`], and the result is a session
//! token that the gateway signs. The provider's own tokens are dropped, and never reach the browser.

use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use subtle::ConstantTimeEq;
use url::Url;

use super::{
    authenticator::Authenticator,
    claims::Claims,
    client::Identity,
    jwt::Issuer,
    person::{Person, memberships, plain_name},
    provider::{Seed, Tokens},
};
use crate::{
    config::{Holder, SCOPES, SignOnConfig},
    error::ApiError,
};

/// Where a provider sends the browser back to, below the public URL.
pub(crate) const CALLBACK_PATH: &str = "/ui/callback";
/// OpenID Connect's own limit for `sub`.
const LONGEST_SUBJECT: usize = 255;

/// A sign-in that has begun. Only the browser that began it may hold this.
#[derive(Serialize, Deserialize)]
pub(crate) struct Attempt {
    issuer: String,
    seed: Seed,
}

/// The query with which a provider sends the browser back.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Callback {
    state: String,
    code: Option<String>,
    iss: Option<String>,
    error: Option<String>,
    error_description: Option<String>,
}

impl Authenticator {
    /// The issuers that people can sign in with, for the sign-in page.
    pub(crate) fn providers(&self) -> Vec<Value> {
        let listed = self.verifier().issuers.iter().filter_map(|Issuer { config, .. }| {
            Some(json!({ "issuer": config.url.base(), "label": config.dashboard.as_ref()?.label }))
        });
        listed.collect()
    }

    /// Returns the attempt, and the provider's page for it.
    pub(crate) async fn begin_sign_on(&self, issuer: String) -> Result<(Attempt, Url), ApiError> {
        let (Issuer { config, provider, .. }, dashboard) = self.provider(&issuer)?;
        let seed = Seed::random();
        let url = provider.application(config, dashboard).await?.authorize_url(&seed, &self.callback_url()?);
        Ok((Attempt { issuer, seed }, url))
    }

    /// Returns the session token of the person whom the provider vouches for, and who that is now.
    pub(crate) async fn finish_sign_on(
        &self,
        attempt: &Attempt,
        callback: Callback,
    ) -> Result<(String, Identity), ApiError> {
        let Attempt { issuer, seed } = attempt;
        if !is_same(&callback.state, &seed.state()) {
            return Err(refused("the provider's answer has the `state` of another sign-in; sign in again"));
        }
        let (issuer, dashboard) = self.provider(issuer)?;
        let Issuer { config, provider, .. } = issuer;
        let Some(code) = callback.code.filter(|_| callback.error.is_none()) else {
            let reason =
                callback.error_description.or(callback.error).unwrap_or_else(|| "it gave no code".into());
            return Err(refused(format!("the provider did not sign you in: {reason:.300}")));
        };
        let application = provider.application(config, dashboard).await?;
        // Otherwise one provider could be handed the code of another.
        if callback.iss.map_or(application.sends_issuer, |named| !config.answers_to(&named)) {
            return Err(refused("the answer is not from the provider that was asked; sign in again"));
        }
        let tokens = provider.redeem(dashboard, &application, &code, seed, &self.callback_url()?).await?;
        let id_token = self.check_id_token(issuer, dashboard, &tokens.id, seed).await?;
        let userinfo = provider.userinfo(dashboard, &application, &tokens.access).await?;
        if userinfo.as_ref().is_some_and(|userinfo| userinfo.text("sub") != id_token.text("sub")) {
            return Err(refused("the provider's userinfo is about another person than its ID token"));
        }
        let access_token = self.access_claims(issuer, &tokens.access).await;
        let sources = Vec::from_iter([Some(id_token), userinfo, access_token].into_iter().flatten());
        let person = self.person(issuer, dashboard, &sources, &tokens)?;

        let ends = person.since + dashboard.session_lifetime.as_secs();
        let Some(identity) = self.verifier().identity_of(&person, ends) else {
            let Person { issuer, subject, name, groups, roles, .. } = &person;
            tracing::warn!(issuer, ?subject, ?groups, ?roles, "refused a sign-in that fits no client");
            return Err(refused(format!(
                "the provider knows you as {name}, but no client in the gateway's config has your subject \
                 `{subject}`, group or role; ask its operator for access"
            )));
        };
        Ok((self.built_in.issue_session(&person, ends).map_err(ApiError::internal)?, identity))
    }

    fn provider(&self, url: &str) -> Result<(&Issuer, &SignOnConfig), ApiError> {
        let message = "the gateway's config has no such provider now; load the page again";
        self.verifier().provider(url).ok_or_else(|| ApiError::http(StatusCode::NOT_FOUND, message))
    }

    /// From the config alone: a request's `Host` must not choose where a code is sent.
    fn callback_url(&self) -> Result<Url, ApiError> {
        Url::parse(&format!("{}{CALLBACK_PATH}", self.built_in.url)).map_err(ApiError::internal)
    }

    /// The checks of OpenID Connect Core, section 3.1.3.7.
    async fn check_id_token(
        &self,
        issuer: &Issuer,
        dashboard: &SignOnConfig,
        token: &str,
        seed: &Seed,
    ) -> Result<Claims, ApiError> {
        let bad = |problem: &str| refused(format!("the provider's ID token is refused: {problem}"));
        let audience = std::slice::from_ref(&dashboard.client_id);
        let claims = self.verifier().signed_by(issuer, token, audience).await.map_err(|error| {
            // A 401 would tell the page that the session it may have is over.
            if error.status() == StatusCode::UNAUTHORIZED { bad(&error.message) } else { error }
        })?;
        let is_ours = match claims.text("azp") {
            Some(party) => party == dashboard.client_id,
            None => claims.values(&["aud"]).count() == 1,
        };
        if !is_ours {
            return Err(bad("it was issued to another application"));
        }
        if !is_same(claims.text("nonce").unwrap_or_default(), &seed.nonce()) {
            return Err(bad("it has the `nonce` of another sign-in; sign in again"));
        }
        if claims.text("sub").is_none() {
            return Err(bad("it names no subject"));
        }
        Ok(claims)
    }

    /// The access token's claims, if the gateway would take it as a bearer token. Keycloak has its roles only there.
    async fn access_claims(&self, issuer: &Issuer, token: &str) -> Option<Claims> {
        let audiences = &issuer.config.audiences;
        let unverified: Claims = jsonwebtoken::dangerous::insecure_decode_claims(token).ok()?;
        let is_for_us = unverified.values(&["aud"]).any(|named| audiences.iter().any(|ours| ours == named));
        if !is_for_us {
            return None;
        }
        self.verifier().signed_by(issuer, token, audiences).await.ok()
    }

    /// The subject and the name come from the first source that has them. Groups, roles and scopes add up.
    fn person(
        &self,
        Issuer { config, .. }: &Issuer,
        dashboard: &SignOnConfig,
        sources: &[Claims],
        tokens: &Tokens,
    ) -> Result<Person, ApiError> {
        let text = |path: &str| sources.iter().find_map(|claims| claims.text(path));
        let claim = &config.subject_claim;
        let subject = text(claim).filter(|it| it.len() <= LONGEST_SUBJECT && !it.contains(char::is_control));
        let subject = subject.ok_or_else(|| {
            refused(format!(
                "the provider gave no usable `{claim}` for you; see the issuer's `subject_claim`"
            ))
        })?;
        if claim == "email" && sources.iter().any(|claims| claims.is_false("email_verified")) {
            return Err(refused("the provider has not verified your email address; do that there first"));
        }
        let names = dashboard.name_claims.iter().filter_map(|path| text(path)).chain([subject]);
        let name = names.map(plain_name).find(|name| !name.is_empty()).unwrap_or_default();

        let ranked = self.verifier().ranked;
        let held = |paths: &[String], listed: fn(&Holder) -> &Vec<String>| {
            let holders = ranked.iter().map(|client| &client.holder);
            let ours = holders.filter(|holder| holder.issuer.as_deref() == Some(config.url.base()));
            let wanted = Vec::from_iter(ours.flat_map(listed).map(String::as_str));
            memberships(sources.iter().flat_map(|claims| claims.values(paths)), &wanted)
        };
        let claimed = sources.iter().flat_map(|claims| claims.scopes(&config.scope_claims));
        let named = Vec::from_iter(claimed.chain(tokens.scopes.iter().map(String::as_str)));
        let own = SCOPES.map(|(scope, _)| scope.to_string());
        let was_asked = dashboard.scopes.iter().flatten().any(|asked| own.contains(asked));
        let granted = Vec::from_iter(own.into_iter().filter(|scope| named.contains(&scope.as_str())));
        Ok(Person {
            issuer: config.url.base().to_owned(),
            application: dashboard.client_id.clone(),
            subject: subject.to_owned(),
            name,
            groups: held(&config.group_claims, |holder| &holder.groups),
            roles: held(&config.role_claims, |holder| &holder.roles),
            scopes: (was_asked || !granted.is_empty()).then_some(granted),
            since: jsonwebtoken::get_current_timestamp(),
        })
    }
}

fn is_same(given: &str, expected: &str) -> bool {
    given.as_bytes().ct_eq(expected.as_bytes()).into()
}

fn refused(message: impl Into<String>) -> ApiError {
    ApiError::http(StatusCode::FORBIDDEN, message)
}
