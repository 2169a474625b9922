//! `rewrite`: other names, descriptions and arguments for tools.

use std::sync::Once;

use async_trait::async_trait;
use holodeck_core::Notices;
use holodeck_core::agent::{RewriteMiddleware, ToolRewrite};
use serde_json::{Value, json};

use super::patterns::called_tool;
use crate::metadata::name_of;
use crate::wire::Object;
use crate::wire::message::is_other_case;
use crate::{Context, Metadata, Middleware, Next, Request, RpcError, Server};

pub(super) struct Rewrite {
    config: RewriteMiddleware,
    notices: Notices,
    checked: Once,
}

impl Rewrite {
    pub(super) fn new(config: &RewriteMiddleware, notices: &Notices) -> Self {
        Self {
            config: config.clone(),
            notices: notices.clone(),
            checked: Once::new(),
        }
    }

    /// The rewritten tool that the client knows as `name`, with the name it has further in.
    fn offered_as(&self, name: &str) -> Option<(&String, &ToolRewrite)> {
        let mut tools = self.config.tools.iter();
        tools.find(|(old, change)| change.name.as_ref().unwrap_or(old) == name)
    }

    fn is_displaced(&self, name: &str) -> bool {
        !self.config.tools.contains_key(name) && self.offered_as(name).is_some()
    }

    fn warn_of_misfits(&self, tools: &[Value]) {
        let (names, notices) = (Vec::from_iter(tools.iter().map(name_of)), &self.notices);
        let rewritten = self.config.tools.keys();
        for old in rewritten.filter(|old| !names.contains(&old.as_str())) {
            notices.warn(format!("`{old}` under `rewrite` matches no tool"));
        }
        for name in names.iter().filter(|name| self.is_displaced(name)) {
            notices.warn(format!(
                "`rewrite` gives the name `{name}` to another tool, which hides the one that had it"
            ));
        }
    }
}

fn present(tool: &mut Object, change: &ToolRewrite) {
    for (key, text) in [("name", &change.name), ("description", &change.description)] {
        tool.extend(text.as_deref().map(|text| (key.to_owned(), text.into())));
    }
    let Some(schema) = tool.get_mut("inputSchema") else {
        return;
    };
    if let Some(Value::Array(required)) = schema.get_mut("required") {
        let is_supplied =
            |name: &str| change.defaults.contains_key(name) || change.arguments.contains_key(name);
        required.retain(|name| !name.as_str().is_some_and(is_supplied));
    }
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        properties.retain(|name, _| !change.arguments.contains_key(name));
        for (name, value) in &change.defaults {
            if let Some(Value::Object(property)) = properties.get_mut(name) {
                property.insert("default".to_owned(), value.clone());
            }
        }
    }
}

fn supply_arguments(request: &mut Request, change: &ToolRewrite) -> Result<(), RpcError> {
    if change.defaults.is_empty() && change.arguments.is_empty() {
        return Ok(());
    }
    let mut arguments = change.defaults.clone();
    match request.params.get_mut("arguments").map(Value::take) {
        Some(Value::Object(given)) => arguments.extend(given),
        None | Some(Value::Null) => {}
        Some(_) => return Err(RpcError::invalid_params("`arguments` must be an object")),
    }
    for fixed in change.arguments.keys() {
        arguments.retain(|given, _| !is_other_case(given, fixed));
    }
    arguments.extend(change.arguments.clone());
    request.set_param("arguments", Some(arguments.into()));
    Ok(())
}

#[async_trait]
impl Middleware for Rewrite {
    async fn get_metadata(&self, next: &Next, cx: &Context) -> Result<Metadata, RpcError> {
        let mut metadata = next.get_metadata(cx).await?;
        if !metadata.tools.is_empty() {
            self.checked
                .call_once(|| self.warn_of_misfits(&metadata.tools));
        }
        let tools = &mut metadata.tools;
        tools.retain(|tool| !self.is_displaced(name_of(tool)));
        // A renamed tool is still its server's, for a pattern such as `shop__*` further out.
        let before = metadata.other_names.clone();
        for (old, change) in &self.config.tools {
            if let Some(new) = change.name.as_ref().filter(|new| *new != old) {
                match before.get(old).and_then(|other| other.renamed(old, new)) {
                    Some(other) => metadata.other_names.insert(new.clone(), other),
                    None => metadata.other_names.remove(new),
                };
            }
        }
        for tool in tools {
            if let Some(change) = self.config.tools.get(name_of(tool))
                && let Value::Object(tool) = tool
            {
                present(tool, change);
            }
        }
        if let Some(added) = &self.config.instructions {
            let own = metadata.instructions.map(|own| own + "\n\n");
            metadata.instructions = Some(own.unwrap_or_default() + added.as_str());
        }
        Ok(metadata)
    }

    async fn handle_request(
        &self,
        mut request: Request,
        next: &Next,
        cx: &Context,
    ) -> Result<Value, RpcError> {
        let mut context = None;
        if let Some(name) = called_tool(&request)? {
            if let Some((old, change)) = self.offered_as(name) {
                request.set_param("name", Some(old.as_str().into()));
                supply_arguments(&mut request, change)?;
                context = change.context.as_ref();
            } else if self.config.tools.contains_key(name) {
                // The old name would get round whatever stands further out under the new one.
                return Err(RpcError::unknown_tool(name));
            }
        }
        for (key, value) in &self.config.meta {
            request.set_meta(key, value.clone());
        }
        let mut result = next.handle_request(request, cx).await?;
        if let (Some(text), Some(Value::Array(content))) = (context, result.get_mut("content")) {
            content.push(json!({"type": "text", "text": text}));
        }
        Ok(result)
    }
}
