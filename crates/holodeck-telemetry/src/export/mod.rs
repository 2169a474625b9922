//! The exporters. Each adds itself to the SDK's three pipelines.

pub(crate) mod azure;
mod console;
mod network;
pub(crate) mod otlp;
mod otlp_wire;
mod prometheus;

use std::sync::Arc;
use std::time::Duration;

use holodeck_core::agent::Observability;
use opentelemetry_sdk::logs::{self, BatchLogProcessor, LogExporter, LoggerProviderBuilder};
use opentelemetry_sdk::metrics::exporter::PushMetricExporter;
use opentelemetry_sdk::metrics::{MeterProviderBuilder, PeriodicReader};
use opentelemetry_sdk::trace::{self, BatchSpanProcessor, SpanExporter, TracerProviderBuilder};

pub(crate) use network::{NETWORK_THREAD, Network};

use crate::{Setup, SetupError};

/// The SDK sets aside room for a whole queue at once.
const MAX_QUEUE: usize = 262_144;

pub(crate) struct Pipelines<'a> {
    settings: &'a Observability,
    setup: &'a Setup<'a>,
    network: &'a Arc<Network>,
    pub(crate) traces: TracerProviderBuilder,
    pub(crate) metrics: MeterProviderBuilder,
    pub(crate) logs: LoggerProviderBuilder,
}

impl<'a> Pipelines<'a> {
    pub(crate) fn new(
        settings: &'a Observability,
        setup: &'a Setup<'a>,
        network: &'a Arc<Network>,
    ) -> Result<Self, SetupError> {
        let (traces, metrics, logs) = Default::default();
        let mut pipelines = Self {
            settings,
            setup,
            network,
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

    fn with_spans(mut self, exporter: impl SpanExporter + 'static) -> Self {
        if self.settings.traces.enabled {
            let (queue, batch, delay) = batching(self.settings);
            let config = trace::BatchConfigBuilder::default()
                .with_max_queue_size(queue)
                .with_max_export_batch_size(batch)
                .with_scheduled_delay(delay);
            let processor = BatchSpanProcessor::builder(exporter).with_batch_config(config.build());
            self.traces = self.traces.with_span_processor(processor.build());
        }
        self
    }

    fn with_logs(mut self, exporter: impl LogExporter + 'static) -> Self {
        if self.settings.logs.enabled {
            let (queue, batch, delay) = batching(self.settings);
            let config = logs::BatchConfigBuilder::default()
                .with_max_queue_size(queue)
                .with_max_export_batch_size(batch)
                .with_scheduled_delay(delay);
            let processor = BatchLogProcessor::builder(exporter).with_batch_config(config.build());
            self.logs = self.logs.with_log_processor(processor.build());
        }
        self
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

/// Queue size, batch size and delay.
fn batching(Observability { traces, .. }: &Observability) -> (usize, usize, Duration) {
    let queue = MAX_QUEUE.min(traces.max_queue_size as usize);
    let batch = queue.min(traces.max_export_batch_size as usize);
    let delay = Duration::from_millis(traces.schedule_delay_millis.into());
    (queue, batch, delay)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_settings_size_the_queue_and_its_batches() {
        let traces =
            "traces: {max_queue_size: 8, max_export_batch_size: 2, schedule_delay_millis: 300}";
        let settings = holodeck_core::from_yaml(traces, &Default::default()).unwrap();
        assert_eq!(batching(&settings), (8, 2, Duration::from_millis(300)));
    }
}
