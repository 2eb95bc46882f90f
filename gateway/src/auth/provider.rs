//! The calls of the authorization code flow to an OpenID provider. `sign_on.rs` checks what they return.
//!
//! Anyone can begin a sign-in, so the provider's metadata is cached, and only so many codes are redeemed at once.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use axum::http::StatusCode;
use futures::future::BoxFuture;
use oauth2::{
    AuthType, AuthUrl, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointNotSet, EndpointSet,
    PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, RequestTokenError, Scope, StandardRevocableToken,
    StandardTokenResponse, TokenResponse, TokenUrl,
    basic::{
        BasicErrorResponse, BasicErrorResponseType, BasicRevocationErrorResponse,
        BasicTokenIntrospectionResponse, BasicTokenType,
    },
};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::sync::{Mutex, Semaphore};
use url::Url;

use super::{
    claims::Claims,
    discovery::{DOCUMENT_SIZE, Discovery, endpoint},
};
use crate::{
    config::{IssuerConfig, SignOnConfig},
    error::ApiError,
    outbound,
};

const FRESH_FOR: Duration = Duration::from_mins(10);
const RETRY_AFTER: Duration = Duration::from_secs(2);
const TOKEN_TIMEOUT: Duration = Duration::from_secs(10);
const CODES_AT_ONCE: usize = 64;
const USUAL_SCOPES: [&str; 4] = ["profile", "email", "groups", "roles"];

#[derive(Debug, Clone, Serialize, Deserialize)]
struct IdToken {
    id_token: Option<String>,
}

impl oauth2::ExtraTokenFields for IdToken {}

type OAuthClient<Endpoint> = oauth2::Client<
    BasicErrorResponse,
    StandardTokenResponse<IdToken, BasicTokenType>,
    BasicTokenIntrospectionResponse,
    StandardRevocableToken,
    BasicRevocationErrorResponse,
    Endpoint,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    Endpoint,
>;

/// The secret of one sign-in, from which its `state`, `nonce` and PKCE verifier are derived.
///
/// The first two travel in addresses. Whoever sees them cannot make a secret that fits, and so cannot use the code.
#[derive(Serialize, Deserialize)]
pub(super) struct Seed([u8; 32]);

impl Seed {
    pub(super) fn random() -> Self {
        Self(rand::random())
    }

    fn derive(&self, purpose: &str) -> String {
        hex::encode(Sha256::new_with_prefix(purpose).chain_update(self.0).finalize())
    }

    pub(super) fn state(&self) -> String {
        self.derive("state")
    }

    pub(super) fn nonce(&self) -> String {
        self.derive("nonce")
    }

    /// 64 characters, where PKCE allows 43 to 128.
    fn verifier(&self) -> PkceCodeVerifier {
        PkceCodeVerifier::new(self.derive("verifier"))
    }
}

/// What a code was worth.
pub(super) struct Tokens {
    pub(super) id: String,
    pub(super) access: String,
    pub(super) scopes: Vec<String>,
}

/// The dashboard's application at a provider, with what that provider's metadata says.
pub(super) struct Application {
    oauth: OAuthClient<EndpointSet>,
    userinfo: Option<Url>,
    scopes: Vec<String>,
    /// The ways to present the client's secret, the likelier first.
    auth_types: [AuthType; 2],
    /// Whether the provider names itself beside each code (RFC 9207).
    pub(super) sends_issuer: bool,
}

impl Application {
    /// Where the browser goes to sign in.
    pub(super) fn authorize_url(&self, seed: &Seed, callback: &Url) -> Url {
        let oauth = self.oauth.clone().set_redirect_uri(RedirectUrl::from_url(callback.clone()));
        let request = oauth
            .authorize_url(|| CsrfToken::new(seed.state()))
            .add_scopes(self.scopes.iter().cloned().map(Scope::new))
            .add_extra_param("nonce", seed.nonce())
            .set_pkce_challenge(PkceCodeChallenge::from_code_verifier_sha256(&seed.verifier()));
        request.url().0
    }
}

pub(super) struct Provider {
    discovery: Discovery,
    /// The last fetch of the metadata, and what it gave. Locked while fetching, so that requests share one fetch.
    cached: Mutex<Option<(Instant, Option<Arc<Application>>)>>,
    redemptions: Semaphore,
}

