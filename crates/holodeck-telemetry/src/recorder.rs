use std::sync::Arc;

use opentelemetry::Context;
use opentelemetry_sdk::trace::SdkTracer;

use crate::instruments::Instruments;
use crate::logs::ExportedLog;
use crate::scrub::Scrubber;

/// The parts of the SDK that spans and measurements go to. A signal that is off has none.
pub(crate) struct Recorder {
    pub(crate) tracer: Option<SdkTracer>,
    pub(crate) instruments: Option<Instruments>,
    pub(crate) log: Option<ExportedLog>,
    pub(crate) scrubber: Arc<Scrubber>,
    /// What `TRACEPARENT` names.
    pub(crate) process_parent: Context,
    pub(crate) captures_content: bool,
    pub(crate) captures_evaluations: bool,
}
