//! `allow` and `deny`.

use std::sync::Once;

use async_trait::async_trait;
use holodeck_core::Notices;
use holodeck_core::agent::McpTool;
use serde_json::Value;

use super::patterns::{Patterns, called_tool};
use crate::metadata::{List, name_of};
use crate::wire::protocol::GET_PROMPT;
use crate::{Context, Metadata, Middleware, Next, Request, RpcError, Server};

/// Lists and lets through only the tools that match one of `patterns`, in which `*` stands for
/// any text and `?` for one character.
pub fn allow<P: AsRef<str>, I: IntoIterator<Item = P>>(patterns: I) -> impl Middleware + use<P, I> {
    Filter::new("allow", true, Patterns::new(patterns), &Notices::default())
}

/// Hides and refuses the tools that match one of `patterns`. See [`allow`].
pub fn deny<P: AsRef<str>, I: IntoIterator<Item = P>>(patterns: I) -> impl Middleware + use<P, I> {
    Filter::new("deny", false, Patterns::new(patterns), &Notices::default())
}

pub(super) struct Filter {
    key: &'static str,
    keeps_matches: bool,
    patterns: Patterns,
    notices: Notices,
    checked: Once,
}

impl Filter {
    pub(super) fn new(key: &'static str, keeps_matches: bool, patterns: Patterns, notices: &Notices) -> Self {
        Self { key, keeps_matches, patterns, notices: notices.clone(), checked: Once::new() }
    }
}

#[async_trait]
impl Middleware for Filter {
    async fn get_metadata(&self, next: &Next, cx: &Context) -> Result<Metadata, RpcError> {
        let mut metadata = next.get_metadata(cx).await?;
        if !metadata.tools.is_empty() {
            // A misspelt name under `deny` would leave the tool open without a sign.
            self.checked.call_once(|| {
                let names: Vec<_> = metadata.tools.iter().map(name_of).collect();
                for pattern in self.patterns.unused(&names, &metadata.other_names) {
                    self.notices.warn(format!("`{pattern}` under `{}` matches no tool", self.key));
                }
            });
        }
        metadata.tools.retain(|tool| self.patterns.matches(name_of(tool), &metadata.other_names) == self.keeps_matches);
        Ok(metadata)
    }

    async fn handle_request(&self, request: Request, next: &Next, cx: &Context) -> Result<Value, RpcError> {
        if let Some(name) = called_tool(&request)?
            && self.patterns.match_call(&request, next, cx).await? != self.keeps_matches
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
        let tools = if tool.load_tools { crate::client::allowed_tools(tool) } else { Some(Vec::new()) };
        Self { tools, prompts: tool.load_prompts }
    }

    fn offers(&self, name: &str) -> bool {
        self.tools.as_ref().is_none_or(|tools| tools.iter().any(|tool| tool == name))
    }
}

#[async_trait]
impl Middleware for ServerKeys {
    async fn get_metadata(&self, next: &Next, cx: &Context) -> Result<Metadata, RpcError> {
        let mut metadata = next.get_metadata(cx).await?;
        metadata.tools.retain(|tool| self.offers(name_of(tool)));
        if !self.prompts {
            metadata.prompts.clear();
            metadata.capabilities.shift_remove(List::Prompts.capability());
        }
        Ok(metadata)
    }

    async fn handle_request(&self, request: Request, next: &Next, cx: &Context) -> Result<Value, RpcError> {
        match called_tool(&request)? {
            Some(name) if !self.offers(name) => Err(RpcError::unknown_tool(name)),
            None if !self.prompts && request.method == GET_PROMPT => Err(RpcError::method_not_found(GET_PROMPT)),
            _ => next.handle_request(request, cx).await,
        }
    }
}
