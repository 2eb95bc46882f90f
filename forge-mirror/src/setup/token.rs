//! What GitHub and GitLab tell about a token: its scopes, and when it ends.

use chrono::{NaiveDate, Utc};
use reqwest::Method;
use serde::Deserialize;
use serde_json::Value;

use super::client::{PlainClient, Result};
use crate::{error::ForgeError, http::header_text, kind::ForgeKind};

const DAYS_OF_NOTICE: i64 = 14;

/// As much as the forge tells.
#[derive(Debug, Default, Deserialize)]
#[non_exhaustive]
pub struct TokenFacts {
    /// `None` for a token that has permissions instead, as GitHub's fine-grained ones.
    pub scopes: Option<Vec<String>>,
    /// The day on which it stops working.
    pub expires_at: Option<NaiveDate>,
}

impl TokenFacts {
    /// Whether it has at most two weeks left.
    pub fn expires_soon(&self) -> bool {
        self.expires_at.is_some_and(|day| (day - Utc::now().date_naive()).num_days() <= DAYS_OF_NOTICE)
    }

    /// Whether it is known to have none of these scopes.
    pub fn lacks(&self, any_of: &[&str]) -> bool {
        self.scopes
            .as_ref()
            .is_some_and(|scopes| !scopes.iter().any(|scope| any_of.contains(&scope.as_str())))
    }
}

impl PlainClient {
    /// About this client's own token.
    pub async fn token_facts(&self) -> Result<TokenFacts> {
        match self.access.kind {
            ForgeKind::Gitea | ForgeKind::Forgejo => Ok(TokenFacts::default()),
            ForgeKind::GitLab => match self.get(&["personal_access_tokens", "self"]).await {
                // An OAuth token is none of these.
                Err(ForgeError::NotFound | ForgeError::Refused { .. }) => Ok(TokenFacts::default()),
                facts => facts,
            },
            ForgeKind::GitHub => {
                let response = self.send(Method::GET, &["user"], &[], &Value::Null).await?;
                let headers = response.headers();
                let scopes = header_text(headers, "x-oauth-scopes").split(',').map(|it| it.trim().to_owned());
                let day = header_text(headers, "github-authentication-token-expiration").split(' ').next();
                Ok(TokenFacts {
                    scopes: headers.contains_key("x-oauth-scopes").then(|| scopes.collect()),
                    expires_at: day.and_then(|day| day.parse().ok()),
                })
            }
        }
    }
}
