//! Logs, metrics and traces. Prometheus can always scrape; OTLP is on when `OTEL_EXPORTER_OTLP_ENDPOINT` is set.
//!
//! No label ever holds a name from the cluster, so the number of series is fixed.

use std::io::IsTerminal;
use std::sync::LazyLock;

pub use opentelemetry::KeyValue;
pub use opentelemetry::metrics::Counter;
use opentelemetry::metrics::Meter;
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{MetricExporter, SpanExporter, WithTonicConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{EnvFilter, fmt};

const LOG_LINES: usize = 4096;

static REGISTRY: LazyLock<prometheus::Registry> = LazyLock::new(prometheus::Registry::new);

#[derive(Debug, thiserror::Error)]
#[error("cannot set up telemetry: {0}")]
pub struct Error(String);

/// Sends what is pending when it is dropped.
pub struct Telemetry {
    meters: SdkMeterProvider,
    tracers: Option<SdkTracerProvider>,
    _log: WorkerGuard,
}

impl Telemetry {
    pub fn start(service: &'static str) -> Result<Self, Error> {
        Self::build(service).map_err(|error| Error(crate::chain(&*error)))
    }

    fn build(service: &'static str) -> Result<Self, Box<dyn std::error::Error>> {
        crate::crypto::install_provider();
        let resource = Resource::builder().with_service_name(service).build();
        let scraped = opentelemetry_prometheus::exporter().with_registry(REGISTRY.clone()).build()?;
        let (mut meters, mut tracers) =
            (SdkMeterProvider::builder().with_resource(resource.clone()).with_reader(scraped), None);
        if std::env::var_os("OTEL_EXPORTER_OTLP_ENDPOINT").is_some() {
            let tls = || tonic::transport::ClientTlsConfig::new().with_native_roots();
            meters =
                meters.with_periodic_exporter(MetricExporter::builder().with_tonic().with_tls_config(tls()).build()?);
            let spans = SpanExporter::builder().with_tonic().with_tls_config(tls()).build()?;
            tracers = Some(SdkTracerProvider::builder().with_resource(resource).with_batch_exporter(spans).build());
        }
        let meters = meters.build();
        opentelemetry::global::set_meter_provider(meters.clone());
        // If nothing reads the log, its lines are dropped and the work goes on.
        let (log, _log) = NonBlockingBuilder::default().buffered_lines_limit(LOG_LINES).finish(std::io::stderr());
        tracing_subscriber::registry()
            .with(
                EnvFilter::try_from_default_env()
                    .unwrap_or_else(|_| EnvFilter::new("warn,nhiguard=info,kube_client=off,kube_runtime=off")),
            )
            .with(fmt::layer().with_target(false).with_ansi(std::io::stderr().is_terminal()).with_writer(log))
            .with(
                tracers.as_ref().map(|tracers| tracing_opentelemetry::layer().with_tracer(tracers.tracer("nhiguard"))),
            )
            .try_init()?;
        Ok(Self { meters, tracers, _log })
    }
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        _ = self.meters.shutdown();
        _ = self.tracers.as_ref().map(SdkTracerProvider::shutdown);
    }
}

pub fn meter() -> Meter {
    opentelemetry::global::meter("nhiguard")
}

/// A value that is read when metrics are collected.
pub fn gauge(name: &'static str, description: &'static str, read: impl Fn() -> Option<f64> + Send + Sync + 'static) {
    meter()
        .f64_observable_gauge(name)
        .with_description(description)
        .with_callback(move |gauge| _ = read().map(|value| gauge.observe(value, &[])))
        .build();
}

/// Declares a counter, which is made on first use.
#[macro_export]
macro_rules! counter {
    ($static:ident, $name:literal, $description:literal) => {
        static $static: std::sync::LazyLock<$crate::telemetry::Counter<u64>> = std::sync::LazyLock::new(|| {
            $crate::telemetry::meter().u64_counter($name).with_description($description).build()
        });
    };
}

/// Shows a counter at 0 with every combination of these labels. A series that first appears at 1 shows no increase.
pub fn start_at_zero(counter: &Counter<u64>, labels: &[(&'static str, Vec<String>)]) {
    let mut series = vec![Vec::new()];
    for (key, values) in labels {
        let extend = |known: &Vec<KeyValue>| -> Vec<_> {
            values.iter().map(|value| [known.clone(), vec![KeyValue::new(*key, value.clone())]].concat()).collect()
        };
        series = series.iter().flat_map(extend).collect();
    }
    series.iter().for_each(|labels| counter.add(0, labels));
}

/// The variants of an enum, as JSON spells them.
pub fn variants<T: schemars::JsonSchema>() -> Vec<String> {
    let schema = schemars::schema_for!(T).to_value();
    // A variant with a doc comment has a schema of its own.
    let parts = schema["oneOf"].as_array().map_or(std::slice::from_ref(&schema), Vec::as_slice);
    let names = parts.iter().flat_map(|part| part["enum"].as_array().into_iter().flatten().chain(part.get("const")));
    names.filter_map(|name| Some(name.as_str()?.to_owned())).collect()
}

pub(crate) fn prometheus_text() -> String {
    prometheus::TextEncoder::new().encode_to_string(&REGISTRY.gather()).unwrap_or_default()
}
