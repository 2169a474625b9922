//! promptfoo's providers as `model` blocks. A key is never copied; its place is taken by a variable.

use holodeck_core::credentials_in;
use holodeck_core::notation::is_variable_name;
use holodeck_eval::ascii_words;
use holodeck_eval::drafts::yaml::{literal, literal_text};
use serde_json::{Value, json};

use super::files::{self, Folder};
use super::{Mapped, Notes, listed, other_keys, unmapped};
use crate::exit::Failure;

/// The services with OpenAI's API: promptfoo's name, the address, and the variable of the key.
const COMPATIBLE: [[&str; 3]; 6] = [
    [
        "deepseek",
        "https://api.deepseek.com/v1",
        "DEEPSEEK_API_KEY",
    ],
    ["groq", "https://api.groq.com/openai/v1", "GROQ_API_KEY"],
    ["mistral", "https://api.mistral.ai/v1", "MISTRAL_API_KEY"],
    [
        "openrouter",
        "https://openrouter.ai/api/v1",
        "OPENROUTER_API_KEY",
    ],
    [
        "togetherai",
        "https://api.together.xyz/v1",
        "TOGETHER_API_KEY",
    ],
    ["xai", "https://api.x.ai/v1", "XAI_API_KEY"],
];
/// What stands before a model's name in an id, for APIs other than chat.
const OTHER_APIS: &str = "agents agents-api assistant chatkit claude-agent-sdk claude-code codex \
    codex-app-server codex-sdk codex-security completion embedding embeddings foundry-agent image \
    moderation realtime speech transcription tts video voice";
/// How the names of OpenAI's models that reason start.
const REASONING: [&str; 5] = ["o1", "o3", "o4", "gpt-5", "gpt-6"];
/// The settings that go into a request to Chat Completions as they are.
const SENT_AS_WRITTEN: [&str; 6] = [
    "frequency_penalty",
    "presence_penalty",
    "reasoning_effort",
    "response_format",
    "seed",
    "stop",
];

/// Each provider as an id or a map with one, those in files too.
pub(super) fn entries(config: &Value, folder: &Folder) -> Result<Vec<Value>, Failure> {
    let mut entries = Vec::new();
    for entry in [listed(&config["providers"]), listed(&config["targets"])].concat() {
        match entry.as_str() {
            Some(name) if name.starts_with("file://") && files::is_data(name) => {
                entries.extend_from_slice(listed(&files::read_data(&folder.path(name))?));
            }
            _ => entries.push(entry),
        }
    }
    Ok(entries)
}

/// The provider's id and its other keys.
fn parts(entry: &Value) -> (&str, &Value) {
    let by_id = entry.as_object().filter(|keys| keys.len() == 1);
    match by_id.and_then(|keys| keys.iter().next()) {
        Some((id, keys)) if keys.is_object() && id != "config" => (id.as_str(), keys),
        _ => (entry.as_str().or(entry["id"].as_str()).unwrap_or(""), entry),
    }
}

pub(super) fn label(entry: &Value) -> Option<&str> {
    parts(entry).1["label"].as_str()
}

/// A judge may be listed beside the providers of embeddings and the like.
pub(super) fn judge(entry: &Value, notes: &mut Notes) -> Mapped<Value> {
    model(entry.get("text").unwrap_or(entry), notes)
}

