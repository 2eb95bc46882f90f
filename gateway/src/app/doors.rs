//! Builds what answers requests from a config: the clients, the cards and the routes.
//!
//! Invariant: a request sees one config throughout, since a reload replaces the whole [`Doors`] in one step.

use std::{
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
};

use anyhow::Context;
use axum::Router;
use hopgate_dispatch::{Dispatcher, Settings};
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::mpsc;

use super::routes::router;
use crate::{
    a2a::Pusher,
    auth::{Authenticator, BuiltIn},
    config::{ClientConfig, Config},
    directory::Directory,
    dsse,
    outbound::Outbound,
    state::{Gateway, ReloadRequest},
};

/// The handlers' state, and the routes that hold it.
pub(super) struct Doors {
    pub(super) gateway: Arc<Gateway>,
    pub(super) routes: Router,
}

/// A config whose part for dispatch has been taken out.
pub(super) struct Plan {
    config: Config,
    admin_token: SecretString,
    outbound: Arc<Outbound>,
    receipt_signer: Arc<dsse::Signer>,
}

impl Plan {
    pub(super) fn new(mut config: Config) -> anyhow::Result<(Self, Settings)> {
        let fresh = || format!("hop_{}", hex::encode(rand::random::<[u8; 32]>())).into();
        let admin_token = config.data_folder.admin_token()?.unwrap_or_else(fresh);
        let outbound = Arc::new(Outbound::new(std::mem::take(&mut config.push_hosts)));
        let mut settings = std::mem::take(&mut config.settings);
        settings.secrets.push(admin_token.clone());
        settings.pusher = Some(Arc::new(Pusher(Arc::clone(&outbound))));
        let receipt_signer = Arc::<dsse::Signer>::default();
        settings.receipt_signer = Some(receipt_signer.clone());
        Ok((Self { config, admin_token, outbound, receipt_signer }, settings))
    }

    /// `before` is the gateway that a reload replaces. It is left as it is.
    pub(super) async fn build(
        self,
        dispatcher: Dispatcher,
        address: SocketAddr,
        reloads: mpsc::Sender<ReloadRequest>,
        before: Option<&Gateway>,
    ) -> anyhow::Result<Doors> {
        let Self { mut config, admin_token, outbound, receipt_signer } = self;
        let mut key = config.data_folder.signing_key()?;
        if dispatcher.is_shared() {
            let agreed = dispatcher.shared_value("signing key", hex::encode(key)).await?;
            key = hex::decode(agreed).context("the nodes' shared signing key is damaged")?;
        }
        let public_url = config.public_url.as_ref();
        let url = public_url.map_or_else(|| local_url(address), |url| url.base().to_owned());
        let built_in = BuiltIn::new(&key, url.clone(), public_url.is_some(), config.token_lifetime)?;
        let signer = built_in.card_signer();
        receipt_signer.set_key(built_in.jwk.common.key_id.as_deref().unwrap_or_default(), &key)?;
        config.clients.push(ClientConfig::admin(admin_token.clone(), &config.clients));
        let auth = Authenticator::new(
            config.clients,
            config.issuers,
            built_in,
            config.streams_per_client,
            dispatcher.is_shared().then(|| dispatcher.clone()),
            before.map(|before| &before.auth),
        )?;
        let (security, scopes) = (auth.security(), config.advertised_scopes);
        let gateway = Arc::new(Gateway {
            directory: Directory::new(
                &config.agents,
                config.default_agent,
                &url,
                config.grpc_address.on_cards(&url).as_deref(),
                &security,
                &scopes,
                signer,
            )?,
            advertised_scopes: scopes,
            dispatcher,
            reloads,
            auth,
            outbound,
            limits: config.limits,
            is_local: address.ip().is_loopback() && public_url.is_none(),
            closing: before.map(|before| before.closing.clone()).unwrap_or_default(),
        });
        let routes = router(&gateway, public_url.map_or("", |url| url.0.path().trim_end_matches('/')));
        // Another command may have left a token of its own since ours was chosen.
        let stored = config.data_folder.admin_token()?;
        if stored.is_none_or(|stored| stored.expose_secret() != admin_token.expose_secret()) {
            config.data_folder.write_admin_token(admin_token.expose_secret())?;
        }
        Ok(Doors { gateway, routes })
    }
}

/// Where this machine reaches a listener, which may be bound to every address.
pub(super) fn local_url(mut address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    format!("http://{address}")
}