impl Provider {
    pub(super) fn new(discovery: Discovery) -> Self {
        Self { discovery, cached: Mutex::default(), redemptions: Semaphore::new(CODES_AT_ONCE) }
    }

    pub(super) async fn application(
        &self,
        issuer: &IssuerConfig,
        config: &SignOnConfig,
    ) -> Result<Arc<Application>, ApiError> {
        let mut cached = self.cached.lock().await;
        let is_fresh = (cached.as_ref())
            .is_some_and(|(at, found)| at.elapsed() < if found.is_some() { FRESH_FOR } else { RETRY_AFTER });
        if !is_fresh {
            let found =
                self.discover(issuer, config).await.map_err(|error| self.log(config, format!("{error:#}")));
            *cached = Some((Instant::now(), found.ok().map(Arc::new)));
        }
        cached.as_ref().and_then(|(_, found)| found.clone()).ok_or_else(unavailable)
    }

    pub(super) async fn discover(
        &self,
        issuer: &IssuerConfig,
        config: &SignOnConfig,
    ) -> anyhow::Result<Application> {
        let metadata = self.discovery.metadata().await?;
        let named = metadata.issuer.context("its metadata has no `issuer`")?;
        ensure!(issuer.answers_to(&named), "its metadata is for the issuer {named:?}; use that as `url`");
        let authorization = endpoint("authorization_endpoint", metadata.authorization_endpoint)?;
        let mut oauth = OAuthClient::<EndpointNotSet>::new(ClientId::new(config.client_id.clone()))
            .set_auth_uri(AuthUrl::from_url(authorization.0))
            .set_token_uri(TokenUrl::from_url(endpoint("token_endpoint", metadata.token_endpoint)?.0));
        if let Some(secret) = &config.client_secret {
            oauth = oauth.set_client_secret(ClientSecret::new(secret.0.expose_secret().to_owned()));
        }
        // Some providers refuse a scope that they do not know.
        let listed = metadata.scopes_supported.unwrap_or_else(|| vec!["profile".into(), "email".into()]);
        let usual = || USUAL_SCOPES.map(String::from).into_iter().filter(|it| listed.contains(it)).collect();
        let mut scopes: Vec<String> = config.scopes.clone().unwrap_or_else(usual);
        scopes.retain(|scope| scope != "openid");
        scopes.insert(0, "openid".into());
        let takes_basic = (metadata.token_endpoint_auth_methods_supported)
            .is_none_or(|methods| methods.iter().any(|method| method == "client_secret_basic"));
        let userinfo = metadata.userinfo_endpoint.map(|url| endpoint("userinfo_endpoint", Some(url)));
        Ok(Application {
            oauth,
            userinfo: userinfo.transpose()?.map(|address| address.0),
            scopes,
            auth_types: match takes_basic {
                true => [AuthType::BasicAuth, AuthType::RequestBody],
                false => [AuthType::RequestBody, AuthType::BasicAuth],
            },
            sends_issuer: metadata.authorization_response_iss_parameter_supported.unwrap_or(false),
        })
    }

