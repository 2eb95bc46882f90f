//! Sends spans to an OTLP collector, with OpenTelemetry's SDK.
//!
//! Invariant: no task waits for the collector. A span goes into a bounded queue or is dropped, and a thread of the
//! SDK's sends the queue.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::Context as _;
use hopgate_dispatch::{AttributeValue, EndedSpan, SpanKind, TraceContext, Tracer};
use hopgate_launchers::address::is_loopback_url;
use opentelemetry::{
    Context, InstrumentationScope, KeyValue, SpanId, TraceFlags,
    trace::{self as otel, Link, SpanContext, Status, TraceContextExt, TraceState},
};
use opentelemetry_otlp::{
    Protocol, WithExportConfig, WithHttpConfig, WithTonicConfig, tonic_types::transport::ClientTlsConfig,
};
use opentelemetry_sdk::{
    Resource,
    error::OTelSdkResult,
    trace::{
        BatchSpanProcessor, Config, SamplingDecision, ShouldSample, SpanData, SpanExporter, SpanLinks,
        SpanProcessor,
    },
};
use tokio_util::sync::CancellationToken;

use crate::config::Collector;

/// How long a stop waits for the last spans to be sent.
const FLUSH_GRACE: Duration = Duration::from_secs(1);
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The tracer for one collector.
pub(crate) struct Exporter {
    collector: Collector,
    sampler: Box<dyn ShouldSample>,
    scope: InstrumentationScope,
    queue: Arc<Queue>,
}

struct Queue {
    processor: BatchSpanProcessor,
    health: Arc<Health>,
    is_closing: AtomicBool,
}

#[derive(Debug, Default)]
struct Health {
    is_failing: AtomicBool,
    given_up: CancellationToken,
}

impl Exporter {
    /// `running` is the one that a reload finds. It is kept if its collector is the same.
    pub(crate) async fn start(
        collector: Option<Collector>,
        running: Option<Arc<Self>>,
    ) -> anyhow::Result<Option<Arc<Self>>> {
        let Some(collector) = collector else { return Ok(None) };
        if let Some(running) = running.filter(|running| running.collector == collector) {
            return Ok(Some(running));
        }
        // A blocking HTTP client cannot be made on an async thread.
        let made = tokio::task::spawn_blocking(move || Self::new(collector)).await?;
        let made =
            made.context("cannot send traces; check `telemetry.otlp_endpoint` and the OTEL_* variables")?;
        Ok(Some(Arc::new(made)))
    }

    fn new(collector: Collector) -> anyhow::Result<Self> {
        // The SDK reads its sampler, its resource and its queue's limits from the environment.
        let (config, health) = (Config::default(), Arc::<Health>::default());
        let sender = Sender { exporter: connect(&collector)?, health: Arc::clone(&health) };
        let mut processor = BatchSpanProcessor::builder(sender).build();
        processor.set_resource(&resource(&config.resource));
        tracing::info!("traces go to {}", collector.url.origin().ascii_serialization());
        Ok(Self {
            collector,
            sampler: config.sampler,
            scope: InstrumentationScope::builder("hopgate").with_version(VERSION).build(),
            queue: Arc::new(Queue { processor, health, is_closing: AtomicBool::new(false) }),
        })
    }

    /// Sends what is queued. It waits for [`FLUSH_GRACE`] at most, and not at all for a collector that is failing.
    pub(crate) async fn close(&self) {
        if !self.queue.is_closing.swap(true, Ordering::Relaxed) {
            let queue = Arc::clone(&self.queue);
            let _ = tokio::task::spawn_blocking(move || queue.flush()).await;
        }
    }
}

/// After a reload, the last turn that began with the old collector drops it.
impl Drop for Exporter {
    fn drop(&mut self) {
        if !self.queue.is_closing.swap(true, Ordering::Relaxed) {
            let queue = Arc::clone(&self.queue);
            let _ = std::thread::Builder::new().spawn(move || queue.flush());
        }
    }
}

impl Queue {
    fn flush(&self) {
        if !self.health.is_failing.load(Ordering::Relaxed) {
            let _ = self.processor.shutdown_with_timeout(FLUSH_GRACE);
        }
        self.health.given_up.cancel();
    }
}

impl Tracer for Exporter {
    fn samples(&self, trace_id: u128, caller_samples: Option<bool>) -> bool {
        let caller = caller_samples.map(|is_sampled| {
            let flags = TraceFlags::default().with_sampled(is_sampled);
            // No sampler of the SDK's looks at the span's id.
            let span = SpanContext::new(trace_id.into(), 1_u64.into(), flags, true, TraceState::NONE);
            Context::new().with_remote_span_context(span)
        });
        let kind = otel::SpanKind::Server;
        let result = self.sampler.should_sample(caller.as_ref(), trace_id.into(), "task", &kind, &[], &[]);
        result.decision == SamplingDecision::RecordAndSample
    }

