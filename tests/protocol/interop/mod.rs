//! The gateway among other people's software: the official A2A SDKs and a real OpenID provider.

mod clients;
mod oidc;
mod remote_agents;

use serde_json::Value;

use crate::support::http;

/// An access token by the client credentials grant.
async fn access_token(token_url: &str, client: &str, secret: &str, more: &[(&str, &str)]) -> String {
    let form = [&[("grant_type", "client_credentials")], more].concat();
    let response = http().post(token_url).basic_auth(client, Some(secret)).form(&form).send().await.unwrap();
    let grant: Value = response.json().await.unwrap();
    grant["access_token"].as_str().unwrap_or_else(|| panic!("no token in {grant}")).to_owned()
}
