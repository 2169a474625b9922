//! The pages of YAML keys, from the JSON Schemas of the files' types.
//!
//! Each kind of map gets one section, named after the shallowest place where it can stand.

use std::collections::HashMap;

use holodeck_core::ConfigFile;
use holodeck_core::agent::Agent;
use holodeck_mcp::ChainFile;
use serde_json::{Map, Value, json};

use super::{cell, choices, guide};
use crate::docs::anchor;

const PAGES: [(&str, &str); 5] = [
    ("agent.md", "Keys of the agent file"),
    ("proxy.md", "Keys of the proxy's chain file"),
    ("settings.md", "Keys of `config.yaml`"),
    ("tools.md", "Keys of tools"),
    ("cases.md", "Keys of cases, mocks and metrics"),
];

const GUIDES: &[(&str, &str)] = &[
    ("agent.md", "agent-file.md"),
    ("proxy.md", "proxy.md"),
    ("settings.md", "agent-file.md#shared-settings"),
    ("`target`", "targets.md"),
    ("`replay`", "recordings.md#a-live-model"),
    ("`observability`", "telemetry.md"),
    ("`claude`", "claude.md"),
    ("`openai`", "openai.md"),
    ("`deployment`", "deploy.md"),
    ("`tools[]` of type `mcp`", "mcp.md"),
    ("`tools[]` of type `vectorstore`", "search.md"),
    ("`tools[]` of type `hierarchical_document`", "search.md"),
    ("`tools[]` of type `function`", "code.md#python-tools"),
    ("`tools[]` of type `command`", "code.md#programs-as-tools"),
    ("`tools[]` of type `prompt`", "code.md#prompts-as-tools"),
    ("`tools[].oauth`", "oauth.md"),
    ("`mocks[]`", "testing.md#mocks"),
    ("`evaluations`", "metrics.md"),
    ("`evaluations.optimizer`", "optimize.md"),
    ("`test_cases[]`", "testing.md"),
    ("`test_cases[].assert[].file`", "state.md#files"),
    ("`test_cases[].files[]`", "files.md"),
    ("`middleware[]`", "proxy.md#middleware"),
];

#[derive(Clone)]
struct Place {
    page: &'static str,
    path: String,
    /// Sorts the sections of a page as their keys are declared.
    order: Vec<usize>,
}

impl Place {
    fn with(&self, step: &str, index: usize) -> Self {
        let path = format!("{}{step}", self.path);
        let page = match path.as_str() {
            ".tools" => "tools.md",
            ".mocks" | ".evaluations" | ".test_cases" => "cases.md",
            _ => self.page,
        };
        let order = [&self.order[..], &[index]].concat();
        Self { page, path, order }
    }

    /// Whether the two are different keys of one map, below the top of a file.
    fn is_beside(&self, other: &Self) -> bool {
        let [one, other] = [self, other].map(|it| it.path.rsplit_once('.').unwrap_or_default());
        !one.0.is_empty() && one.0 == other.0 && one.1 != other.1
    }
}

#[derive(Clone)]
struct Section {
    place: Place,
    heading: String,
    schema: Value,
}

struct Walk<'a> {
    root: &'a Value,
    sections: Vec<Section>,
    /// Where each section is in `sections`, by its keys.
    known: HashMap<String, usize>,
}

pub(super) fn pages() -> Vec<(&'static str, String)> {
    let generator = schemars::SchemaGenerator::default();
    let root = generator.into_root_schema_for::<(Agent, ChainFile, ConfigFile)>();
    let root = root.to_value();
    let mut walk = Walk {
        root: &root,
        sections: Vec::new(),
        known: HashMap::new(),
    };
    for (file, (page, _)) in list(&root["prefixItems"]).iter().zip(PAGES) {
        let (path, order) = (String::new(), Vec::new());
        walk.types(file, &Place { page, path, order });
    }
    // Writing a section finds those below it.
    let mut written = Vec::new();
    while let Some(section) = walk.sections.get(written.len()).cloned() {
        let text = walk.write(&section);
        written.push((section.place, text));
    }
    written.sort_by(|(one, _), (other, _)| one.order.cmp(&other.order));
    let page = |(name, title): (&'static str, &str)| {
        let mut page = format!("# {title}\n");
        for (_, text) in written.iter().filter(|(place, _)| place.page == name) {
            page += text;
        }
        (name, page)
    };
    PAGES.map(page).into()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map(Vec::as_slice).unwrap_or_default()
}

fn alternatives(schema: &Value) -> Vec<&Value> {
    let (any, one) = (list(&schema["anyOf"]), list(&schema["oneOf"]));
    any.iter().chain(one).collect()
}

/// An enum whose variants are each a map of one key, as one map that has all those keys.
fn as_one_map(schema: &Value) -> Option<Value> {
    let mut keys = Map::new();
    for variant in schema["oneOf"].as_array()? {
        let only = variant["properties"].as_object()?;
        let (key, value) = only.iter().next().filter(|_| only.len() == 1)?;
        let mut value = value.clone();
        value["description"] = variant["description"].clone();
        keys.insert(key.clone(), value);
    }
    Some(json!({"description": schema["description"], "properties": keys}))
}

