//! Builds what answers requests from a config: the clients, the cards and the routes. A reload builds them again.

use std::{net::SocketAddr, sync::Arc};

use anyhow::Context;
use axum::{
    Router,
    extract::{Request, State},
    http::{StatusCode, Uri},
    routing::post,
};
use hopgate_dispatch::{Dispatcher, Settings};
use hopgate_forge_mirror::webhook::{EVENT_HEADER, SIGNATURE_HEADER};
use secrecy::{ExposeSecret, SecretString};

use crate::{
    a2a::{self, Directory, Pusher},
    admin,
    auth::{self, Authenticator, BuiltIn},
    body,
    config::{ClientConfig, Config},
    error::ApiError,
    listener, mcp, memory, observe,
    outbound::Outbound,
    server::Gateway,
    ui,
};

/// A config whose part for dispatch has been taken out.
pub(crate) struct Plan {
    config: Config,
    admin_token: SecretString,
    outbound: Arc<Outbound>,
}

impl Plan {
    /// `before` is the gateway that a reload replaces. Dispatch keeps its pusher, so that one's `Outbound` stays.
    pub(crate) fn new(mut config: Config, before: Option<&Gateway>) -> anyhow::Result<(Self, Settings)> {
        let fresh = || format!("hop_{}", hex::encode(rand::random::<[u8; 32]>())).into();
        let admin_token = config.data_folder.admin_token()?.unwrap_or_else(fresh);
        let outbound = before.map_or_else(
            || Arc::new(Outbound::new(config.push_hosts.clone())),
            |before| before.outbound.clone(),
        );
        let mut settings = std::mem::take(&mut config.settings);
        settings.secrets.push(admin_token.clone());
        settings.pusher = Some(Arc::new(Pusher(Arc::clone(&outbound))));
        Ok((Self { config, admin_token, outbound }, settings))
    }

    pub(crate) async fn build(
        self,
        dispatcher: Dispatcher,
        address: SocketAddr,
        before: Option<&Gateway>,
    ) -> anyhow::Result<Doors> {
        let Self { mut config, admin_token, outbound } = self;
        let mut key = config.data_folder.signing_key()?;
        if dispatcher.is_shared() {
            let agreed = dispatcher.shared_value("signing key", hex::encode(key)).await?;
            key = hex::decode(agreed).context("the nodes' shared signing key is damaged")?;
        }
        let public_url = config.public_url.as_ref();
        let url = public_url.map_or_else(|| listener::local_url(address), |url| url.base().to_owned());
        let built_in = BuiltIn::new(&key, url.clone(), public_url.is_some(), config.token_lifetime)?;
        let signer = built_in.card_signer();
        config.clients.push(ClientConfig::admin(admin_token.clone(), &config.clients));
        let mut auth = Authenticator::new(
            config.clients,
            config.issuers,
            built_in,
            config.streams_per_client,
            before.map(|before| &before.auth),
        )?;
        auth.other_nodes = dispatcher.is_shared().then(|| dispatcher.clone());
        let gateway = Arc::new(Gateway {
            directory: Directory::new(&config.agents, config.default_agent, &url, &auth.security(), signer)?,
            dispatcher,
            auth,
            outbound,
            limits: config.limits,
            is_local: address.ip().is_loopback() && public_url.is_none(),
            closing: before.map(|before| before.closing.clone()).unwrap_or_default(),
        });
        let routes = router(&gateway, public_url.map_or("", |url| url.0.path().trim_end_matches('/')));
        Ok(Doors { gateway, routes, admin_token, data_folder: config.data_folder })
    }
}

/// Doors that are built and not yet open. Dropping them changes nothing.
pub(crate) struct Doors {
    gateway: Arc<Gateway>,
    routes: Router,
    admin_token: SecretString,
    data_folder: crate::data_folder::DataFolder,
}

impl Doors {
    pub(crate) fn open(self) -> anyhow::Result<(Arc<Gateway>, Router)> {
        // A passing command may have left a token of its own since ours was chosen.
        let kept = self.data_folder.admin_token()?;
        if kept.is_none_or(|kept| kept.expose_secret() != self.admin_token.expose_secret()) {
            self.data_folder.keep_admin_token(self.admin_token.expose_secret())?;
        }
        Ok((self.gateway, self.routes))
    }
}

fn router(gateway: &Arc<Gateway>, prefix: &str) -> Router {
    let routes = Router::new()
        .merge(a2a::routes())
        .merge(auth::routes())
        .merge(admin::routes())
        .merge(crate::environments::routes())
        .merge(memory::routes())
        .merge(observe::routes())
        .merge(mcp::routes(gateway))
        .merge(ui::routes())
        .route("/forge/webhook", post(webhook))
        .route("/forge/webhook/", post(webhook))
        .method_not_allowed_fallback(async || {
            ApiError::http(StatusCode::METHOD_NOT_ALLOWED, "this path does not take that HTTP method")
        })
        .with_state(Arc::clone(gateway));
    // A reverse proxy may pass its path prefix on or strip it, so both are served.
    let routes = routes.fallback(not_found);
    if prefix.is_empty() {
        return routes;
    }
    routes
        .clone()
        .fallback_service(Router::new().without_v07_checks().nest_service(prefix, routes).fallback(not_found))
}

async fn not_found(uri: Uri) -> ApiError {
    ApiError::http(
        StatusCode::NOT_FOUND,
        format!(
            "there is nothing at `{:.200}`; `/agents` lists the agents, and `/ui` is the dashboard",
            uri.path()
        ),
    )
}

/// Gitea's deliveries carry a signature in place of a token. Dispatch checks it against the raw body.
async fn webhook(State(gateway): State<Arc<Gateway>>, request: Request) -> Result<StatusCode, ApiError> {
    let (head, body) = request.into_parts();
    let body = body::read_anonymous(&head.headers, body, gateway.limits).await?;
    let header = |name| head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let delivered = gateway.dispatcher.webhook(header(EVENT_HEADER), header(SIGNATURE_HEADER), &body).await;
    delivered.map(|()| StatusCode::ACCEPTED).map_err(|error| match error {
        hopgate_dispatch::Error::Forbidden(why) => ApiError::http(StatusCode::UNAUTHORIZED, why),
        other => gateway.refusal(other),
    })
}