    /// Trades a code for its tokens. The provider takes each code once, and only with the verifier of its sign-in.
    pub(super) async fn redeem(
        &self,
        config: &SignOnConfig,
        application: &Application,
        code: &str,
        seed: &Seed,
        callback: &Url,
    ) -> Result<Tokens, ApiError> {
        let _permit = self.redemptions.try_acquire().map_err(|_| {
            ApiError::http(StatusCode::TOO_MANY_REQUESTS, "too many people are signing in at once; try again")
        })?;
        let http = Adapter(self.discovery.http.clone());
        for auth_type in application.auth_types.clone() {
            let oauth = application.oauth.clone().set_auth_type(auth_type);
            let oauth = oauth.set_redirect_uri(RedirectUrl::from_url(callback.clone()));
            let request = oauth
                .exchange_code(AuthorizationCode::new(code.to_owned()))
                .set_pkce_verifier(seed.verifier());
            let cause = match request.request_async(&http).await {
                Ok(answer) => match &answer.extra_fields().id_token {
                    Some(id) => {
                        let granted =
                            answer.scopes().map(|all| all.iter().map(|it| it.as_str().to_owned()).collect());
                        return Ok(Tokens {
                            id: id.clone(),
                            access: answer.access_token().secret().clone(),
                            scopes: granted.unwrap_or_else(|| application.scopes.clone()),
                        });
                    }
                    None => "it gave no ID token; allow the application the scope `openid`".to_owned(),
                },
                Err(RequestTokenError::ServerResponse(refusal)) => {
                    self.log(config, format!("it refused a code: {refusal}"));
                    // An application may be registered for one way alone, which the metadata does not tell.
                    if *refusal.error() == BasicErrorResponseType::InvalidClient {
                        continue;
                    }
                    let message = "the provider refused the code, which may be used or too old; sign in again. \
                                   The gateway's log has the provider's reason";
                    return Err(ApiError::http(StatusCode::FORBIDDEN, message));
                }
                Err(RequestTokenError::Request(error)) => error.to_string(),
                // The answer itself may hold tokens, so it is not logged.
                Err(RequestTokenError::Parse(..) | RequestTokenError::Other(_)) => {
                    "its token endpoint did not answer as OAuth says".to_owned()
                }
            };
            self.log(config, cause);
            return Err(unavailable());
        }
        let message = "the provider does not accept the gateway's `client_id` and `client_secret`; \
                       its operator has to correct them";
        Err(ApiError::http(StatusCode::BAD_GATEWAY, message))
    }

    /// What the provider's userinfo says, unless it has none or the access token is not meant for it.
    ///
    /// Any other failure fails the sign-in: with some groups missing, the person could count as another client.
    pub(super) async fn userinfo(
        &self,
        config: &SignOnConfig,
        application: &Application,
        access_token: &str,
    ) -> Result<Option<Claims>, ApiError> {
        let Some(url) = &application.userinfo else { return Ok(None) };
        let fetch = async {
            let response = self.discovery.http.get(url.clone()).bearer_auth(access_token).send().await?;
            if matches!(response.status(), StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
                self.log(
                    config,
                    "its userinfo refused the access token, so only the tokens' claims count".into(),
                );
                return Ok(None);
            }
            let body = outbound::read(response.error_for_status()?, DOCUMENT_SIZE).await?;
            serde_json::from_slice::<Claims>(&body).map(Some).context("it is not JSON; turn its signing off")
        };
        fetch.await.map_err(|error: anyhow::Error| {
            self.log(config, format!("cannot read its userinfo: {error:#}"));
            unavailable()
        })
    }

    /// A provider's error may quote what it was sent.
    fn log(&self, config: &SignOnConfig, mut cause: String) {
        if let Some(secret) = &config.client_secret {
            cause = cause.replace(secret.0.expose_secret(), "***");
        }
        let cause = format!("{cause:.500}");
        tracing::warn!(
            issuer = self.discovery.issuer.base(),
            ?cause,
            "a sign-in met a problem at the provider"
        );
    }
}

fn unavailable() -> ApiError {
    let message = "the provider cannot be used now; try again, or sign in with a token. The gateway's log has the cause";
    ApiError::http(StatusCode::SERVICE_UNAVAILABLE, message).retry_after(RETRY_AFTER)
}

#[derive(Debug, thiserror::Error)]
#[error("{0:#}")]
struct CallFailed(anyhow::Error);

/// Lets `oauth2` use our HTTP client.
struct Adapter(reqwest::Client);

impl Adapter {
    async fn send(&self, request: oauth2::HttpRequest) -> anyhow::Result<oauth2::HttpResponse> {
        let mut request = reqwest::Request::try_from(request)?;
        *request.timeout_mut() = Some(TOKEN_TIMEOUT);
        let response = self.0.execute(request).await?;
        let (status, headers) = (response.status(), response.headers().clone());
        ensure!(!status.is_server_error(), "its token endpoint answered {status}");
        let mut answer = oauth2::HttpResponse::new(outbound::read(response, DOCUMENT_SIZE).await?);
        (*answer.status_mut(), *answer.headers_mut()) = (status, headers);
        Ok(answer)
    }
}

impl<'c> oauth2::AsyncHttpClient<'c> for Adapter {
    type Error = CallFailed;
    type Future = BoxFuture<'c, Result<oauth2::HttpResponse, CallFailed>>;

    fn call(&'c self, request: oauth2::HttpRequest) -> Self::Future {
        Box::pin(async move { self.send(request).await.map_err(CallFailed) })
    }
}