impl<'a> Walk<'a> {
    fn referent(&self, schema: &Value) -> Option<&'a Value> {
        self.root.pointer(&schema["$ref"].as_str()?[1..])
    }

    /// The types that `schema` allows, with a link for each kind of map.
    fn types(&mut self, schema: &Value, place: &Place) -> Vec<String> {
        match schema["$ref"].as_str() {
            Some("#/$defs/ArgMatcher") => return vec!["[matcher](../rules.md#matchers)".into()],
            Some("#/$defs/Period") => return vec!["[time](../proxy.md#the-chain-file)".into()],
            _ => {}
        }
        if let Some(target) = self.referent(schema) {
            return self.types(target, place);
        }
        if schema["properties"].is_object() {
            return vec![self.link(schema.clone(), place)];
        }
        if let Some(map) = as_one_map(schema) {
            return vec![self.link(map, place)];
        }
        let mut types = Vec::new();
        for (index, alternative) in alternatives(schema).into_iter().enumerate() {
            types.extend(self.types(alternative, &place.with("", index)));
        }
        for name in list(&schema["type"]).iter().chain([&schema["type"]]) {
            let (container, inner, step) = match name.as_str() {
                None | Some("null") => continue,
                Some("array") => ("list", &schema["items"], "[]"),
                Some("object") => ("map", &schema["additionalProperties"], ".*"),
                Some(scalar) => {
                    types.push(scalar.to_owned());
                    continue;
                }
            };
            let inner = self.types(inner, &place.with(step, 0));
            types.push(match inner.is_empty() {
                true => container.to_owned(),
                false => format!("{container} of {}", inner.join(" or ")),
            });
        }
        types.dedup();
        types
    }

    fn link(&mut self, mut schema: Value, place: &Place) -> String {
        let mut heading = format!("`{}`", place.path.trim_start_matches('.'));
        let mut label = "map".to_owned();
        let keys = schema["properties"].as_object_mut().unwrap();
        if let Some(tag) = keys.get("type").and_then(|it| it["const"].as_str()) {
            label = format!("`{tag}`");
            heading += &format!(" of type {label}");
            keys.shift_remove("type");
        }
        let mut identity = schema["properties"].to_string();
        // A link to the key beside it would read as a mistake.
        let is_beside = |index: &usize| self.sections[*index].place.is_beside(place);
        if self.known.get(&identity).is_some_and(is_beside) {
            identity += &place.path;
        }
        let index = *self.known.entry(identity).or_insert(self.sections.len());
        if index == self.sections.len() {
            let place = place.clone();
            self.sections.push(Section {
                place,
                heading,
                schema,
            });
        }
        let section = &self.sections[index];
        let (page, anchor) = (section.place.page, anchor(&section.heading));
        format!("[{label}]({page}#{anchor})")
    }

    /// The fixed words that `schema` allows, each with its meaning.
    fn values(&self, schema: &Value) -> Vec<(String, Option<String>)> {
        let meaning = schema["description"].as_str().map(str::to_owned);
        if let Some(word) = schema["const"].as_str() {
            return vec![(word.to_owned(), meaning)];
        }
        let words = list(&schema["enum"]).iter().filter_map(Value::as_str);
        let mut values: Vec<_> = words.map(|word| (word.to_owned(), None)).collect();
        let mut inner = alternatives(schema);
        inner.extend(schema.get("items"));
        inner.extend(self.referent(schema));
        values.extend(inner.into_iter().flat_map(|it| self.values(it)));
        values
    }

    fn write(&mut self, section: &Section) -> String {
        let (place, schema) = (&section.place, &section.schema);
        let (heading, topic) = match place.path.is_empty() {
            true => (String::new(), place.page),
            false => (format!("\n## {}\n", section.heading), &*section.heading),
        };
        let about = cell(schema["description"].as_str().unwrap_or_default());
        let mut text = format!("{heading}\n{about}{}\n\n", guide(GUIDES, topic));
        text += "| Key | Type | Default | Meaning |\n|---|---|---|---|\n";
        let mut rows = Vec::new();
        for (index, (key, value)) in schema["properties"].as_object().unwrap().iter().enumerate() {
            let place = place.with(&format!(".{key}"), index);
            let is_required = list(&schema["required"]).contains(&json!(key));
            rows.push(self.row(key, value, is_required, &place));
        }
        rows.sort_by_key(|row| row.contains("| Has no effect"));
        text + rows.concat().as_str()
    }

    fn row(&mut self, key: &str, schema: &Value, is_required: bool, place: &Place) -> String {
        let about = schema["description"].as_str().map(cell);
        let about = about.unwrap_or_else(|| panic!("{} needs a doc comment", place.path));
        let default = &schema["default"];
        let (about, default) = match (about.split_once(" The default is "), default) {
            (Some((about, stated)), _) => (about, stated.trim_end_matches('.').to_owned()),
            _ if is_required => (about.as_str(), "**required**".to_owned()),
            (_, Value::Null | Value::Object(_)) => (about.as_str(), String::new()),
            _ if *default == json!([]) || *default == json!("") => (about.as_str(), String::new()),
            (_, Value::String(text)) => (about.as_str(), format!("`{text}`")),
            _ => (about.as_str(), format!("`{default}`")),
        };
        let mut types = self.types(schema, place).join(" or ");
        if types.is_empty() {
            types += "any";
        }
        types += &match (schema["minimum"].as_f64(), schema["maximum"].as_f64()) {
            (Some(least), Some(most)) => format!(", {least} to {most}"),
            (Some(least), None) if least > 0.0 => format!(", from {least}"),
            _ => String::new(),
        };
        let values = choices(&self.values(schema));
        format!("| `{key}` | {types} | {default} | {about}{values} |\n")
    }
}
