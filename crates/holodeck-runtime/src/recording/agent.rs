//! Describes an agent by what shapes its answers, and not by where its parts are reached.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use holodeck_core::agent::{ClaudeSettings, ModelConfig, OpenAiSettings, Tool};
use holodeck_core::{Document, Environment, Project};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::diff;
use super::format::{FORMAT_VERSION, Offered, Text};
use super::hide::{Hider, map_strings};
use crate::digest::{digest_of, is_script};

const MODEL_ADDRESS: [&str; 4] = ["endpoint", "api_key", "api_version", "auth_provider"];
const OPTIONS_ADDRESS: [&str; 3] = ["cli_path", "env", "headers"];
const TOOL_ADDRESS: [&str; 14] = [
    "context_concurrency",
    "database",
    "encoding",
    "env",
    "env_file",
    "headers",
    "keyword_index",
    "request_timeout",
    "reranker_model",
    "sse_read_timeout",
    "terminate_on_close",
    "timeout",
    "transport",
    "url",
];
/// Keys of a tool that neither it nor the model acts on.
const TOOL_NOTES: [&str; 4] = ["defer_loading", "is_retrieval", "load_prompts", "registry_name"];
/// Keys of a tool that are compared with their `${VAR}`s unexpanded, so that none needs setting.
const AS_WRITTEN: [&str; 6] = ["command", "args", "config", "middleware", "source", "file"];
const MACHINE_SETTINGS: [&str; 3] = ["working_directory", "max_concurrent_sessions", "session_memory_estimate_mib"];
const RESULT_LIMIT: &str = "max_tool_result_chars";

/// All of the agent that shapes its answers. The cases of a folder share it.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct AgentFile {
    pub(super) format_version: u64,
    pub(super) model: Value,
    pub(super) instructions: Text,
    pub(super) response_format: Value,
    pub(super) settings: Value,
    pub(super) tools: Value,
    /// A digest of each local file or folder that a tool is made of.
    pub(super) tool_files: BTreeMap<String, String>,
    pub(super) takes_images: bool,
    pub(super) offered: Vec<Offered>,
}

/// Whether only a live tool needs the value under `keys`.
pub(super) fn only_runs_a_tool(keys: &[&str]) -> bool {
    match keys {
        ["tools", _, ..] if TOOL_ADDRESS.contains(&keys[1]) || AS_WRITTEN.contains(&keys[1]) => true,
        ["tools", "model" | "context_model", rest @ ..] | ["embedding_provider", rest @ ..] => is_address(rest),
        _ => false,
    }
}

/// Whether only a live model needs the value under `keys`.
pub(super) fn only_reaches_a_model(keys: &[&str]) -> bool {
    let within_case = match keys {
        ["test_cases", "turns", rest @ ..] | ["test_cases", rest @ ..] => rest,
        _ => keys,
    };
    match within_case {
        ["claude", key] => MACHINE_SETTINGS.contains(key),
        ["model", rest @ ..]
        | ["evaluations" | "simulated_user", "model", rest @ ..]
        | ["evaluations", "metrics", "model", rest @ ..] => is_address(rest),
        _ => false,
    }
}

fn is_address(keys: &[&str]) -> bool {
    match keys {
        ["options", option, ..] => OPTIONS_ADDRESS.contains(option),
        _ => keys.first().is_some_and(|key| MODEL_ADDRESS.contains(key)),
    }
}

/// Today's agent, with nothing hidden yet. `recordings` is no part of any tool.
pub(super) fn describe(project: &Project, recordings: &Path) -> AgentFile {
    let agent = &project.agent;
    let mut settings = Map::new();
    let blocks = [
        ("claude", changed_keys(&agent.claude, ClaudeSettings::default())),
        ("openai", changed_keys(&agent.openai, OpenAiSettings::default())),
    ];
    settings
        .extend(blocks.into_iter().filter(|(_, keys)| !keys.is_empty()).map(|(name, keys)| (name.into(), keys.into())));
    for (name, subagent) in agent.claude.iter().flat_map(|claude| &claude.agents) {
        let prompt = subagent.prompt_file.as_ref().and_then(|file| project.read_text(file).ok());
        settings.extend(prompt.map(|prompt| (format!("the prompt of {name}"), prompt.into())));
    }
    settings.insert(RESULT_LIMIT.into(), agent.execution.max_tool_result_chars.into());

    let written = written_tools(project);
    let tools = agent.tools.iter().map(|tool| {
        let written = written.iter().find(|entry| entry["name"] == tool.name());
        describe_tool(tool, written.unwrap_or(&Value::Null), project)
    });
    let skipped = [recordings.to_owned(), project.base_dir.join("results")];
    let skipped: Vec<_> = skipped.iter().filter_map(|path| path.canonicalize().ok()).collect();
    AgentFile {
        format_version: FORMAT_VERSION,
        model: describe_model(&agent.model),
        instructions: Text(project.prompt.text.clone()),
        response_format: project.response_format.clone().into(),
        settings: settings.into(),
        tools: tools.collect(),
        tool_files: agent.tools.iter().flat_map(|tool| tool_files(tool, project, &skipped)).collect(),
        takes_images: true,
        offered: Vec::new(),
    }
}

