//! Builds the SDK from the settings, and flushes it at the end.

use std::sync::Arc;
use std::time::Duration;

use fancy_regex::Regex;
use holodeck_core::agent::Observability;
use holodeck_core::{Environment, Redactor};
use opentelemetry::logs::LoggerProvider;
use opentelemetry::metrics::MeterProvider;
use opentelemetry::trace::TracerProvider;
use opentelemetry::{InstrumentationScope, KeyValue};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::logs::SdkLoggerProvider;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use opentelemetry_sdk::resource::TelemetryResourceDetector;
use opentelemetry_sdk::trace::{Sampler, SdkTracerProvider};

use crate::export::{Network, Pipelines, azure, console, otlp, prometheus};
use crate::instruments::Instruments;
use crate::logs::{ExportedLog, LocalLog, Logs};
use crate::recorder::Recorder;
use crate::scrub::Scrubber;
use crate::telemetry::{Telemetry, remote};
use crate::variables::value;
use crate::{SCOPE, Setup, SetupError};

/// Only an exporter that is stuck outside the network waits this long; each has its own, shorter limit.
const MAX_FLUSH: Duration = Duration::from_secs(10);

/// The running exporters and log of a process. Dropping it flushes them, and blocks meanwhile.
pub struct Exporting {
    telemetry: Telemetry,
    scrubber: Arc<Scrubber>,
    sdk: Option<Sdk>,
}

struct Sdk {
    traces: SdkTracerProvider,
    metrics: SdkMeterProvider,
    logs: SdkLoggerProvider,
    network: Network,
}

impl Exporting {
    /// Starts what `setup` asks for, which may be nothing. The first to want a log becomes
    /// the process's `tracing` subscriber.
    pub fn start(setup: &Setup<'_>) -> Result<Self, SetupError> {
        let patterns = setup.settings.iter().flat_map(|settings| &settings.traces.redaction_patterns).map(|pattern| {
            Regex::new(pattern).map_err(|error| SetupError(format!("a redaction pattern is not valid: {error}")))
        });
        let scrubber = Arc::new(Scrubber::new(patterns.collect::<Result<_, _>>()?));
        scrubber.add(setup.redactor);
        let local = LocalLog::from_variables(setup)?;
        let mut exporting = Self { telemetry: Telemetry::default(), scrubber: scrubber.clone(), sdk: None };
        if let Some(settings) = setup.settings.filter(|settings| settings.enabled) {
            let sdk = Sdk::start(settings, setup, &scrubber)?;
            exporting.telemetry = Telemetry(Some(Arc::new(sdk.recorder(settings, setup.env, &scrubber))));
            exporting.sdk = Some(sdk);
        }
        if local.is_some() || exporting.sdk.is_some() {
            let exported = exporting.telemetry.0.as_ref().and_then(|recorder| recorder.log.clone());
            let trouble = exporting.sdk.as_ref().map(|sdk| sdk.network.trouble());
            if tracing::subscriber::set_global_default(Logs { local, exported, scrubber, trouble }).is_err() {
                setup
                    .notices
                    .warn("HoloDeck's log goes to this program's own `tracing` subscriber, and is not exported");
            }
        }
        Ok(exporting)
    }

    /// The handle that spans and measurements are made with.
    pub fn telemetry(&self) -> &Telemetry {
        &self.telemetry
    }

    /// Keeps these secrets out as well.
    pub fn redact_with(&self, redactor: &Redactor) {
        self.scrubber.add(redactor);
    }
}

