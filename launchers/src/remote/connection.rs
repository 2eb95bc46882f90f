//! HTTP to one server, with a fixed token or with tokens from OAuth's client credentials grant.
//!
//! Redirects are never followed: a credential goes only where the operator pointed it.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use oauth2::{
    AuthType, ClientId, ClientSecret, RequestTokenError, Scope, TokenResponse, TokenUrl, basic::BasicClient,
};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use tokio::sync::Mutex;
use url::Url;

/// The most bytes in one answer or one event.
pub(super) const ANSWER_SIZE: usize = 256 << 20;
const SMALL_ANSWER_SIZE: usize = 1 << 20;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const TOKEN_TIMEOUT: Duration = Duration::from_secs(30);

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RemoteError {
    /// No answer came, or it broke off.
    #[error("{0}")]
    Unreachable(String),
    /// The issuer gave no token.
    #[error("the issuer gave no token: {0}")]
    Token(String),
    /// The server answered with an error.
    #[error("{message}")]
    Refused {
        /// The HTTP status. An error over JSON-RPC has 200.
        status: u16,
        /// The A2A error code, where there was one.
        code: Option<i32>,
        /// What the server said.
        message: String,
    },
    /// The answer is not what the protocol says.
    #[error("the server's answer is not valid A2A: {0}")]
    Invalid(String),
    /// A file that travels with the task could not be read or stored.
    #[error("{0}")]
    File(String),
}

impl From<reqwest::Error> for RemoteError {
    fn from(error: reqwest::Error) -> Self {
        let server = error.url().map_or("the server".to_owned(), |url| url.origin().ascii_serialization());
        let error = error.without_url();
        let root =
            std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source()).last();
        Self::Unreachable(format!("{server} cannot be reached: {}", root.unwrap_or(&error)))
    }
}

impl From<serde_json::Error> for RemoteError {
    fn from(error: serde_json::Error) -> Self {
        Self::Invalid(format!("{:.300}", error.to_string()))
    }
}

impl RemoteError {
    /// Reads the `error` of a JSON-RPC or an HTTP+JSON answer.
    pub(super) fn refused(status: StatusCode, error: Option<&Value>) -> Self {
        let field = |pointer| error.and_then(|error| error.pointer(pointer));
        let reason = field("/details/0/reason").and_then(Value::as_str);
        let code = reason
            .and_then(hopgate_agent_cards::v1::reason_to_error_code)
            .or_else(|| i32::try_from(field("/code")?.as_i64()?).ok().filter(|code| *code < 0));
        let message = match field("/message").and_then(Value::as_str) {
            Some(message) => format!("{message:.2000}"),
            None => format!("the server answered {status}"),
        };
        Self::Refused { status: status.as_u16(), code, message }
    }
}

/// How to prove who calls.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub enum Credentials {
    /// The server asks for none.
    #[default]
    None,
    /// A fixed bearer token.
    Token(SecretString),
    /// Tokens are fetched as they are needed.
    OAuth(Box<OAuthClient>),
}

/// A client of OAuth's client credentials grant.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct OAuthClient {
    /// The issuer's token endpoint.
    pub token_url: Url,
    /// The client's id.
    pub id: String,
    /// The client's secret.
    pub secret: SecretString,
    /// The scopes to ask for. None leaves the choice to the issuer.
    pub scopes: Vec<String>,
    /// More form fields, such as `audience` or `resource`.
    pub parameters: Vec<(String, String)>,
}

impl OAuthClient {
    /// A client that asks for the issuer's default scopes.
    pub fn new(token_url: Url, id: String, secret: SecretString) -> Self {
        Self { token_url, id, secret, scopes: Vec::new(), parameters: Vec::new() }
    }
}

#[derive(Debug)]
struct Issued {
    token: SecretString,
    renew_at: Option<Instant>,
}

