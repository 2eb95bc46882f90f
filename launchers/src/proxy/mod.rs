//! A sandbox's only way out: one HTTP listener on its loopback, served by the gateway.
//!
//! | request | goes to |
//! |---|---|
//! | `CONNECT`, or an absolute URL | a package registry ([`registries`]), or a listed host ([`egress`]) |
//! | `/model/…` | the agent's model, with the real key ([`model`]) |
//! | `/mcp` | the turn's tools ([`tools`]) |
//! | `/command` | a decision on a shell command |
//!
//! Each turn has its own listener, so whoever connects is that turn and needs no token. With no
//! sandbox the whole machine can connect, so there the paths start with a secret and there is no egress.

mod asker;
mod egress;
mod model;
mod registries;
mod tools;

use std::{convert::Infallible, error::Error, net::SocketAddr, sync::Arc, time::Duration};

pub(crate) use asker::Asker;
use bytes::Bytes;
pub(crate) use egress::{Egress, Vendor};
use http::{HeaderMap, Method, StatusCode, Uri, header};
use http_body_util::{BodyExt, Full, Limited, combinators::UnsyncBoxBody};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
pub(crate) use model::{DUMMY_KEY, Model};
use serde_json::Value;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{OwnedSemaphorePermit, Semaphore},
};
use tokio_util::sync::CancellationToken;
pub(crate) use tools::Tools;

use crate::{
    Verdict,
    readers::Fields,
    registry::{Access, Origin},
};

/// At a time, for one listener of a turn. Each costs the gateway two file descriptors.
const MAX_CONNECTIONS: usize = 128;
const MAX_COMMAND: usize = 4 << 20;

type Request = http::Request<Incoming>;
type Body = UnsyncBoxBody<Bytes, Box<dyn Error + Send + Sync>>;
type Response = http::Response<Body>;
/// A connection's share of [`MAX_CONNECTIONS`], which a tunnel keeps after its request has been answered.
type Slot = Arc<OwnedSemaphorePermit>;

pub(crate) struct Proxy {
    pub(crate) address: SocketAddr,
    /// What the gateway's own paths start with.
    pub(crate) prefix: String,
    pub(crate) asker: Asker,
    pub(crate) egress: Option<Egress>,
    pub(crate) registries: Option<Arc<Access>>,
    pub(crate) model: Option<Model>,
    pub(crate) tools: Option<Tools>,
    /// Ends every connection and call.
    pub(crate) stop: CancellationToken,
}

impl Proxy {
    pub(crate) fn url(&self, path: &str) -> String {
        format!("http://{}{}{path}", self.address, self.prefix)
    }

    pub(crate) fn serve(self: Arc<Self>, listener: TcpListener) {
        self.accept(listener, |proxy, stream, slot| {
            proxy.serve_connection(TokioIo::new(stream), slot, false)
        });
    }

    /// Serves a listener that stands in for a registry on the host's loopback.
    pub(crate) fn serve_registry(self: Arc<Self>, listener: TcpListener, origin: Origin) {
        let Some(access) = self.registries.clone() else { return };
        self.accept(listener, move |proxy, stream, slot| {
            proxy.spawn(registries::serve(proxy.clone(), access.clone(), origin.clone(), stream, slot));
        });
    }

    fn accept(
        self: Arc<Self>,
        listener: TcpListener,
        serve: impl Fn(Arc<Self>, TcpStream, Slot) + Send + 'static,
    ) {
        let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        self.clone().spawn(async move {
            while let Ok(slot) = slots.clone().acquire_owned().await {
                match listener.accept().await {
                    Ok((stream, _)) => {
                        let _ = stream.set_nodelay(true);
                        serve(self.clone(), stream, Arc::new(slot));
                    }
                    // Most likely the gateway is out of file descriptors for a moment.
                    Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
                }
            }
        });
    }

    /// Runs work until the turn is over.
    pub(crate) fn spawn(&self, work: impl Future<Output: Send> + Send + 'static) {
        tokio::spawn(self.stop.clone().run_until_cancelled_owned(work));
    }

    pub(crate) fn serve_connection(
        self: Arc<Self>,
        stream: impl hyper::rt::Read + hyper::rt::Write + Send + Unpin + 'static,
        slot: Slot,
        tunneled: bool,
    ) {
        let proxy = self.clone();
        let service = service_fn(move |request| {
            let (proxy, slot) = (proxy.clone(), slot.clone());
            async move { Ok::<_, Infallible>(proxy.answer(request, slot, tunneled).await) }
        });
        self.spawn(http1::Builder::new().serve_connection(stream, service).with_upgrades());
    }