impl Sdk {
    fn start(settings: &Observability, setup: &Setup<'_>, scrubber: &Arc<Scrubber>) -> Result<Self, SetupError> {
        let network = Network::start(setup.notices, scrubber)?;
        let mut pipelines = Pipelines::new(settings);
        let exporters = &settings.exporters;
        if let Some(exporter) = exporters.otlp.as_ref().filter(|exporter| exporter.enabled) {
            pipelines = otlp::add(pipelines, exporter, setup, &network, scrubber)?;
        }
        if let Some(exporter) = exporters.console.as_ref().filter(|exporter| exporter.enabled) {
            pipelines = console::add(pipelines, exporter, &setup.stderr);
        }
        if let Some(exporter) = exporters.prometheus.as_ref().filter(|exporter| exporter.enabled) {
            pipelines = prometheus::add(pipelines, exporter, &network, setup.notices)?;
        }
        if let Some(exporter) = exporters.azure_monitor.as_ref().filter(|exporter| exporter.enabled) {
            pipelines = azure::add(pipelines, exporter, setup.base_dir, &network)?;
        }
        let attributes =
            settings.resource_attributes.iter().map(|(key, text)| KeyValue::new(key.clone(), text.clone()));
        let resource = Resource::builder_empty()
            .with_detector(Box::new(TelemetryResourceDetector))
            .with_attributes(scrubber.attributes(attributes))
            .with_service_name(scrubber.text(settings.service_name.as_deref().unwrap_or(SCOPE)))
            .build();
        Ok(Self {
            traces: pipelines.traces.with_resource(resource.clone()).with_sampler(sampler(settings, setup)).build(),
            metrics: pipelines.metrics.with_resource(resource.clone()).build(),
            logs: pipelines.logs.with_resource(resource).build(),
            network,
        })
    }

    fn recorder(&self, settings: &Observability, env: &Environment, scrubber: &Arc<Scrubber>) -> Recorder {
        let scope = || InstrumentationScope::builder(SCOPE).with_version(env!("CARGO_PKG_VERSION")).build();
        let variable = |name| value(env, name).unwrap_or_default();
        Recorder {
            tracer: settings.traces.enabled.then(|| self.traces.tracer_with_scope(scope())),
            instruments: settings.metrics.enabled.then(|| Instruments::new(&self.metrics.meter_with_scope(scope()))),
            log: settings.logs.enabled.then(|| ExportedLog::new(self.logs.logger_with_scope(scope()), &settings.logs)),
            scrubber: scrubber.clone(),
            process_parent: remote(variable("TRACEPARENT"), variable("TRACESTATE")),
            captures_content: settings.traces.capture_content,
            captures_evaluations: settings.traces.capture_evaluation_content,
        }
    }
}

fn sampler(settings: &Observability, setup: &Setup<'_>) -> Sampler {
    let rate = settings.traces.sample_rate;
    let Some(name) = value(setup.env, "OTEL_TRACES_SAMPLER").filter(|_| rate >= 1.0).map(str::to_lowercase) else {
        return Sampler::ParentBased(Box::new(Sampler::TraceIdRatioBased(rate)));
    };
    let ratio = value(setup.env, "OTEL_TRACES_SAMPLER_ARG").unwrap_or("1").parse().ok();
    let sampler = match (name.trim_start_matches("parentbased_"), ratio.filter(|ratio| (0.0..=1.0).contains(ratio))) {
        ("always_on", _) => Sampler::AlwaysOn,
        ("always_off", _) => Sampler::AlwaysOff,
        ("traceidratio", Some(ratio)) => Sampler::TraceIdRatioBased(ratio),
        _ => {
            let known = "always_on, always_off, and traceidratio with an argument from 0 to 1";
            setup.notices.warn(format!("OTEL_TRACES_SAMPLER has no effect: the samplers are {known}"));
            Sampler::AlwaysOn
        }
    };
    if name.starts_with("parentbased_") { Sampler::ParentBased(Box::new(sampler)) } else { sampler }
}

impl Drop for Exporting {
    fn drop(&mut self) {
        let Some(Sdk { traces, metrics, logs, network }) = self.sdk.take() else { return };
        network.start_closing();
        // Side by side, so that a silent collector is waited for once. Exporters report their own failures.
        std::thread::scope(|threads| {
            threads.spawn(|| traces.shutdown_with_timeout(MAX_FLUSH));
            threads.spawn(|| logs.shutdown_with_timeout(MAX_FLUSH));
            let _ = metrics.shutdown_with_timeout(MAX_FLUSH);
        });
    }
}

impl std::fmt::Debug for Exporting {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.telemetry.fmt(f)
    }
}
