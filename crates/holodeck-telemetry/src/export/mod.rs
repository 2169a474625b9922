//! The exporters. Each adds itself to the SDK's three pipelines.

#[cfg(feature = "exporters")]
pub(crate) mod azure;
mod console;
#[cfg(feature = "exporters")]
mod link;
mod network;
#[cfg(not(feature = "exporters"))]
mod no_exporters;
#[cfg(feature = "exporters")]
mod otlp;
#[cfg(feature = "exporters")]
mod prometheus;
#[cfg(feature = "exporters")]
mod queue;

use std::sync::Arc;
use std::time::Duration;

use holodeck_core::agent::Observability;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::logs::LoggerProviderBuilder;
use opentelemetry_sdk::metrics::exporter::PushMetricExporter;
use opentelemetry_sdk::metrics::{MeterProviderBuilder, PeriodicReader};
use opentelemetry_sdk::trace::TracerProviderBuilder;

pub(crate) use network::{NETWORK_THREAD, Network};

use crate::{Setup, SetupError};

pub(crate) const SPAN: &str = "span";
pub(crate) const LOG_RECORD: &str = "log record";

/// A queue, to whoever could wait for it.
pub(crate) trait Backlog: Send + Sync {
    /// It is half full, and its exporter is still getting on.
    fn is_worth_waiting_for(&self) -> bool;
}

pub(crate) struct Pipelines<'a> {
    settings: &'a Observability,
    setup: &'a Setup<'a>,
    #[cfg_attr(
        not(feature = "exporters"),
        expect(dead_code, reason = "queues read it")
    )]
    network: &'a Arc<Network>,
    #[cfg_attr(
        not(feature = "exporters"),
        expect(dead_code, reason = "queues read it")
    )]
    resource: &'a Resource,
    pub(crate) backlogs: Vec<Arc<dyn Backlog>>,
    pub(crate) traces: TracerProviderBuilder,
    pub(crate) metrics: MeterProviderBuilder,
    pub(crate) logs: LoggerProviderBuilder,
}

impl<'a> Pipelines<'a> {
    pub(crate) fn new(
        settings: &'a Observability,
        setup: &'a Setup<'a>,
        network: &'a Arc<Network>,
        resource: &'a Resource,
    ) -> Result<Self, SetupError> {
        let (traces, metrics, logs) = Default::default();
        let mut pipelines = Self {
            settings,
            setup,
            network,
            resource,
            backlogs: Vec::new(),
            traces,
            metrics,
            logs,
        };
        let exporters = &settings.exporters;
        if let Some(otlp) = exporters.otlp.iter().find(|otlp| otlp.enabled) {
            pipelines = pipelines.with_otlp(otlp)?;
        }
        if let Some(console) = exporters.console.iter().find(|console| console.enabled) {
            pipelines = pipelines.with_console(console);
        }
        if let Some(server) = exporters.prometheus.iter().find(|server| server.enabled) {
            pipelines = pipelines.with_prometheus(server)?;
        }
        if let Some(azure) = exporters.azure_monitor.iter().find(|azure| azure.enabled) {
            pipelines = pipelines.with_azure(azure)?;
        }
        Ok(pipelines)
    }

    fn with_metrics(mut self, exporter: impl PushMetricExporter) -> Self {
        if self.settings.metrics.enabled {
            let interval = Duration::from_millis(self.settings.metrics.export_interval_ms.into());
            let reader = PeriodicReader::builder(exporter).with_interval(interval);
            self.metrics = self.metrics.with_reader(reader.build());
        }
        self
    }
}

/// The client of an exporter that sends to `url`.
#[cfg(feature = "exporters")]
fn client_for(url: &url::Url, timeout: Duration) -> reqwest::ClientBuilder {
    let client = holodeck_core::http_client::client_for(url).timeout(timeout);
    // A collector on another host is often plain too, and the system may have no certificates.
    match url.scheme() {
        "http" => client.tls_certs_only([]),
        _ => client,
    }
}
