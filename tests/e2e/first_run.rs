//! The README's first command and the failing example, answered by the real embedded model.

use crate::support::{Sandbox, repository};

/// The agent at `path`, with the model cache of whoever runs the tests.
pub(crate) fn shipped(path: &str) -> Sandbox {
    let cache = std::env::home_dir().unwrap().join(".cache/huggingface");
    let sandbox = Sandbox::new().file("agent.yaml", std::fs::read(repository().join(path)).unwrap());
    let is_for_the_hub =
        |name: &str| name.starts_with("HF_") || name.starts_with("SSL_") || name.to_lowercase().ends_with("_proxy");
    let variables = std::env::vars().filter(|(name, _)| is_for_the_hub(name));
    variables.fold(sandbox.env("HF_HOME", cache.to_str().unwrap()), |sandbox, (name, value)| sandbox.env(&name, value))
}

#[test]
#[ignore = "needs the default model from the hub; .ci/run runs it"]
fn the_root_agent_passes_and_its_checks_can_fail() {
    let sandbox = shipped("agent.yaml");
    sandbox.run("test agent.yaml --strict --timeout 600").exits(0).says("4/4 passed");
    assert_eq!(sandbox.results()[2]["tool_calls"][0], "lookup_order");

    let changed = sandbox
        .edit("accepted for 30 days", "accepted for 14 days")
        .edit("returns: Delivered on Friday", "returns: Lost");
    changed.run("test --timeout 600").exits(1);
    assert_eq!(changed.statuses(), "failed passed failed passed");
}

#[test]
#[ignore = "needs the default model from the hub; .ci/run runs it"]
fn the_failing_example_fails_and_shows_why() {
    let sandbox = shipped("examples/failing/agent.yaml");
    sandbox.run("test --timeout 600").exits(1).says("expected: a reply without \"Yes\"");
    assert_eq!(sandbox.statuses(), "passed failed");
}
