//! Grammars that keep tool calls and structured replies valid.

use std::sync::Arc;

use holodeck_core::{Notices, ToolSpec};
use llguidance::api::TopLevelGrammar;
use llguidance::toktrie::TokEnv;
use llguidance::{Matcher, ParserFactory};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::error::{Error, Result};
use crate::tool_choice;
use crate::vocabulary::Vocabulary;

/// An agent has one set of tools and one response format, unless a server changes its list.
const KEPT_GRAMMARS: usize = 8;

/// What generated text must be.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Constraint {
    /// The line that [`tool_choice`] describes.
    ToolChoice(Vec<ToolSpec>),
    /// JSON that meets this schema.
    Json(Value),
}

pub(crate) struct Grammars {
    factory: ParserFactory,
    compiled: Mutex<Vec<(Constraint, Matcher)>>,
    notices: Notices,
}

impl Grammars {
    pub(crate) fn new(vocabulary: Arc<Vocabulary>, notices: Notices) -> Result<Self> {
        let vocabulary: TokEnv = vocabulary;
        let mut factory =
            ParserFactory::new(&vocabulary, Default::default(), &[]).map_err(Error::engine)?;
        factory.quiet();
        Ok(Self {
            factory,
            compiled: Mutex::default(),
            notices,
        })
    }

    /// A matcher at the start of the text. Each constraint is compiled, and warned about, once.
    pub(crate) fn matcher(&self, constraint: &Constraint) -> Result<Matcher> {
        let mut compiled = self.compiled.lock();
        if let Some((_, matcher)) = compiled.iter().find(|(known, _)| known == constraint) {
            return Ok(matcher.deep_clone());
        }
        let lark = match constraint {
            Constraint::ToolChoice(tools) => self.tool_choice(tools),
            Constraint::Json(schema) => {
                let rule = self.json_rule(schema, json!({}), "`response_format`");
                format!("start: {rule}")
            }
        };
        let matcher = self.compile(lark)?;
        compiled.truncate(KEPT_GRAMMARS - 1);
        compiled.insert(0, (constraint.clone(), matcher.deep_clone()));
        Ok(matcher)
    }

    fn tool_choice(&self, tools: &[ToolSpec]) -> String {
        let (mut calls, mut rules) = (Vec::new(), String::new());
        for (index, tool) in tools.iter().enumerate() {
            let mut schema = tool.parameters.as_object().cloned().unwrap_or_default();
            schema.insert("type".into(), "object".into());
            let subject = format!("the tool `{}`", tool.name);
            let rule = self.json_rule(&schema.into(), json!({"type": "object"}), &subject);
            let name = Value::from(format!(" {} ", tool.name));
            calls.push(format!("{name} arguments_{index}"));
            rules += &format!("arguments_{index}: {rule}\n");
        }
        let (none, calls) = (Value::from(tool_choice::NONE), calls.join(" | "));
        format!("start: {none} | call (\";\" call)* \"\\n\"\ncall: {calls}\n{rules}")
    }

    /// The rule for `schema`, or for `fallback` with a warning if it cannot be compiled.
    fn json_rule(&self, schema: &Value, fallback: Value, subject: &str) -> String {
        let mut schema = match schema {
            Value::Object(_) => schema.clone(),
            _ => json!({"allOf": [schema]}),
        };
        forbid_unlisted_keys(&mut schema);
        let exact = rule(schema.clone(), false);
        let Err(Error::Engine(cause)) = self.compile(format!("start: {exact}")) else {
            return exact;
        };

        let lenient = rule(schema, true);
        let (part, rule) = match self.compile(format!("start: {lenient}")) {
            Ok(_) => ("all of the schema", lenient),
            Err(_) => ("the schema", rule(fallback, false)),
        };
        // What comes before is a place in our grammar, which the user never sees.
        let cause = cause.lines().next().unwrap_or_default();
        let cause = cause.rsplit("JSON schema: ").next().unwrap_or_default();
        self.notices.warn(format!(
            "the local model cannot be held to {part} of {subject}, so its JSON may not meet it: {cause}"
        ));
        rule
    }

    fn compile(&self, lark: String) -> Result<Matcher> {
        let matcher = Matcher::new(self.factory.create_parser(TopLevelGrammar::from_lark(lark)));
        let error = matcher.get_error().map(Error::Engine);
        error.map_or(Ok(matcher), Err)
    }
}

/// Spacing is fixed, or a small model could write white space until its tokens run out.
fn rule(mut schema: Value, lenient: bool) -> String {
    schema["x-guidance"] = json!({
        "item_separator": ", ",
        "key_separator": ": ",
        "whitespace_flexible": false,
        "lenient": lenient,
    });
    format!("%json {schema}")
}

/// Keeps the model from inventing keys in objects that list theirs and say no more.
fn forbid_unlisted_keys(schema: &mut Value) {
    const NEEDS_OTHER_KEYS: [&str; 6] = [
        "$ref",
        "allOf",
        "anyOf",
        "oneOf",
        "patternProperties",
        "minProperties",
    ];
    let Some(schema) = schema.as_object_mut() else {
        return;
    };
    if schema.keys().any(|key| NEEDS_OTHER_KEYS.contains(&&**key)) {
        return;
    }
    if let Some(items) = schema.get_mut("items") {
        forbid_unlisted_keys(items);
    }
    let required = schema.get("required").and_then(Value::as_array).cloned();
    let Some(Value::Object(properties)) = schema.get_mut("properties") else {
        return;
    };
    properties.values_mut().for_each(forbid_unlisted_keys);
    let mut required = required.iter().flatten().filter_map(Value::as_str);
    if required.all(|key| properties.contains_key(key)) {
        schema.entry("additionalProperties").or_insert(false.into());
    }
}
