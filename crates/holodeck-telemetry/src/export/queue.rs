//! Where spans and log records wait for their exporter.
//!
//! The SDK's batch processors will not do behind a collector that is away: they limit items rather
//! than bytes, set aside all of their room at once, and leave at the end without saying what is lost.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use holodeck_core::agent::{Observability, OtlpExporter};
use opentelemetry::logs::AnyValue;
use opentelemetry::{Context, InstrumentationScope, KeyValue, Value};
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::logs::{LogBatch, LogExporter, LogProcessor, SdkLogRecord};
use opentelemetry_sdk::trace::{Span, SpanData, SpanExporter, SpanProcessor};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Backlog, LOG_RECORD, Network, Pipelines, SPAN};

const MAX_QUEUE_BYTES: usize = 64 * 1024 * 1024;
/// Collectors refuse a gRPC message of more than 4 MiB.
const MAX_BATCH_BYTES: usize = 3 * 1024 * 1024;
const FULL: &str = "it came faster than it could be sent, and filled its queue; check the collector, \
    or raise `observability.traces.max_export_batch_size` or `max_queue_size`, or lower `sample_rate`";

pub(super) type Record = (SdkLogRecord, InstrumentationScope);

#[derive(Debug, PartialEq)]
struct Limits {
    items: usize,
    batch: usize,
    delay: Duration,
    /// How long one export may hold work back.
    patience: Duration,
}

impl Limits {
    fn of(settings: &Observability) -> Self {
        let (traces, otlp) = (&settings.traces, settings.exporters.otlp.as_ref());
        let timeout_ms = otlp.map_or(OtlpExporter::default().timeout_ms, |it| it.timeout_ms);
        Self {
            items: traces.max_queue_size as usize,
            batch: traces.max_export_batch_size.max(1) as usize,
            delay: Duration::from_millis(traces.schedule_delay_millis.into()),
            patience: Duration::from_millis(timeout_ms.into()),
        }
    }
}

impl Pipelines<'_> {
    pub(super) fn with_spans(mut self, mut exporter: impl SpanExporter + 'static) -> Self {
        if self.settings.traces.enabled {
            exporter.set_resource(self.resource);
            let processor = for_spans(exporter, self.settings, self.network);
            self.backlogs.push(processor.0.clone());
            self.traces = self.traces.with_span_processor(processor);
        }
        self
    }

    pub(super) fn with_logs(mut self, mut exporter: impl LogExporter + 'static) -> Self {
        if self.settings.logs.enabled {
            exporter.set_resource(self.resource);
            let processor = for_logs(exporter, self.settings, self.network);
            self.backlogs.push(processor.0.clone());
            self.logs = self.logs.with_log_processor(processor);
        }
        self
    }
}

pub(super) struct Queue<T> {
    limits: Limits,
    network: Arc<Network>,
    state: Mutex<State<T>>,
    wake: Notify,
}

struct State<T> {
    /// Each with its size.
    items: VecDeque<(T, usize)>,
    bytes: usize,
    sending_since: Option<Instant>,
}

impl<T> Queue<T> {
    fn new(limits: Limits, network: &Arc<Network>) -> Arc<Self> {
        let state = State {
            items: VecDeque::new(),
            bytes: 0,
            sending_since: None,
        };
        Arc::new(Self {
            limits,
            network: network.clone(),
            state: state.into(),
            wake: Notify::new(),
        })
    }

    fn push(&self, item: T, bytes: usize, noun: &'static str) {
        let mut state = self.state.lock();
        if state.items.len() >= self.limits.items || state.bytes + bytes > MAX_QUEUE_BYTES {
            drop(state);
            return self.network.lose(1, noun, "queue", FULL);
        }
        state.items.push_back((item, bytes));
        state.bytes += bytes;
        if self.is_due(&state) {
            self.wake.notify_one();
        }
    }

    fn is_half_full(&self, state: &State<T>) -> bool {
        state.items.len() > self.limits.items / 2 || state.bytes > MAX_QUEUE_BYTES / 2
    }

    fn is_due(&self, state: &State<T>) -> bool {
        state.items.len() >= self.limits.batch
            || state.bytes >= MAX_BATCH_BYTES
            || self.is_half_full(state)
    }

    fn take(&self) -> Vec<T> {
        let (mut state, mut batch, mut bytes) = (self.state.lock(), Vec::new(), 0);
        while let Some(&(_, size)) = state.items.front()
            && batch.len() < self.limits.batch
            && (batch.is_empty() || bytes + size <= MAX_BATCH_BYTES)
        {
            batch.extend(state.items.pop_front().map(|(item, _)| item));
            bytes += size;
        }
        state.bytes -= bytes;
        state.sending_since = (!batch.is_empty()).then(Instant::now);
        batch
    }

    /// The next batch, once it is due. There is none when the command is over and all is sent.
    async fn next(&self) -> Option<Vec<T>> {
        self.state.lock().sending_since = None;
        let closing = &self.network.closing;
        loop {
            let is_due = || self.is_due(&self.state.lock());
            let due = async {
                while !is_due() {
                    self.wake.notified().await;
                }
            };
            let waiting = tokio::time::timeout(self.limits.delay, due);
            let is_last = closing.run_until_cancelled(waiting).await.is_none();
            let batch = self.take();
            if is_last || !batch.is_empty() {
                return (!batch.is_empty()).then_some(batch);
            }
        }
    }
}

