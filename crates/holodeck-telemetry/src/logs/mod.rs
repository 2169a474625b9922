//! The process's `tracing` subscriber. It takes events alone; spans are made with the SDK.

mod exported;
mod local;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use opentelemetry::{Context, KeyValue};
use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

pub(crate) use exported::ExportedLog;
pub(crate) use local::LocalLog;

use crate::export::{NETWORK_THREAD, Network};
use crate::scrub::Scrubber;

pub(crate) struct Logs {
    pub(crate) local: Option<LocalLog>,
    pub(crate) exported: Option<ExportedLog>,
    pub(crate) scrubber: Arc<Scrubber>,
    pub(crate) network: Option<Arc<Network>>,
}

/// An event, already scrubbed.
#[derive(Default)]
struct Entry {
    message: String,
    fields: Vec<KeyValue>,
}

/// The SDK tells of a full queue only in its own log.
fn is_overflow(about: &Metadata<'_>) -> bool {
    about.target() == "opentelemetry_sdk" && about.name().ends_with("DroppingStarted")
}

impl Subscriber for Logs {
    fn enabled(&self, about: &Metadata<'_>) -> bool {
        !about.is_span()
            && (is_overflow(about)
                || self.local.as_ref().is_some_and(|log| log.wants(about))
                || self.exported.as_ref().is_some_and(|log| log.wants(about)))
    }

    fn event(&self, event: &Event<'_>) {
        let about = event.metadata();
        if is_overflow(about) {
            if let Some(network) = &self.network {
                network.has_overflowed.store(true, Ordering::Relaxed);
            }
            return;
        }
        let mut entry = Entry::default();
        event.record(&mut entry);
        entry.message = self.scrubber.text(entry.message);
        entry.fields = self.scrubber.attributes(entry.fields);
        let context = Context::current();
        if let Some(log) = self.local.as_ref().filter(|log| log.wants(about)) {
            log.write(about, &entry, &context);
        }
        // What an export logs would cause the next export.
        if let Some(log) = self.exported.as_ref().filter(|log| log.wants(about))
            && std::thread::current().name() != Some(NETWORK_THREAD)
        {
            log.write(about, &entry, &context);
        }
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}

impl Visit for Entry {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        match field.name() {
            "message" => value.clone_into(&mut self.message),
            name => self.fields.push(KeyValue::new(name, value.to_owned())),
        }
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.fields.push(KeyValue::new(field.name(), value));
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.record_i64(field, i64::try_from(value).unwrap_or(i64::MAX));
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.fields.push(KeyValue::new(field.name(), value));
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.fields.push(KeyValue::new(field.name(), value));
    }
}