pub(super) fn model(entry: &Value, notes: &mut Notes) -> Mapped<Value> {
    let (id, keys) = parts(entry);
    let (service, rest) = id.split_once(':').unwrap_or((id, ""));
    let (api, name) = match rest.split_once(':') {
        Some((api @ ("chat" | "messages" | "responses"), name)) => (api, name),
        Some(("completion", name)) if matches!(service, "ollama" | "anthropic") => ("chat", name),
        _ => ("chat", rest),
    };
    let compatible = COMPATIBLE.iter().find(|row| row[0] == service);
    let provider = match service {
        "openai" | "anthropic" | "ollama" => service,
        "azure" | "azureopenai" => "azure_openai",
        _ if compatible.is_some() => "openai",
        // The rest of the id may be an address with a key in it.
        _ => return unmapped(format!("the provider `{service}` has no backend here")),
    };
    let kind = name.split(':').next().unwrap_or(name);
    if OTHER_APIS.split(' ').any(|it| it == kind) {
        return unmapped(format!(
            "the provider `{service}:{kind}` has no backend here"
        ));
    }
    let name = match name {
        "" | "chat" | "responses" => keys["config"]["model"].as_str().unwrap_or(""),
        name => name,
    };
    if name.is_empty() {
        return unmapped(format!("the provider `{id}` names no model"));
    }
    if let Some(key) = other_keys(keys, &["id", "label", "config", "delay"]).next() {
        return unmapped(format!("the provider `{id}` has `{key}`"));
    }
    let mut model = json!({"provider": provider, "name": with_variables(name)?});
    let is_openai = matches!(provider, "openai" | "azure_openai");
    if is_openai {
        model["api"] = if api == "responses" { api } else { "chat" }.into();
    }
    let base_name = name.rsplit('/').next().unwrap_or(name);
    let reasons = is_openai && REASONING.iter().any(|it| base_name.starts_with(it));
    // These are promptfoo's defaults.
    if is_openai && !reasons {
        model["temperature"] = 0.into();
        model["max_tokens"] = 1024.into();
    }
    if provider == "anthropic" {
        notes.add("`anthropic` models run in the Claude Code CLI, which you must install; promptfoo's default `temperature` and `max_tokens` do not apply");
    }
    let owner = owner(service, &keys["config"]);
    let withheld = |what: &str, notes: &mut Notes| {
        let name = format!("{owner}_{}", in_capitals(what));
        notes.add(format!(
            "the {what} of `{id}` is not copied; set {name} in .env"
        ));
        variable(&name)
    };
    if let Some([_, endpoint, key]) = compatible {
        model["endpoint"] = (*endpoint).into();
        model["api_key"] = variable(key);
    }
    if provider == "azure_openai" {
        model["endpoint"] = variable("AZURE_OPENAI_ENDPOINT");
        model["api_key"] = variable("AZURE_API_KEY");
    }
    for (key, value) in keys["config"].as_object().into_iter().flatten() {
        let is_chat = model["api"] == "chat";
        match (key.as_str(), value) {
            (_, Value::Null) | ("model" | "apiKeyRequired" | "apiVersion" | "maxRetries", _) => {}
            ("stream", Value::Bool(_)) => {}
            // HoloDeck never puts a model's reasoning in its reply.
            ("showThinking", Value::Bool(false)) => {}
            ("max_tokens", _) if reasons && is_chat => notes.add(format!(
                "the `max_tokens` of `{id}` is left out, as promptfoo does for a model that reasons"
            )),
            ("temperature" | "top_p", Value::Number(_)) => model[key] = value.clone(),
            ("max_tokens" | "max_completion_tokens" | "max_output_tokens" | "num_predict", _)
                if value.is_u64() =>
            {
                model["max_tokens"] = value.clone();
            }
            ("apiBaseUrl" | "apiHost", Value::String(address)) => {
                model["endpoint"] = match may_hold_a_key(address) {
                    true => withheld("endpoint", notes),
                    false => endpoint(key, address, provider)?,
                };
            }
            ("apiKeyEnvar", Value::String(name)) if is_variable_name(name) => {
                model["api_key"] = variable(name);
            }
            ("apiKey", _) => match value.as_str().and_then(variable_in) {
                Some(name) => model["api_key"] = variable(name),
                None => model["api_key"] = withheld("API key", notes),
            },
            ("headers", Value::Object(headers)) if is_openai => {
                for header in headers.keys() {
                    model["options"]["headers"][header] =
                        withheld(&format!("header {header}"), notes);
                }
            }
            // promptfoo then checks the reply as it would write that JSON itself.
            ("response_format", _) if value["type"] != "json_object" => {
                return unmapped(format!(
                    "the provider `{id}` has a schema as its `response_format`"
                ));
            }
            _ if is_chat && SENT_AS_WRITTEN.contains(&key.as_str()) && is_inert(value) => {
                model["options"]["extra_body"][key] = literal(value);
            }
            ("tools" | "functions", _) => {
                return unmapped(format!(
                    "the provider `{id}` has `config.{key}`, which go under the agent's `tools`"
                ));
            }
            _ => return unmapped(format!("the provider `{id}` has `config.{key}`")),
        }
    }
    Ok(model)
}

/// Whether promptfoo would send `value` as it stands, and it holds no secret.
fn is_inert(value: &Value) -> bool {
    let text = value.to_string();
    !text.contains("file://") && !text.contains("{{") && credentials_in(value.clone()).is_empty()
}

/// What the names of a provider's variables start with. A key for one host must not go to another.
fn owner(service: &str, config: &Value) -> String {
    let Some(address) = config["apiBaseUrl"].as_str().or(config["apiHost"].as_str()) else {
        return in_capitals(service);
    };
    let address = address.split('?').next().unwrap_or(address);
    let address = address.split_once("://").map_or(address, |(_, rest)| rest);
    let host = address
        .rsplit('@')
        .next()
        .and_then(|it| it.split('/').next());
    format!("MODEL_{}", in_capitals(host.unwrap_or_default()))
}

fn in_capitals(text: &str) -> String {
    ascii_words(text, "_").to_uppercase()
}

/// Gateways put one in the user, the query or a long step of the path.
fn may_hold_a_key(address: &str) -> bool {
    let is_random = |step: &str| step.len() >= 20 && step.contains(|c: char| c.is_ascii_digit());
    let path = address.rsplit("://").next().unwrap_or(address);
    address.contains(['@', '?']) || path.split('/').skip(1).any(is_random)
}

fn endpoint(key: &str, address: &str, provider: &str) -> Mapped<Value> {
    let address = with_variables(address)?;
    Ok(match provider {
        _ if key == "apiBaseUrl" || address.contains("://") => address,
        "openai" => format!("https://{address}/v1"),
        _ => format!("https://{address}"),
    }
    .into())
}

fn variable(name: &str) -> Value {
    format!("${{{name}}}").into()
}

/// The name in `{{ env.NAME }}`.
fn variable_in(tag: &str) -> Option<&str> {
    let body = tag.strip_prefix("{{")?.strip_suffix("}}")?;
    body.trim()
        .strip_prefix("env.")
        .filter(|it| is_variable_name(it))
}

/// `text` with each `{{ env.NAME }}` as `${NAME}`.
fn with_variables(mut text: &str) -> Mapped<String> {
    let mut out = String::new();
    while let Some(start) = text.find("{{") {
        let end = text[start..]
            .find("}}")
            .map_or(text.len(), |at| start + at + 2);
        let Some(name) = variable_in(&text[start..end]) else {
            return unmapped("a provider's model or address is a template");
        };
        out += &format!("{}${{{name}}}", literal_text(&text[..start]));
        text = &text[end..];
    }
    out.push_str(&literal_text(text));
    Ok(out)
}
