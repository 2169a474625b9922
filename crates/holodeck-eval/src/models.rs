//! The models behind a metric, for `holodeck doctor`.

use holodeck_core::Project;
use holodeck_core::agent::{Metric, ModelConfig};

use crate::metrics::{is_judged, judge_of};

/// The model that judges `metric`, if one does.
pub fn judge_for(metric: &Metric, project: &Project) -> Option<ModelConfig> {
    is_judged(metric).then(|| judge_of(metric, project))
}
