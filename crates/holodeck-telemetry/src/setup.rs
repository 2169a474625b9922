use std::path::Path;
use std::sync::Arc;

use holodeck_core::agent::Observability;
use holodeck_core::{Environment, Notices, Redactor};

/// What telemetry is started from.
pub struct Setup<'a> {
    /// The block, after [`apply_variables`](crate::apply_variables).
    pub settings: Option<&'a Observability>,
    /// The variables.
    pub env: &'a Environment,
    /// The folder that relative paths in the settings start from.
    pub base_dir: &'a Path,
    /// The secrets that must not leave.
    pub redactor: &'a Redactor,
    /// Where warnings go.
    pub notices: &'a Notices,
    /// Writes one entry to standard error.
    pub stderr: Stderr,
}

/// A setting that cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SetupError(pub(crate) String);

/// Takes one entry for standard error, since libraries never print.
pub(crate) type Stderr = Arc<dyn Fn(&str) + Send + Sync>;
