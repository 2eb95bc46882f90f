//! Tells which kind of forge is at an address. No token is sent.

use reqwest::StatusCode;
use serde_json::Value;
use url::Url;

use super::client::Result;
use crate::{http, kind::ForgeKind};

/// The kind, if the address is that of a maker's own service.
pub fn hosted_kind(url: &Url) -> Option<ForgeKind> {
    match url.host_str()?.trim_start_matches("www.") {
        "github.com" | "api.github.com" => Some(ForgeKind::GitHub),
        "gitlab.com" => Some(ForgeKind::GitLab),
        host => host.ends_with(".ghe.com").then_some(ForgeKind::GitHub),
    }
}

/// `None` if the server does not show it, as a Gitea that wants a login for everything.
pub async fn detect_kind(url: &Url) -> Result<Option<ForgeKind>> {
    if let Some(kind) = hosted_kind(url) {
        return Ok(Some(kind));
    }
    let client = http::client(url)?;
    // Forgejo has Gitea's route too, so it comes first.
    for (kind, path) in [
        (ForgeKind::Forgejo, "api/forgejo/v1/version"),
        (ForgeKind::Gitea, "api/v1/version"),
        (ForgeKind::GitLab, "api/v4/version"),
        (ForgeKind::GitHub, "api/v3/meta"),
    ] {
        let response =
            client.get(http::below(url, path.split('/'))).send().await.map_err(http::unreachable)?;
        if response.headers().contains_key("x-github-enterprise-version") {
            return Ok(Some(ForgeKind::GitHub));
        }
        let status = response.status();
        let said = http::json::<Value>(response).await.unwrap_or_default();
        let is_it = match kind {
            ForgeKind::Forgejo | ForgeKind::Gitea => status.is_success() && said.get("version").is_some(),
            ForgeKind::GitLab => {
                status == StatusCode::UNAUTHORIZED
                    && said.get("message").is_some_and(|it| it == "401 Unauthorized")
            }
            ForgeKind::GitHub => said.get("verifiable_password_authentication").is_some(),
        };
        if is_it {
            return Ok(Some(kind));
        }
    }
    Ok(None)
}
