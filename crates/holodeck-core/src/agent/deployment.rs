//! The Python product's container and cloud settings. They are accepted, and nothing acts on them.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Checker, Secret};

/// Container and cloud settings, which have no effect.
// The keys are listed so that another key, indented too far, is refused and not swallowed.
#[derive(Debug, Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Deployment {
    registry: Value,
    target: Value,
    runtime: Value,
    protocol: Value,
    port: Value,
    health_check_path: Value,
    /// The container's variables, which are masked as secrets.
    pub environment: IndexMap<String, Secret>,
    platform: Value,
}

impl Deployment {
    pub(crate) fn check(&self, check: &mut Checker) {
        check.no_effect("", true, "HoloDeck does not deploy agents");
    }
}
