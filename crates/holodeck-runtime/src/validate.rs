//! What can be said about an agent with no key, server or network.

use holodeck_core::agent::{Agent, ModelConfig, Observability, Tool, input_schema};
use holodeck_core::{BackendSelector, Capabilities, Checker, Declaration, Project, Schema, Variables, compile_regex};
use holodeck_knowledge::{IngestOptions, needs_embedder};
use serde_json::{Map, Value};

use crate::tools::{Catalog, Prompt, compile_mocks};

/// Checks the model, the tools and the response format.
pub fn validate(project: &Project, selector: &BackendSelector, check: &mut Checker) {
    let agent = &project.agent;
    check.at("model", |check| selector.validate(&agent.model, check));
    if let Some(embedder) = &agent.embedding_provider {
        check.at("embedding_provider", |check| {
            selector.validate_provider(embedder, check);
            if agent.tools.iter().any(needs_embedder) {
                validate_embedder(embedder, selector, check);
            }
        });
    }
    if let Some(schema) = &project.response_format {
        Schema::checked(schema, "response_format", check);
    }
    let parameters = |written: &Map<String, Value>, check: &mut Checker| {
        if let Err(cause) = Schema::compile(&input_schema(written)) {
            check.error("parameters", cause.to_string());
        }
    };
    check.each("tools", &agent.tools, |tool, check| match tool {
        Tool::Mock(tool) => parameters(&tool.parameters, check),
        Tool::Command(tool) => parameters(&tool.parameters, check),
        Tool::Function(tool) => {
            tool.parameters.iter().for_each(|written| parameters(written, check));
            if !project.base_dir.join(&tool.file).is_file() {
                check.warn("file", format!("names {}, which does not exist", tool.file.display()));
            }
        }
        Tool::Prompt(tool) => {
            parameters(&tool.parameters, check);
            if let Some((_, model)) = Prompt::read(tool, project, check).filter(|_| tool.model.is_some()) {
                check.at("model", |check| selector.validate(&model, check));
            }
        }
        Tool::Vectorstore(_) => holodeck_knowledge::validate(tool, check),
        Tool::HierarchicalDocument(search) => {
            holodeck_knowledge::validate(tool, check);
            if let Some(model) = &search.context_model {
                check.at("context_model", |check| {
                    if search.contextual_embeddings && needs_embedder(tool) {
                        selector.validate(model, check);
                    } else {
                        selector.validate_provider(model, check);
                    }
                });
            }
        }
        Tool::Mcp(server) => holodeck_mcp::check_tool(server, &project.base_dir, check),
        _ => {}
    });
    compile_mocks(&agent.mocks, &Catalog::declared(agent, selector), check);

    let declared = selector.declaration(agent);
    if selector.factory(&agent.model.provider).is_ok() {
        for block in agent.settings_blocks().filter(|block| declared.settings_block != Some(block)) {
            check.warn(block, format!("has no effect: the provider is `{}`", agent.model.provider));
        }
    }
    if let Some(observability) = &agent.observability {
        check.each(
            "observability.traces.redaction_patterns",
            &observability.traces.redaction_patterns,
            |text, check| {
                compile_regex(text, "", check);
            },
        );
        check.at("observability", |check| holodeck_telemetry::check(observability, check));
        if observability.enabled {
            if observability.disable_provider_tracing && !declared.has_own_traces {
                let message = format!("has no effect: `{}` has no traces of its own", agent.model.provider);
                check.warn("observability.disable_provider_tracing", message);
            }
            note_exporters_left_off(project, check);
        }
    }
}

/// Unlike the others, these two are off by default. Only the file tells that from `enabled: false`.
fn note_exporters_left_off(project: &Project, check: &mut Checker) {
    let written = Value::from(project.document().written_settings(Variables::Expanded));
    for name in ["prometheus", "azure_monitor"] {
        let exporter = &written["observability"]["exporters"][name];
        if exporter.is_object() && exporter["enabled"].is_null() {
            check.warn(&format!("observability.exporters.{name}"), "has no effect without `enabled: true`");
        }
    }
}

/// Has its backend check an `embedding_provider` that is in use. Keys are relative to the block.
pub fn validate_embedder(embedder: &ModelConfig, selector: &BackendSelector, check: &mut Checker) {
    let Ok(factory) = selector.factory(&embedder.provider) else { return };
    let mut connection = embedder.clone();
    // Loading has warned of these already.
    (connection.temperature, connection.top_p, connection.api) = (None, None, None);
    factory.validate(&connection, check);
}

/// Refuses each part of the agent that its backend, which `can` do so much, would leave out.
pub fn check_capabilities(project: &Project, can: &Capabilities, check: &mut Checker) {
    let lacking = |what| format!("cannot be used: the provider `{}` has no {what}", project.agent.model.provider);
    if !project.agent.tools.is_empty() && !can.tools {
        check.error("tools", lacking("tool calls"));
    }
    if project.response_format.is_some() && !can.structured_output {
        check.error("response_format", lacking("structured output"));
    }
}

/// Refuses what the backend would run by itself under `--live model`, where no recording can answer.
/// Quietly taking those tools away would pass any check that forbids them.
pub(crate) fn refuse_side_effects(declared: &Declaration, check: &mut Checker) {
    let message = "lets the backend run tools or hooks of its own, which --live model forbids; \
                   turn it off for this run, or leave out --live";
    check.at(declared.settings_block.unwrap_or_default(), |check| {
        declared.side_effect_keys.iter().for_each(|key| check.error(key, message));
    });
}

/// Passes each store or source that is valid, but that this version cannot use, to `report`.
pub fn unsupported(agent: &Agent, ingest: &IngestOptions, check: &mut Checker, report: fn(&mut Checker, &str, String)) {
    check.each("tools", &agent.tools, |tool, check| {
        holodeck_knowledge::unsupported(tool, ingest)
            .into_iter()
            .for_each(|(key, message)| report(check, key, message));
    });
}

/// Whether running the agent reads the key at `path`, leaving test cases aside.
pub fn is_needed_to_run(agent: &Agent, selector: &BackendSelector, ingest: &IngestOptions, path: &str) -> bool {
    match path.split(['.', '[']).next().unwrap_or_default() {
        "author" | "description" | "deployment" | "evaluations" | "test_cases" => false,
        "embedding_provider" => agent.tools.iter().any(needs_embedder),
        "tools" => !(ingest.embedded_index && path.contains("].database")),
        "observability" => agent.observability.as_ref().is_some_and(|block| is_exported(block, path)),
        key if agent.settings_blocks().any(|block| block == key) => {
            selector.declaration(agent).settings_block == Some(key)
        }
        _ => true,
    }
}

/// An exporter that is off needs no key.
fn is_exported(block: &Observability, path: &str) -> bool {
    let exporters = &block.exporters;
    let is_on = match path.strip_prefix("observability.exporters.").and_then(|rest| rest.split_once('.')) {
        Some((_, "enabled")) => true,
        Some(("otlp", _)) => exporters.otlp.as_ref().is_some_and(|exporter| exporter.enabled),
        Some(("prometheus", _)) => exporters.prometheus.as_ref().is_some_and(|exporter| exporter.enabled),
        Some(("azure_monitor", _)) => exporters.azure_monitor.as_ref().is_some_and(|exporter| exporter.enabled),
        _ => true,
    };
    block.enabled && is_on || path == "observability.enabled"
}