/// An HTTP client that signs its requests. Clones share one token.
#[derive(Debug, Clone)]
pub struct Connection {
    http: reqwest::Client,
    credentials: Credentials,
    issued: Arc<Mutex<Option<Issued>>>,
    /// The headers of a W3C trace context.
    pub(super) trace: Vec<(&'static str, String)>,
}

impl Connection {
    /// A connection to the server at `url`.
    pub fn new(url: &Url, credentials: Credentials) -> Result<Self, RemoteError> {
        let mut builder = reqwest::Client::builder()
            .user_agent(concat!("hopgate/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT);
        // The machine's proxy would look for loopback on its own host.
        if matches!(url.host_str(), Some("127.0.0.1" | "[::1]" | "localhost")) {
            builder = builder.no_proxy();
        }
        // Loading the system's certificates takes longer than a whole call over loopback.
        let plain = |url: &Url| url.scheme() == "http";
        if plain(url) && !matches!(&credentials, Credentials::OAuth(client) if !plain(&client.token_url)) {
            builder = builder.tls_certs_only([]);
        }
        Ok(Self { http: builder.build()?, credentials, issued: Arc::default(), trace: Vec::new() })
    }

    /// Starts a request for [`Connection::send`].
    pub fn request(&self, method: Method, url: Url) -> RequestBuilder {
        self.trace
            .iter()
            .fold(self.http.request(method, url), |request, (name, value)| request.header(*name, value))
    }

    /// Sends `request` with the credentials. Any status but success is an error.
    pub async fn send(&self, request: RequestBuilder) -> Result<Response, RemoteError> {
        let second_try =
            matches!(self.credentials, Credentials::OAuth(_)).then(|| request.try_clone()).flatten();
        let mut response = self.sign(request).await?.send().await?;
        // A token can die early, as when the issuer's keys change. A refused request did nothing.
        if let (StatusCode::UNAUTHORIZED, Some(request)) = (response.status(), second_try) {
            *self.issued.lock().await = None;
            response = self.sign(request).await?.send().await?;
        }
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let body = read(response, SMALL_ANSWER_SIZE).await.unwrap_or_default();
        Err(RemoteError::refused(
            status,
            serde_json::from_slice::<Value>(&body).unwrap_or_default().get("error"),
        ))
    }

    /// Sends `request` and reads the answer as JSON.
    pub async fn json(&self, request: RequestBuilder) -> Result<Value, RemoteError> {
        Ok(serde_json::from_slice(&read(self.send(request).await?, ANSWER_SIZE).await?)?)
    }

    async fn sign(&self, request: RequestBuilder) -> Result<RequestBuilder, RemoteError> {
        let client = match &self.credentials {
            Credentials::None => return Ok(request),
            Credentials::Token(token) => return Ok(request.bearer_auth(token.expose_secret())),
            Credentials::OAuth(client) => client,
        };
        let mut slot = self.issued.lock().await;
        let issued = match slot.take().filter(|issued| issued.renew_at.is_none_or(|at| Instant::now() < at)) {
            Some(issued) => issued,
            // Issuers must take the secret as HTTP Basic, but some clients are registered for the form only.
            None => match self.fetch_token(client, AuthType::BasicAuth).await {
                Ok(issued) => issued,
                Err(first) => self.fetch_token(client, AuthType::RequestBody).await.map_err(|_| first)?,
            },
        };
        Ok(request.bearer_auth(slot.insert(issued).token.expose_secret()))
    }

    async fn fetch_token(&self, client: &OAuthClient, auth_type: AuthType) -> Result<Issued, RemoteError> {
        let oauth = BasicClient::new(ClientId::new(client.id.clone()))
            .set_client_secret(ClientSecret::new(client.secret.expose_secret().to_owned()))
            .set_auth_type(auth_type)
            .set_token_uri(TokenUrl::from_url(client.token_url.clone()));
        let mut request =
            oauth.exchange_client_credentials().add_scopes(client.scopes.iter().cloned().map(Scope::new));
        for (name, value) in &client.parameters {
            request = request.add_extra_param(name.clone(), value.clone());
        }
        let asked_at = Instant::now();
        let answer = request.request_async(&Adapter(self.http.clone())).await.map_err(|error| {
            RemoteError::Token(match error {
                RequestTokenError::ServerResponse(refusal) => format!("{:.300}", refusal.to_string()),
                RequestTokenError::Request(error) => error.to_string(),
                RequestTokenError::Parse(..) | RequestTokenError::Other(_) => {
                    "its answer is not a token response".to_owned()
                }
            })
        })?;
        Ok(Issued {
            token: answer.access_token().secret().as_str().into(),
            renew_at: answer.expires_in().and_then(|life| asked_at.checked_add(life - life / 5)),
        })
    }
}

/// Lets `oauth2` use our HTTP client.
struct Adapter(reqwest::Client);

impl<'c> oauth2::AsyncHttpClient<'c> for Adapter {
    type Error = RemoteError;
    type Future = futures::future::BoxFuture<'c, Result<oauth2::HttpResponse, RemoteError>>;

    fn call(&'c self, request: oauth2::HttpRequest) -> Self::Future {
        Box::pin(async move {
            let mut request = reqwest::Request::try_from(request)?;
            *request.timeout_mut() = Some(TOKEN_TIMEOUT);
            let response = self.0.execute(request).await?;
            let (status, headers) = (response.status(), response.headers().clone());
            let mut answer = oauth2::HttpResponse::new(read(response, SMALL_ANSWER_SIZE).await?);
            (*answer.status_mut(), *answer.headers_mut()) = (status, headers);
            Ok(answer)
        })
    }
}

pub(super) async fn read(mut response: Response, limit: usize) -> Result<Vec<u8>, RemoteError> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > limit {
            return Err(RemoteError::Invalid(format!("it is larger than {} MiB", limit >> 20)));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}
