//! `allow` and `deny`.

use std::sync::Once;

use async_trait::async_trait;
use holodeck_core::Notices;
use holodeck_core::agent::McpTool;
use serde_json::Value;

use super::patterns::{Patterns, called_tool};
use crate::metadata::name_of;
use crate::wire::protocol::GET_PROMPT;
use crate::{Context, Metadata, Middleware, Next, Request, RpcError, Server};

/// Lists and lets through only the tools that match one of `patterns`, in which `*` stands for
/// any text and `?` for one character.
pub fn allow<P: AsRef<str>, I: IntoIterator<Item = P>>(patterns: I) -> impl Middleware + use<P, I> {
    Filter::new("allow", patterns, &Notices::default())
}

/// Hides and refuses the tools that match one of `patterns`. See [`allow`].
pub fn deny<P: AsRef<str>, I: IntoIterator<Item = P>>(patterns: I) -> impl Middleware + use<P, I> {
    Filter::new("deny", patterns, &Notices::default())
}

pub(super) struct Filter {
    /// `allow`, `deny`, or `auth` for a caller's `tools`.
    key: &'static str,
    patterns: Patterns,
    notices: Notices,
    checked: Once,
}

impl Filter {
    pub(super) fn new(
        key: &'static str,
        patterns: impl IntoIterator<Item: AsRef<str>>,
        notices: &Notices,
    ) -> Self {
        Self {
            key,
            patterns: Patterns::new(patterns),
            notices: notices.clone(),
            checked: Once::new(),
        }
    }

    fn refuses(&self, is_match: bool) -> bool {
        is_match == (self.key == "deny")
    }
}

#[async_trait]
impl Middleware for Filter {
    async fn get_metadata(&self, next: &Next, cx: &Context) -> Result<Metadata, RpcError> {
        let mut metadata = next.get_metadata(cx).await?;
        if !metadata.tools.is_empty() {
            // A misspelt name under `deny` would leave the tool open without a sign.
            self.checked.call_once(|| {
                for pattern in self.patterns.unused(&metadata) {
                    let warning = format!("`{pattern}` under `{}` matches no tool", self.key);
                    self.notices.warn(warning);
                }
            });
        }
        let is_match = |tool: &Value| self.patterns.matches(name_of(tool), &metadata.other_names);
        metadata.tools.retain(|tool| !self.refuses(is_match(tool)));
        Ok(metadata)
    }

    async fn handle_request(
        &self,
        request: Request,
        next: &Next,
        cx: &Context,
    ) -> Result<Value, RpcError> {
        if let Some(name) = called_tool(&request)?
            && self.refuses(self.patterns.match_call(&request, next, cx).await?)
        {
            return Err(RpcError::unknown_tool(name));
        }
        next.handle_request(request, cx).await
    }
}

/// `load_tools`, `load_prompts` and `config.allowed_tools`.
pub(crate) struct ServerKeys {
    /// `None` if every tool is offered.
    tools: Option<Vec<String>>,
    prompts: bool,
}

impl ServerKeys {
    pub(crate) fn of(tool: &McpTool) -> Self {
        let (tools, prompts) = (crate::client::allowed_tools(tool), tool.load_prompts);
        let tools = if tool.load_tools { tools } else { Some(vec![]) };
        Self { tools, prompts }
    }

    fn offers(&self, name: &str) -> bool {
        let tools = self.tools.as_ref();
        tools.is_none_or(|tools| tools.iter().any(|tool| tool == name))
    }
}

#[async_trait]
impl Middleware for ServerKeys {
    async fn get_metadata(&self, next: &Next, cx: &Context) -> Result<Metadata, RpcError> {
        let mut metadata = next.get_metadata(cx).await?;
        metadata.tools.retain(|tool| self.offers(name_of(tool)));
        if !self.prompts {
            metadata.prompts.clear();
            metadata.capabilities.shift_remove("prompts");
        }
        Ok(metadata)
    }

    async fn handle_request(
        &self,
        request: Request,
        next: &Next,
        cx: &Context,
    ) -> Result<Value, RpcError> {
        match called_tool(&request)? {
            Some(name) if !self.offers(name) => Err(RpcError::unknown_tool(name)),
            None if !self.prompts && request.method == GET_PROMPT => {
                Err(RpcError::method_not_found(GET_PROMPT))
            }
            _ => next.handle_request(request, cx).await,
        }
    }
}