    fn export(&self, span: EndedSpan) {
        if self.queue.is_closing.load(Ordering::Relaxed) {
            return;
        }
        let attribute = |(key, value): (&'static str, AttributeValue)| match value {
            AttributeValue::Word(word) => KeyValue::new(key, word),
            AttributeValue::Count(count) => KeyValue::new(key, i64::try_from(count).unwrap_or(i64::MAX)),
            AttributeValue::Amount(amount) => KeyValue::new(key, amount),
        };
        let mut links = SpanLinks::default();
        links.links.extend(span.link.map(|sender| Link::with_context(context(sender, true, ""))));
        self.queue.processor.on_end(SpanData {
            span_context: context(span.context, false, &span.state),
            parent_span_id: span.parent.map_or(SpanId::INVALID, SpanId::from),
            parent_span_is_remote: span.is_parent_remote,
            span_kind: match span.kind {
                SpanKind::Server => otel::SpanKind::Server,
                SpanKind::Client => otel::SpanKind::Client,
                SpanKind::Internal | _ => otel::SpanKind::Internal,
            },
            name: span.name.into(),
            start_time: span.start,
            end_time: span.end,
            attributes: span.attributes.into_iter().map(attribute).collect(),
            dropped_attributes_count: 0,
            events: Default::default(),
            links,
            status: if span.has_failed { Status::error("") } else { Status::Unset },
            instrumentation_scope: self.scope.clone(),
        });
    }
}

fn context(context: TraceContext, is_remote: bool, state: &str) -> SpanContext {
    let (flags, state) = (TraceFlags::new(context.flags), state.parse().unwrap_or_default());
    SpanContext::new(context.trace_id.into(), context.span_id.into(), flags, is_remote, state)
}

/// What the environment says wins.
fn resource(detected: &Resource) -> Resource {
    let own = [
        KeyValue::new("service.name", "hopgate"),
        KeyValue::new("service.version", VERSION),
        KeyValue::new("service.instance.id", uuid::Uuid::new_v4().to_string()),
    ];
    let said = detected.iter().filter(|(_, value)| !value.as_str().starts_with("unknown_service"));
    let said = said.map(|(key, value)| KeyValue::new(key.clone(), value.clone()));
    Resource::builder_empty().with_attributes(own).with_attributes(said).build()
}

fn connect(collector: &Collector) -> anyhow::Result<opentelemetry_otlp::SpanExporter> {
    let Collector { url, is_grpc, timeout } = collector;
    let (builder, has_tls) = (opentelemetry_otlp::SpanExporter::builder(), url.scheme() == "https");
    if *is_grpc {
        let mut grpc = builder
            .with_tonic()
            .with_protocol(Protocol::Grpc)
            .with_endpoint(url.as_str())
            .with_timeout(*timeout);
        if has_tls {
            grpc = grpc.with_tls_config(ClientTlsConfig::new().with_native_roots());
        }
        return Ok(grpc.build()?);
    }
    // A redirect would take the headers' keys to another server.
    let mut client =
        reqwest::blocking::Client::builder().timeout(*timeout).redirect(reqwest::redirect::Policy::none());
    // The machine's proxy would look for loopback on its own host.
    if is_loopback_url(url) {
        client = client.no_proxy();
    }
    if !has_tls {
        client = client.tls_certs_only([]);
    }
    let http = builder.with_http().with_protocol(Protocol::HttpBinary).with_http_client(client.build()?);
    Ok(http.with_endpoint(url.as_str()).with_timeout(*timeout).build()?)
}

/// Logs when the collector goes and when it returns, where the SDK would log every batch.
#[derive(Debug)]
struct Sender {
    exporter: opentelemetry_otlp::SpanExporter,
    health: Arc<Health>,
}

impl SpanExporter for Sender {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let sent = tokio::select! {
            biased;
            // A gRPC call must not outlive the runtime whose timers it uses.
            () = self.health.given_up.cancelled() => return Ok(()),
            sent = self.exporter.export(batch) => sent,
        };
        match (self.health.is_failing.swap(sent.is_err(), Ordering::Relaxed), sent) {
            (false, Err(error)) => tracing::warn!(
                %error,
                "the trace collector takes no spans, so they are dropped until it does; check its address and headers"
            ),
            (true, Ok(())) => tracing::info!("the trace collector takes spans again"),
            (false, Ok(())) | (true, Err(_)) => {}
        }
        Ok(())
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }
}
