//! The exporters. Each adds itself to the SDK's three pipelines.

pub(crate) mod azure;
pub(crate) mod console;
mod network;
pub(crate) mod otlp;
mod otlp_wire;
pub(crate) mod prometheus;

use std::time::Duration;

use holodeck_core::agent::Observability;
use opentelemetry_sdk::logs::{self, BatchLogProcessor, LogExporter, LoggerProviderBuilder};
use opentelemetry_sdk::metrics::exporter::PushMetricExporter;
use opentelemetry_sdk::metrics::{MeterProviderBuilder, PeriodicReader};
use opentelemetry_sdk::trace::{self, BatchSpanProcessor, SpanExporter, TracerProviderBuilder};

pub(crate) use network::{NETWORK_THREAD, Network, Trouble};

/// The SDK sets aside room for a whole queue at once.
const MAX_QUEUE: usize = 262_144;

pub(crate) struct Pipelines<'a> {
    settings: &'a Observability,
    pub(crate) traces: TracerProviderBuilder,
    pub(crate) metrics: MeterProviderBuilder,
    pub(crate) logs: LoggerProviderBuilder,
}

impl<'a> Pipelines<'a> {
    pub(crate) fn new(settings: &'a Observability) -> Self {
        Self { settings, traces: Default::default(), metrics: Default::default(), logs: Default::default() }
    }

    /// Queue size, batch size and delay.
    fn batching(&self) -> (usize, usize, Duration) {
        let traces = &self.settings.traces;
        let queue = MAX_QUEUE.min(traces.max_queue_size as usize);
        (
            queue,
            queue.min(traces.max_export_batch_size as usize),
            Duration::from_millis(traces.schedule_delay_millis.into()),
        )
    }

    fn with_spans(mut self, exporter: impl SpanExporter + 'static) -> Self {
        if self.settings.traces.enabled {
            let (queue, batch, delay) = self.batching();
            let config =
                trace::BatchConfigBuilder::default().with_max_queue_size(queue).with_max_export_batch_size(batch);
            let processor =
                BatchSpanProcessor::builder(exporter).with_batch_config(config.with_scheduled_delay(delay).build());
            self.traces = self.traces.with_span_processor(processor.build());
        }
        self
    }

    fn with_logs(mut self, exporter: impl LogExporter + 'static) -> Self {
        if self.settings.logs.enabled {
            let (queue, batch, delay) = self.batching();
            let config =
                logs::BatchConfigBuilder::default().with_max_queue_size(queue).with_max_export_batch_size(batch);
            let processor =
                BatchLogProcessor::builder(exporter).with_batch_config(config.with_scheduled_delay(delay).build());
            self.logs = self.logs.with_log_processor(processor.build());
        }
        self
    }

    fn with_metrics(mut self, exporter: impl PushMetricExporter) -> Self {
        if self.settings.metrics.enabled {
            let interval = Duration::from_millis(self.settings.metrics.export_interval_ms.into());
            self.metrics = self.metrics.with_reader(PeriodicReader::builder(exporter).with_interval(interval).build());
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_settings_size_the_queue_and_its_batches() {
        let traces = "traces: {max_queue_size: 8, max_export_batch_size: 2, schedule_delay_millis: 300}";
        let settings = holodeck_core::from_yaml(traces, &Default::default()).unwrap();
        assert_eq!(Pipelines::new(&settings).batching(), (8, 2, Duration::from_millis(300)));
    }
}
