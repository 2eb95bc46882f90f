//! Connections from a sandbox to the hosts that its agent may reach.
//!
//! Invariant: a name that is not listed is not even resolved, since a look-up can carry data out.

use std::{
    collections::HashMap,
    io,
    net::SocketAddr,
    sync::{Arc, LazyLock, Mutex, PoisonError},
    time::Duration,
};

use bytes::Bytes;
use http::{HeaderValue, Method, StatusCode, Uri, header};
use http_body_util::{BodyExt, Empty};
use hyper::{client::conn::http1, upgrade::Upgraded};
use hyper_util::{
    client::proxy::matcher::{Intercept, Matcher},
    rt::TokioIo,
};
use tokio::{
    io::{AsyncRead, AsyncWrite, copy_bidirectional},
    net::TcpStream,
    sync::OnceCell,
};

use super::{Asker, Proxy, Request, Response, Slot, end_to_end, plain};
use crate::{
    Action, Verdict,
    address::{self, HostList, Refusal},
    registry::{Origin, hint},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// Different hosts in one turn. Only a wildcard makes so many possible.
const MAX_HOSTS: usize = 1024;

const NO_LOGIN: &str = "the agent has no login and no key";

type Decision = Arc<OnceCell<Verdict>>;

pub(crate) struct Egress {
    allowed: HostList,
    vendor: Vendor,
    /// One decision per host and turn, however many connections follow.
    decisions: Mutex<HashMap<(String, u16), Decision>>,
}

/// What becomes of connections to the CLI's own vendor.
pub(crate) enum Vendor {
    /// They are like any other, since the model is reached through the key proxy.
    Closed,
    /// They pass with no decision: that is how a CLI on its own login reaches its model.
    Open(HostList),
    /// They end the turn, since its retries could never succeed.
    NoLogin(HostList),
}

enum Route {
    Direct(Vec<SocketAddr>),
    /// Through the proxy that the gateway's own environment names.
    Through(Box<Intercept>),
}

impl Egress {
    pub(crate) fn new(allowed: HostList, vendor: Vendor) -> Self {
        Self { allowed, vendor, decisions: Mutex::default() }
    }

    pub(super) async fn answer(&self, request: Request, proxy: &Proxy, slot: Slot) -> Response {
        let tunnel = request.method() == Method::CONNECT;
        if !tunnel && request.uri().scheme_str() != Some("http") {
            return plain(StatusCode::BAD_REQUEST, "use CONNECT for anything but plain HTTP");
        }
        let host = address::normalise(request.uri().host().unwrap_or_default());
        let port = request.uri().port_u16().unwrap_or(if tunnel { 443 } else { 80 });
        let route = match self.route(&host, port, tunnel, &proxy.asker).await {
            Ok(route) => route,
            Err(reason) => {
                let tool = request.headers().get(header::USER_AGENT).and_then(|tool| tool.to_str().ok());
                let advice = hint::advice(&[&host, request.uri().path(), tool.unwrap_or_default()]);
                let refusal = format!("A connection to {host}:{port} was refused: {reason}{advice}");
                proxy.asker.report.refused(&refusal);
                return plain(StatusCode::FORBIDDEN, refusal + "\n");
            }
        };
        let passed = if tunnel {
            open_tunnel(request, route, proxy, slot).await
        } else {
            pass_on(request, route, proxy).await
        };
        passed.unwrap_or_else(|error| {
            plain(StatusCode::BAD_GATEWAY, format!("{host}:{port} could not be reached: {error}\n"))
        })
    }

    pub(super) async fn allows(&self, origin: &Origin, asker: &Asker) -> bool {
        self.route(&origin.host, origin.port, origin.tls, asker).await.is_ok()
    }

    async fn route(&self, host: &str, port: u16, tunnel: bool, asker: &Asker) -> Result<Route, String> {
        let outer = outer_proxy(host, port, tunnel);
        let is_vendor = match &self.vendor {
            Vendor::Open(hosts) => port == 443 && hosts.lists(host, None),
            Vendor::NoLogin(hosts) if hosts.lists(host, None) && !self.allowed.lists(host, Some(port)) => {
                asker.report.fail(Some(401), NO_LOGIN);
                return Err(NO_LOGIN.into());
            }
            Vendor::Closed | Vendor::NoLogin(_) => false,
        };
        if let Some(outer) = outer.clone().filter(|_| is_vendor) {
            return Ok(Route::Through(Box::new(outer)));
        }
        if !is_vendor {
            if !self.allowed.lists(host, Some(port)) {
                return Err("it is not in the agent's `allow_hosts`".into());
            }
            let decision = self.decision(host, port).ok_or("the turn has reached too many hosts")?;
            let ask = || asker.wait_for(asker.host.decide(Action::Egress { host: host.to_owned(), port }));
            if let Verdict::Deny(reason) = decision.get_or_init(ask).await {
                return Err(reason.clone());
            }
        }
        match (self.allowed.resolve(host, Some(port)).await, outer) {
            // Behind a proxy, the gateway's own machine often cannot resolve outside names.
            (Ok(_) | Err(Refusal::Unresolved(_)), Some(outer)) => Ok(Route::Through(Box::new(outer))),
            (Ok(addresses), None) => Ok(Route::Direct(addresses)),
            (Err(refusal), _) => Err(refusal.to_string()),
        }
    }

    fn decision(&self, host: &str, port: u16) -> Option<Decision> {
        let mut decisions = self.decisions.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (host.to_owned(), port);
        (decisions.len() < MAX_HOSTS || decisions.contains_key(&key))
            .then(|| decisions.entry(key).or_default().clone())
    }
}

fn outer_proxy(host: &str, port: u16, tunnel: bool) -> Option<Intercept> {
    static SETTINGS: LazyLock<Matcher> = LazyLock::new(Matcher::from_env);
    let scheme = if tunnel { "https" } else { "http" };
    let authority = if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
    SETTINGS
        .intercept(&format!("{scheme}://{authority}").parse().ok()?)
        .filter(|_| !address::is_loopback(host))
}

impl Route {
    async fn connect(&self) -> io::Result<TcpStream> {
        let connect = async {
            match self {
                Self::Direct(addresses) => TcpStream::connect(addresses.as_slice()).await,
                Self::Through(outer) if outer.uri().scheme_str() == Some("http") => {
                    let host = address::normalise(outer.uri().host().unwrap_or_default());
                    TcpStream::connect((host, outer.uri().port_u16().unwrap_or(80))).await
                }
                Self::Through(_) => {
                    Err(io::Error::other("the gateway's own proxy must be an http:// address"))
                }
            }
        };
        let stream = tokio::time::timeout(CONNECT_TIMEOUT, connect).await??;
        stream.set_nodelay(true)?;
        Ok(stream)
    }

    /// Sends one request on a new connection.
    async fn send<B>(
        &self,
        mut request: http::Request<B>,
        proxy: &Proxy,
    ) -> io::Result<http::Response<hyper::body::Incoming>>
    where
        B: hyper::body::Body<Data: Send, Error: std::error::Error + Send + Sync> + Send + 'static,
    {
        let host = request.uri().authority().and_then(|authority| authority.as_str().rsplit('@').next());
        let host = HeaderValue::from_str(host.unwrap_or_default()).map_err(io::Error::other)?;
        request.headers_mut().insert(header::HOST, host);
        match self {
            Self::Direct(_) => {
                *request.uri_mut() =
                    request.uri().path_and_query().cloned().map(Uri::from).unwrap_or_default()
            }
            Self::Through(outer) => {
                request
                    .headers_mut()
                    .extend(outer.basic_auth().map(|auth| (header::PROXY_AUTHORIZATION, auth.clone())));
            }
        }
        let (mut sender, connection) =
            http1::handshake(TokioIo::new(self.connect().await?)).await.map_err(io::Error::other)?;
        proxy.spawn(connection.with_upgrades());
        sender.send_request(request).await.map_err(io::Error::other)
    }

    async fn tunnel_through(&self, target: Uri, proxy: &Proxy) -> io::Result<TokioIo<Upgraded>> {
        let request = http::Request::connect(target).body(Empty::<Bytes>::new()).map_err(io::Error::other)?;
        let answer = self.send(request, proxy).await?;
        if !answer.status().is_success() {
            return Err(io::Error::other(format!("the gateway's own proxy answered {}", answer.status())));
        }
        hyper::upgrade::on(answer).await.map(TokioIo::new).map_err(io::Error::other)
    }
}

async fn open_tunnel(request: Request, route: Route, proxy: &Proxy, slot: Slot) -> io::Result<Response> {
    match route {
        Route::Direct(_) => proxy.spawn(splice(request, route.connect().await?, slot)),
        Route::Through(_) => {
            let far = route.tunnel_through(request.uri().clone(), proxy).await?;
            proxy.spawn(splice(request, far, slot));
        }
    }
    Ok(plain(StatusCode::OK, ""))
}

async fn splice(request: Request, mut far: impl AsyncRead + AsyncWrite + Unpin, _slot: Slot) {
    if let Ok(near) = hyper::upgrade::on(request).await {
        let _ = copy_bidirectional(&mut TokioIo::new(near), &mut far).await;
    }
}

async fn pass_on(request: Request, route: Route, proxy: &Proxy) -> io::Result<Response> {
    let (mut head, body) = request.into_parts();
    head.headers = end_to_end(head.headers);
    let (mut head, body) = route.send(Request::from_parts(head, body), proxy).await?.into_parts();
    head.headers = end_to_end(head.headers);
    Ok(Response::from_parts(head, body.map_err(Into::into).boxed_unsync()))
}