    async fn answer(self: Arc<Self>, request: Request, slot: Slot, tunneled: bool) -> Response {
        let elsewhere = request.uri().host().is_some() && !self.is_own(request.uri());
        let connect = request.method() == Method::CONNECT;
        match &self.egress {
            _ if !elsewhere && !connect => self.answer_own(request).await,
            Some(egress) if elsewhere && !tunneled => match self.registry_for(&request) {
                Some((access, origin)) if connect => {
                    let proxy = self.clone();
                    self.spawn(async move {
                        if let Ok(tunnel) = hyper::upgrade::on(request).await {
                            registries::serve(proxy, access, origin, TokioIo::new(tunnel), slot).await;
                        }
                    });
                    plain(StatusCode::OK, "")
                }
                Some((access, origin)) => registries::answer(&self, &access, &origin, request).await,
                None => egress.answer(request, &self, slot).await,
            },
            // Some CLIs send even loopback through their proxy.
            Some(_) if !tunneled => {
                let proxy = self.clone();
                self.spawn(async move {
                    if let Ok(tunnel) = hyper::upgrade::on(request).await {
                        proxy.serve_connection(tunnel, slot, true);
                    }
                });
                plain(StatusCode::OK, "")
            }
            _ => plain(StatusCode::FORBIDDEN, "this is no proxy"),
        }
    }

    /// The registries' server that a request for a proxy is meant for, if any.
    fn registry_for(&self, request: &Request) -> Option<(Arc<Access>, Origin)> {
        let (access, uri) = (self.registries.clone()?, request.uri());
        let authority = uri.authority()?;
        // A tunnel names no scheme, and some tools open one for plain HTTP too.
        let is_meant = |origin: &Origin| {
            uri.scheme_str().is_none_or(|scheme| scheme == if origin.tls { "https" } else { "http" })
                && Origin::new(origin.tls, authority) == *origin
        };
        let origin = access.origins().find(is_meant)?;
        Some((access, origin))
    }

    /// Whether the turn could reach this server even if no registry were on it.
    async fn may_reach(&self, origin: &Origin) -> bool {
        let Some(egress) = &self.egress else { return false };
        egress.allows(origin, &self.asker).await
    }

    fn is_own(&self, uri: &Uri) -> bool {
        uri.authority().is_some_and(|authority| authority.as_str() == self.address.to_string())
    }

    async fn answer_own(&self, request: Request) -> Response {
        let path = request.uri().path().strip_prefix(&self.prefix).unwrap_or_default().to_owned();
        match (path.as_str(), path.strip_prefix("/model").zip(self.model.as_ref()), &self.tools) {
            (_, Some((path, model)), _) => model.forward(request, path, &self.asker.report).await,
            ("/mcp", _, Some(tools)) => tools.answer(request).await,
            ("/command", ..) => self.decide_command(request).await,
            _ => plain(StatusCode::NOT_FOUND, "there is nothing at this path"),
        }
    }

    /// The body is the input of a Claude Code hook.
    async fn decide_command(&self, request: Request) -> Response {
        let body = Limited::new(request.into_body(), MAX_COMMAND).collect().await.map(|body| body.to_bytes());
        let call: Value = serde_json::from_slice(&body.unwrap_or_default()).unwrap_or_default();
        let Some(command) = call.text("/tool_input/command") else {
            return plain(StatusCode::BAD_REQUEST, "the gateway could not read this command");
        };
        match self.asker.command(command).await {
            Verdict::Allow => plain(StatusCode::NO_CONTENT, ""),
            Verdict::Deny(reason) => {
                plain(StatusCode::FORBIDDEN, format!("The gateway refused this command: {reason}"))
            }
        }
    }
}

fn plain(status: StatusCode, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()).map_err(Into::into).boxed_unsync());
    *response.status_mut() = status;
    response
}

/// Drops the headers that describe one connection and not the message.
fn end_to_end(mut headers: HeaderMap) -> HeaderMap {
    let named = headers.get_all(header::CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let named: Vec<String> =
        named.flat_map(|names| names.split(',')).map(|name| name.trim().to_owned()).collect();
    let always = [
        "connection",
        "keep-alive",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "transfer-encoding",
        "upgrade",
        "host",
        "expect",
    ];
    for name in named.iter().map(String::as_str).chain(always) {
        headers.remove(name);
    }
    headers
}
