//! Checks each of `[[issuers]]`: its metadata, its keys, and that a client stands for its people.

use super::finding::Finding;
use crate::{
    auth::{CALLBACK_PATH, probe_issuer},
    config::Config,
};

const REMEDY: &str = "Set `url` to the `issuer` in the provider's /.well-known/openid-configuration, and see that this \
                      machine can reach it.";

/// `base` is the gateway's own address.
pub(super) async fn examine(config: &Config, base: &str) -> Vec<Finding> {
    let mut findings = Vec::new();
    for issuer in &config.issuers {
        let url = issuer.url.base();
        let subject = format!("issuer {url}");
        findings.push(match (probe_issuer(issuer).await, issuer.dashboard.is_some()) {
            (Ok(keys), true) => Finding::ok(
                &subject,
                format!("signing keys: {keys}; its application needs the redirect URI {base}{CALLBACK_PATH}"),
            ),
            (Ok(keys), false) => Finding::ok(&subject, format!("signing keys: {keys}")),
            (Err(error), true) => Finding::failed(&subject, format!("{error:#}"), REMEDY),
            // Only a warning, so that a config which passed with an earlier version still does.
            (Err(error), false) => Finding::warning(&subject, format!("{error:#}. {REMEDY}")),
        });
        let has_client = config.clients.iter().any(|client| client.holder.issuer.as_deref() == Some(url));
        if !has_client && issuer.default_client.is_none() {
            let gap = "no client stands for its people, so all are refused; give a client `groups`, `roles` or a `subject`";
            findings.push(Finding::warning(&subject, gap));
        }
    }
    findings
}