impl<T: Send> Backlog for Queue<T> {
    fn is_worth_waiting_for(&self) -> bool {
        let state = self.state.lock();
        let is_recent = |since: Instant| since.elapsed() < self.limits.patience;
        self.is_half_full(&state) && state.sending_since.is_none_or(is_recent)
    }
}

/// A queue as the SDK sees it. [`Network::close`] flushes it, and its exporter reports its own failures.
pub(super) struct Processor<T>(pub(super) Arc<Queue<T>>);

fn for_spans(
    exporter: impl SpanExporter + 'static,
    settings: &Observability,
    network: &Arc<Network>,
) -> Processor<SpanData> {
    let queue = Queue::<SpanData>::new(Limits::of(settings), network);
    let (waiting, done) = (queue.clone(), network.add_sender().drop_guard());
    network.handle.spawn(async move {
        while let Some(batch) = waiting.next().await {
            let _ = exporter.export(batch).await;
        }
        drop(done);
    });
    Processor(queue)
}

fn for_logs(
    exporter: impl LogExporter + 'static,
    settings: &Observability,
    network: &Arc<Network>,
) -> Processor<Record> {
    let queue = Queue::<Record>::new(Limits::of(settings), network);
    let (waiting, done) = (queue.clone(), network.add_sender().drop_guard());
    network.handle.spawn(async move {
        while let Some(batch) = waiting.next().await {
            let records = borrowed(&batch);
            let _ = exporter.export(LogBatch::new(&records)).boxed().await;
        }
        drop(done);
    });
    Processor(queue)
}

fn borrowed(batch: &[Record]) -> Vec<(&SdkLogRecord, &InstrumentationScope)> {
    batch.iter().map(|it| (&it.0, &it.1)).collect()
}

impl SpanProcessor for Processor<SpanData> {
    fn on_start(&self, _: &mut Span, _: &Context) {}

    fn on_end(&self, span: SpanData) {
        if !span.span_context.is_sampled() {
            return;
        }
        let size = |entry: &KeyValue| match &entry.value {
            Value::String(text) => size_of::<KeyValue>() + text.as_str().len(),
            _ => size_of::<KeyValue>(),
        };
        let of_events = span.events.iter().flat_map(|event| &event.attributes);
        let bytes: usize = span.attributes.iter().chain(of_events).map(size).sum();
        self.0.push(span, size_of::<SpanData>() + bytes, SPAN);
    }

    fn force_flush(&self) -> OTelSdkResult {
        Ok(())
    }

    fn shutdown_with_timeout(&self, _: Duration) -> OTelSdkResult {
        Ok(())
    }
}

impl LogProcessor for Processor<Record> {
    fn emit(&self, record: &mut SdkLogRecord, scope: &InstrumentationScope) {
        let size = |value: &AnyValue| match value {
            AnyValue::String(text) => size_of::<KeyValue>() + text.as_str().len(),
            _ => size_of::<KeyValue>(),
        };
        let values = record.attributes_iter().map(|(_, value)| value);
        let bytes: usize = values.chain(record.body()).map(size).sum();
        let record = (record.clone(), scope.clone());
        self.0.push(record, size_of::<Record>() + bytes, LOG_RECORD);
    }

    fn force_flush(&self) -> OTelSdkResult {
        Ok(())
    }

    fn shutdown_with_timeout(&self, _: Duration) -> OTelSdkResult {
        Ok(())
    }
}

impl<T> fmt::Debug for Processor<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Queue")
    }
}

#[cfg(test)]
mod tests {
    use holodeck_core::{Notice, Notices};

    use super::*;

    #[test]
    fn the_settings_size_the_queue_and_its_batches() {
        let traces =
            "traces: {max_queue_size: 8, max_export_batch_size: 2, schedule_delay_millis: 300}";
        let limits = Limits::of(&holodeck_core::from_yaml(traces, &Default::default()).unwrap());
        assert_eq!(
            (limits.items, limits.batch, limits.delay),
            (8, 2, Duration::from_millis(300))
        );
    }

    #[test]
    fn large_items_fill_a_queue_and_its_batches_by_their_bytes() {
        let said = Arc::new(Mutex::new(Vec::new()));
        let heard = said.clone();
        let notices = Notices::new(move |notice| heard.lock().push(notice));
        let (network, _runtime) = Network::start(&notices, &Arc::default()).unwrap();
        let network = Arc::new(network);
        let queue = Queue::new(Limits::of(&Observability::default()), &network);
        (0..70).for_each(|item| queue.push(item, 1024 * 1024, SPAN));
        assert!(queue.is_worth_waiting_for());
        let batches = std::iter::repeat_with(|| queue.take()).take_while(|it| !it.is_empty());
        let batches = Vec::from_iter(batches);
        assert_eq!(batches[0], [0, 1, 2]);
        assert_eq!(batches.concat(), Vec::from_iter(0..64));
        assert!(!queue.is_worth_waiting_for());
        network.finish();
        let total = Notice::Warning(format!("telemetry was lost (6 spans): {FULL}"));
        assert_eq!(said.lock().last(), Some(&total));
    }
}
