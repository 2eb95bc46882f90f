//! One turn's registries: how its sandbox reaches them, and which of them a request is for.

use std::{
    collections::BTreeSet,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::OnceLock,
};

use tokio_rustls::TlsAcceptor;

use super::{
    Credential, Origin, Registry, Scrubber,
    certificate::Identity,
    path,
    tools::{ReadProject, ToolSettings},
};
use crate::{
    Failure, FailureKind, address,
    sandbox::{Layout, Mount, init},
};

/// A sandbox has no right to listen below this.
const FIRST_FREE_PORT: u16 = 1024;

pub(crate) struct Access {
    registries: Vec<Registry>,
    pub(crate) acceptor: TlsAcceptor,
    /// What package managers need in their environment.
    pub(crate) env: Vec<(String, String)>,
    scrubber: OnceLock<Option<Scrubber>>,
}

impl Access {
    /// Also adds the package managers' files to the layout.
    pub(crate) fn new(
        registries: &[Registry],
        read: ReadProject,
        layout: &mut Layout,
    ) -> Result<Self, Failure> {
        let hosts = BTreeSet::from_iter(registries.iter().map(|registry| registry.origin().host));
        let Identity { authority, acceptor } = Identity::new(Vec::from_iter(hosts)).map_err(|error| {
            let reason = format!("no certificate could be made for the registries: {error}");
            Failure::new(FailureKind::Sandbox, reason, "Check each `url` under `[registries]`.")
        })?;
        let proxy = (Ipv4Addr::LOCALHOST, init::PORT).into();
        let ToolSettings { env, files } = ToolSettings::new(registries, &authority, proxy, read);
        for (path, contents) in files {
            layout.add(path, Mount::Made(contents));
        }
        Ok(Self {
            registries: registries.to_vec(),
            acceptor,
            env: Vec::from_iter(env),
            scrubber: OnceLock::new(),
        })
    }

    pub(crate) fn origins(&self) -> impl Iterator<Item = Origin> {
        self.registries.iter().map(Registry::origin)
    }

    /// The registry that a [plain](path::is_plain) path lies below, and the rest of the path. The nearest wins.
    pub(crate) fn find<'a>(&self, origin: &Origin, path: &'a str) -> Option<(&Registry, &'a str)> {
        let below =
            self.at(origin).filter_map(|registry| Some((registry, path::below(registry.url.path(), path)?)));
        below.min_by_key(|(_, rest)| rest.len())
    }

    /// Whether this server is ever sent a credential, so that any of its answers might hold one.
    pub(crate) fn signs_in_to(&self, origin: &Origin) -> bool {
        self.at(origin).any(|registry| registry.credential.is_some())
    }

    fn at(&self, origin: &Origin) -> impl Iterator<Item = &Registry> + use<'_> {
        let origin = origin.clone();
        self.registries.iter().filter(move |registry| registry.origin() == origin)
    }

    /// A fresh scrubber for all credentials of this turn.
    pub(crate) fn scrubber(&self) -> Option<Scrubber> {
        let credentials = self.registries.iter().filter_map(|registry| registry.credential.as_ref());
        self.scrubber
            .get_or_init(|| Scrubber::new(&Vec::from_iter(credentials.flat_map(Credential::secrets))))
            .clone()
    }

    /// Where the sandbox's own loopback stands in for a registry on the host's.
    ///
    /// Go and Java never send loopback to a proxy, and the rest of it must stay free for a project's servers.
    pub(crate) fn loopback_listeners(&self) -> Vec<(SocketAddr, Origin)> {
        let mut listeners: Vec<(SocketAddr, Origin)> = Vec::new();
        for origin in self
            .origins()
            .filter(|origin| address::is_loopback(&origin.host) && origin.port >= FIRST_FREE_PORT)
        {
            let addresses = origin.host.parse::<IpAddr>().map_or_else(
                |_| vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
                |address| vec![address],
            );
            for address in addresses.into_iter().map(|address| SocketAddr::new(address, origin.port)) {
                if listeners.iter().all(|(taken, _)| *taken != address) {
                    listeners.push((address, origin.clone()));
                }
            }
        }
        listeners
    }

    /// Whether this name of loopback must go to the proxy, since no listener can stand in for its registry.
    pub(crate) fn needs_proxy_for(&self, host: &str) -> bool {
        self.origins().any(|origin| origin.host == host && origin.port < FIRST_FREE_PORT)
    }
}
