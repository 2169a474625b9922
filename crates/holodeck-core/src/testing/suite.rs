use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::Script;
use super::scenarios::{self, Bench, INSTRUCTIONS};
use crate::agent::ModelConfig;
use crate::{AgentBackend, BackendConfig};

/// Long enough for a slow subprocess on a busy machine.
const SCENARIO_LIMIT: Duration = Duration::from_secs(60);

/// The scenarios that a backend failed, each with the reason.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[error("the backend does not conform:\n{}", .0.join("\n"))]
pub struct Nonconformance(Vec<String>);

// `unwrap` prints this form, so it should be the readable one.
impl fmt::Debug for Nonconformance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Runs every scenario, each against a new backend from `make`.
///
/// `make` gets the script that its model must follow and a config whose `model` it should
/// replace with its own. Scenarios that need a capability which the backend does not claim
/// are left out; their names are returned.
pub async fn check_backend<F>(
    make: impl Fn(Script, BackendConfig) -> F,
) -> Result<Vec<&'static str>, Nonconformance>
where
    F: Future<Output = Arc<dyn AgentBackend>>,
{
    let mut failures = Vec::new();
    let mut left_out = Vec::new();
    for scenario in scenarios::all() {
        let script = Script::default();
        let mut config = BackendConfig::new(ModelConfig::new("scripted", "scripted"), INSTRUCTIONS);
        config.response_format = scenario.response_format;
        let backend = make(script.clone(), config).await;
        if (scenario.needs)(&backend.capabilities()) {
            let run = (scenario.run)(Bench::new(backend.clone(), script));
            let result = tokio::time::timeout(SCENARIO_LIMIT, run).await;
            if let Err(reason) = result.unwrap_or_else(|_| Err("it did not finish".into())) {
                failures.push(format!("  {}: {reason}", scenario.name));
            }
        } else {
            left_out.push(scenario.name);
        }
        backend.shutdown().await;
    }
    if failures.is_empty() {
        Ok(left_out)
    } else {
        Err(Nonconformance(failures))
    }
}
