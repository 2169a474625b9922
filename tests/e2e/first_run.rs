//! The README's first command and the failing example, answered by the real embedded model.

use crate::support::{Sandbox, repository};

/// The agent at `path`, with the model cache of whoever runs the tests.
pub(crate) fn shipped(path: &str) -> Sandbox {
    let cache = std::env::home_dir().unwrap().join(".cache/huggingface");
    let sandbox = Sandbox::new().file(
        "agent.yaml",
        std::fs::read(repository().join(path)).unwrap(),
    );
    let is_for_the_hub = |name: &str| {
        name.starts_with("HF_")
            || name.starts_with("SSL_")
            || name.to_lowercase().ends_with("_proxy")
    };
    let variables = std::env::vars().filter(|(name, _)| is_for_the_hub(name));
    variables.fold(
        sandbox.env("HF_HOME", cache.to_str().unwrap()),
        |sandbox, (name, value)| sandbox.env(&name, value),
    )
}

#[test]
#[ignore = "needs the default model from the hub; .ci/run runs it"]
fn the_root_agent_passes_and_its_checks_can_fail() {
    let sandbox = shipped("agent.yaml");
    sandbox
        .run("test agent.yaml --strict --timeout 600")
        .exits(0)
        .says("4/4 passed");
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
    sandbox
        .run("test --timeout 600")
        .exits(1)
        .says("expected: a reply without \"Yes\"");
    assert_eq!(sandbox.statuses(), "passed failed");
}

#[test]
#[ignore = "needs the default embedder from the hub; .ci/run runs it"]
fn the_local_embedder_finds_the_end_of_a_document_and_does_not_score_half_a_reply() {
    let filler =
        "Our bicycles are built by hand and tested on the hills around the town. ".repeat(25);
    let rest = format!(
        r#"
embedding_provider: {{provider: local, name: default}}
tools: [{{type: vectorstore, name: faq, description: d, source: a.txt, min_similarity_score: 0.2}}]
test_cases:
  - {{input: 'faq_search {{"query": "What is the wifi password?"}}', assert: [contains: heron]}}
  - {{input: {filler} All that is false., ground_truth: {filler}, evaluations: [{{metric: similarity, threshold: 0.9}}]}}"#
    );
    let model = crate::support::caller();
    let sandbox = shipped("agent.yaml").file(
        "agent.yaml",
        Sandbox::agent(&model, &rest).read("agent.yaml"),
    );
    let sandbox = sandbox.file(
        "a.txt",
        format!("{filler}\n\nThe password of the guest wifi is heron."),
    );
    sandbox
        .run("test --timeout 600")
        .exits(4)
        .says("256 tokens");
    assert_eq!(sandbox.statuses(), "passed errored");
}
