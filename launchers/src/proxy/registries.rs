//! Passes a sandbox's reads on to its package registries, and adds their credentials.
//!
//! Invariant: a request goes to a configured server, and no redirect is followed. The tool follows it, so the new
//! address is judged like any other.

use std::{
    convert::Infallible,
    error::Error,
    sync::{Arc, OnceLock, atomic::Ordering},
    time::Duration,
};

use futures::{FutureExt, TryStreamExt, stream};
use http::{HeaderMap, HeaderValue, Method, StatusCode, header, uri::Authority};
use http_body_util::{BodyExt, Limited, StreamBody};
use hyper::{body::Frame, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use reqwest::{Client, redirect};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::either::Either;
use url::Url;

use super::{Body, Proxy, Request, Response, Slot, end_to_end, plain};
use crate::{
    address,
    readers::Report,
    registry::{Access, Credential, Origin, Registry, Scrubber, path},
    text,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// A mirror may have to fetch a large package before it sends the first byte.
const READ_TIMEOUT: Duration = Duration::from_secs(300);
/// The only POST requests that pass. They ask which versions are vulnerable, and change nothing.
const NPM_AUDITS: [&str; 3] =
    ["-/npm/v1/security/advisories/bulk", "-/npm/v1/security/audits/quick", "-/npm/v1/security/audits"];
const MAX_AUDIT: usize = 4 << 20;
const MAX_CARGO_CONFIG: usize = 64 << 10;
const PATH_SHOWN: usize = 120;

/// No other header of a tool passes, since some make a server take another method or path.
const SENT_HEADERS: [&str; 7] = [
    "accept",
    "cache-control",
    "content-encoding",
    "content-type",
    "if-modified-since",
    "if-none-match",
    "user-agent",
];
/// Passed only to a server that gets no credential of ours, which a range or compression would hide from the scrubber.
const SENT_WITH_NO_CREDENTIAL: [&str; 4] = ["accept-encoding", "authorization", "if-range", "range"];
/// A session's cookie is as good as the credential that began it.
const WITHHELD_HEADERS: [&str; 5] =
    ["accept-ranges", "alt-svc", "authentication-info", "authorization", "set-cookie"];

/// Why a request got no answer from a registry.
enum Stop {
    Refused(&'static str),
    Failed(String),
}

/// Serves a connection that a tool believes to be one to this server.
pub(super) async fn serve(
    proxy: Arc<Proxy>,
    access: Arc<Access>,
    origin: Origin,
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    _slot: Slot,
) {
    let stream = if origin.tls {
        let Ok(stream) = access.acceptor.accept(stream).await else { return };
        Either::Left(stream)
    } else {
        Either::Right(stream)
    };
    let service = service_fn(move |request: Request| {
        let (proxy, access, origin) = (proxy.clone(), access.clone(), origin.clone());
        async move {
            let Some(named) = named_server(&access, &origin, &request) else {
                let refusal = format!("A request to {origin} was refused: it names another host.");
                proxy.asker.report.refused(&refusal);
                return Ok::<_, Infallible>(plain(StatusCode::MISDIRECTED_REQUEST, refusal + "\n"));
            };
            Ok(answer(&proxy, &access, &named, request).await)
        }
        .boxed()
    });
    let _ = http1::Builder::new().serve_connection(TokioIo::new(stream), service).await;
}

/// The server that a request names, if that is the one its connection leads to.
fn named_server(access: &Access, connected: &Origin, request: &Request) -> Option<Origin> {
    let authority = match (request.uri().authority(), request.headers().get(header::HOST)) {
        (Some(authority), _) => authority.clone(),
        (None, Some(host)) => Authority::try_from(host.as_bytes()).ok()?,
        (None, None) => return Some(connected.clone()),
    };
    let named = Origin::new(connected.tls, &authority);
    // `localhost` and `127.0.0.1` share a listener.
    let is_alias = named.port == connected.port
        && address::is_loopback(&named.host)
        && address::is_loopback(&connected.host)
        && access.origins().any(|known| known == named);
    (named == *connected || is_alias).then_some(named)
}

/// Answers one request to a registry's server.
pub(super) async fn answer(proxy: &Proxy, access: &Access, origin: &Origin, request: Request) -> Response {
    let report = &proxy.asker.report;
    let what = format!("{} {origin}{}", request.method(), text::shorten(request.uri().path(), PATH_SHOWN));
    match pass(proxy, access, origin, request).await {
        Ok(response) => response,
        Err(Stop::Refused(reason)) => {
            let refusal = format!("The request `{what}` was refused: {reason}");
            report.refused(&refusal);
            plain(StatusCode::FORBIDDEN, refusal + "\n")
        }
        Err(Stop::Failed(cause)) => {
            let failure = format!("The registry at {origin} could not be read: {cause}");
            report.note(&failure);
            plain(StatusCode::BAD_GATEWAY, failure + "\n")
        }
    }
}

async fn pass(proxy: &Proxy, access: &Access, origin: &Origin, request: Request) -> Result<Response, Stop> {
    let (head, body) = request.into_parts();
    let (path, report) = (head.uri.path(), &proxy.asker.report);
    let url = Url::parse(&format!("{origin}{path}")).ok().filter(|_| path::is_plain(path));
    let mut url = url.ok_or(Stop::Refused("its path may lead out of the registry's `url`"))?;
    let is_read = matches!(head.method, Method::GET | Method::HEAD);
    let found = access.find(origin, path);
    // Some servers take another method from a POST request's query.
    url.set_query(head.uri.query().filter(|_| is_read || found.is_none()));
    let mut upstream = reqwest::Request::new(head.method.clone(), url);

    match found {
        Some((Registry { credential: Some(_), .. }, _)) if path::is_sign_in(path, head.uri.query()) => {
            return Err(Stop::Refused("it would give the sandbox a token of its own"));
        }
        Some(_) if is_read => {}
        Some((_, rest)) if head.method == Method::POST && NPM_AUDITS.contains(&rest) => {
            let body = Limited::new(body, MAX_AUDIT).collect().await;
            let body = body.map_err(|_| Stop::Refused("it broke off, or is over 4 MiB"))?;
            *upstream.body_mut() = Some(body.to_bytes().into());
        }
        Some(_) => return Err(Stop::Refused("a registry can only be read")),
        None if proxy.may_reach(origin).await => {
            *upstream.headers_mut() = end_to_end(head.headers);
            *upstream.body_mut() = Some(reqwest::Body::wrap(body));
            return Ok(relay(execute(origin, upstream).await?));
        }
        None if is_read && path::is_package(path) => {}
        None => {
            return Err(Stop::Refused(
                "it is not below the `url` of one of this repository's `[registries]`",
            ));
        }
    }

    let signs_in = access.signs_in_to(origin);
    for (name, value) in &head.headers {
        if SENT_HEADERS.contains(&name.as_str())
            || (!signs_in && SENT_WITH_NO_CREDENTIAL.contains(&name.as_str()))
        {
            upstream.headers_mut().append(name, value.clone());
        }
    }
    upstream.headers_mut().entry(header::ACCEPT_ENCODING).or_insert(HeaderValue::from_static("identity"));
    let registry = found.map(|(registry, _)| registry);
    let answer = send(origin, registry, upstream).await?;
    if answer.status() == StatusCode::UNAUTHORIZED || (signs_in && answer.status() == StatusCode::FORBIDDEN) {
        report.note(&explain_denial(origin, registry, answer.status()));
    }
    if !signs_in {
        return Ok(relay(answer));
    }

    let is_package = answer.status() == StatusCode::OK && path::is_package(path);
    if !is_package
        && answer.headers().get_all(header::CONTENT_ENCODING).iter().any(|coding| coding != "identity")
    {
        return Err(Stop::Failed(
            "it compressed an answer unasked, which cannot be searched for its credential".into(),
        ));
    }
    let scrubber =
        access.scrubber().ok_or_else(|| Stop::Failed("a registry's credential is too long".into()))?;
    let response = scrub(relay(answer), scrubber, origin, report);
    let is_cargo =
        head.headers.get(header::USER_AGENT).is_some_and(|agent| agent.as_bytes().starts_with(b"cargo"));
    if is_cargo && head.method == Method::GET && path.ends_with("/config.json") {
        return without_cargo_sign_in(response).await;
    }
    Ok(response)
}

/// Sends the request with each form of the credential in turn, until the registry takes one.
async fn send(
    origin: &Origin,
    registry: Option<&Registry>,
    request: reqwest::Request,
) -> Result<reqwest::Response, Stop> {
    let Some((registry, credential)) =
        registry.and_then(|registry| Some((registry, registry.credential.as_ref()?)))
    else {
        return execute(origin, request).await;
    };
    let (forms, mut denial) = (Credential::headers(credential), None);
    let first = registry.accepted_form.load(Ordering::Relaxed);
    for (form, value) in forms.iter().enumerate().cycle().skip(first).take(forms.len()) {
        let (Some(mut request), Ok(mut value)) = (request.try_clone(), HeaderValue::try_from(value)) else {
            continue;
        };
        value.set_sensitive(true);
        request.headers_mut().insert(header::AUTHORIZATION, value);
        let answer = execute(origin, request).await?;
        if !matches!(answer.status(), StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            if !answer.status().is_client_error() && !answer.status().is_server_error() {
                registry.accepted_form.store(form, Ordering::Relaxed);
            }
            return Ok(answer);
        }
        denial.get_or_insert(answer);
    }
    denial.ok_or_else(|| Stop::Failed("its credential cannot be sent in a header".into()))
}

/// Clients are shared, since making one reads every certificate. Loopback never goes through a proxy.
async fn execute(origin: &Origin, request: reqwest::Request) -> Result<reqwest::Response, Stop> {
    static LOCAL: OnceLock<reqwest::Result<Client>> = OnceLock::new();
    static REMOTE: OnceLock<reqwest::Result<Client>> = OnceLock::new();
    let builder = || {
        let builder =
            Client::builder().redirect(redirect::Policy::none()).no_gzip().no_brotli().no_zstd().no_deflate();
        builder.connect_timeout(CONNECT_TIMEOUT).read_timeout(READ_TIMEOUT)
    };
    let client = if address::is_loopback(&origin.host) {
        LOCAL.get_or_init(|| builder().no_proxy().build())
    } else {
        REMOTE.get_or_init(|| builder().build())
    };
    client.as_ref().map_err(failed)?.execute(request).await.map_err(|error| failed(&error.without_url()))
}

fn failed(error: &reqwest::Error) -> Stop {
    let cause = std::iter::successors(Some(error as &dyn Error), |&error| error.source()).last();
    let cause = cause.map(ToString::to_string).unwrap_or_default();
    let remedy = if cause.contains("certificate") {
        "If a private authority signed its certificate, name that in the gateway's `SSL_CERT_FILE`."
    } else {
        "Check its `url`, and that the gateway's machine reaches it."
    };
    Stop::Failed(format!("{cause}. {remedy}"))
}

fn explain_denial(origin: &Origin, registry: Option<&Registry>, status: StatusCode) -> String {
    match registry {
        Some(Registry { name, credential: Some(_), .. }) => {
            format!("The registry `{name}` answered {status}. Check its credential in `[registries.{name}]`.")
        }
        Some(Registry { name, .. }) => {
            format!("The registry `{name}` answered {status}. Give `[registries.{name}]` a `token`.")
        }
        None => format!(
            "{origin} answered {status} for a package outside the registry's `url`, where no credential is sent. \
             Shorten the `url` so that it holds the packages too."
        ),
    }
}

fn relay(answer: reqwest::Response) -> Response {
    let mut response = plain(answer.status(), "");
    *response.headers_mut() = end_to_end(answer.headers().clone());
    let frames = answer.bytes_stream().map_ok(Frame::data);
    *response.body_mut() = BodyExt::map_err(StreamBody::new(frames), Into::into).boxed_unsync();
    response
}

fn scrub(response: Response, mut scrubber: Scrubber, origin: &Origin, report: &Report) -> Response {
    let (mut head, body) = response.into_parts();
    let kept = head.headers.iter().filter(|(name, _)| !WITHHELD_HEADERS.contains(&name.as_str()));
    head.headers = HeaderMap::from_iter(kept.filter_map(|(name, value)| {
        let mut value = value.as_bytes().to_vec();
        scrubber.mask(&mut value);
        Some((name.clone(), HeaderValue::from_bytes(&value).ok()?))
    }));

    let note = format!(
        "An answer of {origin} held a registry's credential, which was masked. If a package then fails its checksum, \
         the password is a common word: change it."
    );
    let frames = stream::try_unfold(Some((body, scrubber, report.clone(), note)), async |state| {
        let Some((mut body, mut scrubber, report, note)): Option<(Body, Scrubber, Report, String)> = state
        else {
            return Ok(None);
        };
        let Some(frame) = body.frame().await else {
            if scrubber.found_any {
                report.note(&note);
            }
            return Ok(Some((Frame::data(scrubber.finish()), None)));
        };
        let safe = scrubber.feed(&frame?.into_data().unwrap_or_default());
        Ok(Some((Frame::data(safe), Some((body, scrubber, report, note)))))
    });
    Response::from_parts(head, StreamBody::new(frames).boxed_unsync())
}

/// Cargo does not ask a registry that says `auth-required` for anything until it has a token of its own.
async fn without_cargo_sign_in(response: Response) -> Result<Response, Stop> {
    let ((mut head, mut pieces), mut body) = (response.into_parts(), Vec::new());
    while let Some(frame) = pieces.frame().await {
        let frame = frame.ok().filter(|_| body.len() <= MAX_CARGO_CONFIG);
        let frame =
            frame.ok_or_else(|| Stop::Failed("its `config.json` broke off, or is over 64 KiB".into()))?;
        body.extend(frame.into_data().unwrap_or_default());
    }
    if let Ok(mut config) = serde_json::from_slice::<serde_json::Map<_, _>>(&body) {
        config.remove("auth-required");
        body = serde_json::Value::from(config).to_string().into_bytes();
    }
    head.headers.remove(header::CONTENT_LENGTH);
    Ok(Response::from_parts(head, plain(StatusCode::OK, body).into_body()))
}