/// Each way in which `now` differs from `recorded`, in its tools and, if asked, in the rest.
pub(super) fn difference(recorded: &AgentFile, now: &AgentFile, with_model: bool, hider: &Hider) -> Option<String> {
    let mut found = Vec::new();
    if with_model {
        found.extend(diff::of_text("the instructions", &recorded.instructions.0, &now.instructions.0, hider));
        found.extend(diff::of_json("the model", &recorded.model, &now.model, hider));
        found.extend(diff::of_json("the response format", &recorded.response_format, &now.response_format, hider));
        found.extend(diff::of_json("the settings", &recorded.settings, &now.settings, hider));
    } else {
        found.extend(diff::of_json(RESULT_LIMIT, &recorded.settings[RESULT_LIMIT], &now.settings[RESULT_LIMIT], hider));
    }
    found.extend(diff::of_json("the tools", &recorded.tools, &now.tools, hider));
    // A replay can do without a tool's files.
    let edited =
        now.tool_files.iter().filter(|(name, new)| recorded.tool_files.get(*name).is_some_and(|old| old != *new));
    found.extend(edited.map(|(name, _)| format!("the content of {name} changed")));
    (!found.is_empty()).then(|| found.join("\n"))
}

pub(super) fn describe_model(model: &ModelConfig) -> Value {
    without_address(json!(model))
}

fn without_address(mut model: Value) -> Value {
    if let Some(options) = model.get_mut("options").and_then(Value::as_object_mut) {
        options.retain(|key, _| !OPTIONS_ADDRESS.contains(&&**key));
    }
    if let Some(keys) = model.as_object_mut() {
        keys.retain(|key, value| !MODEL_ADDRESS.contains(&&**key) && !is_empty(value));
    }
    without_folders(&model)
}

fn describe_tool(tool: &Tool, written: &Value, project: &Project) -> Value {
    let Value::Object(mut keys) = json!(tool) else { return Value::Null };
    for (key, value) in &mut keys {
        if AS_WRITTEN.contains(&&**key) {
            // A server of `config.yaml` is not in the agent file.
            *value = without_folders(if written.is_null() { value } else { &written[key] });
        } else if key == "model" || key == "context_model" {
            *value = without_address(value.take());
        }
    }
    let is_note = |key: &str| TOOL_NOTES.contains(&key) || key == "description" && matches!(tool, Tool::Mcp(_));
    keys.retain(|key, value| !TOOL_ADDRESS.contains(&&**key) && !is_note(key) && !is_empty(value));
    if let Some(embedder) =
        project.agent.embedding_provider.as_ref().filter(|_| holodeck_knowledge::needs_embedder(tool))
    {
        keys.insert("embedding_provider".into(), without_folders(&json!([embedder.provider, embedder.name])));
    }
    keys.into()
}

/// The `tools` of the agent file, read with no variable set.
fn written_tools(project: &Project) -> Vec<Value> {
    #[derive(Deserialize)]
    struct Written {
        tools: Vec<Value>,
    }
    if project.agent.tools.is_empty() {
        return Vec::new();
    }
    let written = Document::read(&project.path, &Environment::default()).and_then(|file| file.parse::<Written>());
    written.map(|written| written.tools).unwrap_or_default()
}

/// The keys of a block that are not at their default.
fn changed_keys<T: Serialize>(block: &Option<T>, default: T) -> Map<String, Value> {
    let (Value::Object(mut keys), default) = (json!(block), json!(default)) else { return Map::new() };
    keys.retain(|key, value| *value != default[key] && !MACHINE_SETTINGS.contains(&&**key));
    keys
}

fn is_empty(value: &Value) -> bool {
    value.is_null() || value.as_array().is_some_and(Vec::is_empty) || value.as_object().is_some_and(Map::is_empty)
}

/// Cuts each absolute path to its last name.
fn without_folders(value: &Value) -> Value {
    map_strings(value, &|text| match Path::new(text).file_name() {
        Some(name) if Path::new(text).is_absolute() && !text.contains('\n') => format!("…/{}", name.display()),
        _ => text.to_owned(),
    })
}

/// The digests of the code, the template or the documents of `tool`, as far as they are here.
fn tool_files(tool: &Tool, project: &Project, skipped: &[PathBuf]) -> BTreeMap<String, String> {
    let keys = json!(tool);
    let scripts = ["command", "args", "middleware"]
        .into_iter()
        .flat_map(|key| strings(&keys[key]))
        .filter(|text| is_script(text, &project.base_dir));
    let named = scripts.chain(["file", "source"].into_iter().filter_map(|key| keys[key].as_str()));
    let digests = named.filter_map(|name| {
        let path = project.base_dir.join(name).canonicalize().ok()?;
        let name = Path::new(name).file_name().map_or_else(|| name.into(), |name| name.to_string_lossy());
        Some((format!("{name} of the tool `{}`", tool.name()), digest_of(&path, skipped)))
    });
    digests.fold(BTreeMap::new(), |mut all: BTreeMap<_, String>, (name, digest)| {
        all.entry(name).or_default().push_str(&digest);
        all
    })
}

fn strings(value: &Value) -> Vec<&str> {
    match value {
        Value::Array(items) => items.iter().flat_map(strings).collect(),
        Value::Object(map) => map.values().flat_map(strings).collect(),
        _ => value.as_str().into_iter().collect(),
    }
}

impl AgentFile {
    pub(super) fn hidden(&self, hider: &Hider) -> Self {
        Self {
            model: hider.json(&self.model),
            instructions: hider.lines(&self.instructions.0),
            response_format: hider.json(&self.response_format),
            settings: hider.json(&self.settings),
            tools: hider.json(&self.tools),
            tool_files: self.tool_files.iter().map(|(name, digest)| (hider.text(name), digest.clone())).collect(),
            ..self.clone()
        }
    }
}
