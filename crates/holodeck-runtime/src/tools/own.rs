//! The tools that are not on an MCP server.

use std::sync::Arc;

use holodeck_core::agent::{FunctionTool, Tool, input_schema};
use holodeck_core::{ToolOrigin, ToolOutput, ToolSpec};
use holodeck_knowledge::SearchTool;
use serde_json::Value;

use super::Services;
use super::arguments::{mark_refusal, refusal};
use super::prompt::Prompt;
use crate::code::{CodeError, Program, Python};
use crate::error::StartError;

pub(super) struct OwnTool {
    pub(super) spec: ToolSpec,
    action: Action,
}

enum Action {
    /// Only mocks answer it.
    None,
    Function(Arc<Python>, Box<FunctionTool>),
    Command(Program),
    Prompt(Prompt),
    Search(Box<SearchTool>),
}

impl OwnTool {
    /// Makes `tool` ready: imports its code, or builds its index. `None` for a server.
    pub(super) async fn start(tool: &Tool, services: &Services<'_>) -> Result<Option<Self>, StartError> {
        let Services { project, selector, notices, python, .. } = services;
        let name = tool.name();
        let offer = |description: &str, schema| ToolSpec::new(name, description, schema);
        let (mut spec, action) = match tool {
            Tool::Mcp(_) => return Ok(None),
            Tool::Mock(tool) => (offer(&tool.description, input_schema(&tool.parameters)), Action::None),
            Tool::Function(tool) => {
                let from_hints = python
                    .import_tool(tool)
                    .await
                    .map_err(|error| StartError::tool(name, &error, matches!(error, CodeError::Raised(_))))?;
                let schema = tool.parameters.as_ref().map_or(from_hints, input_schema);
                (offer(&tool.description, schema), Action::Function(python.clone(), Box::new(tool.clone())))
            }
            Tool::Command(tool) => {
                let program = Program::new(&tool.command, &tool.args, &tool.env, tool.timeout, project);
                (offer(&tool.description, input_schema(&tool.parameters)), Action::Command(program))
            }
            Tool::Prompt(tool) => {
                let prompt = Prompt::start(tool, project, selector, notices).await?;
                (offer(&tool.description, input_schema(&tool.parameters)), Action::Prompt(prompt))
            }
            Tool::Vectorstore(_) | Tool::HierarchicalDocument(_) => {
                let embedder = services.embedder.clone();
                let search = SearchTool::open(tool, project, selector, embedder, services.ingest, notices).await;
                let search = search.map_err(|error| StartError::tool(name, &error, error.is_config()))?;
                (search.spec(), Action::Search(Box::new(search)))
            }
            _ => return Err(StartError::tool(name, "this version cannot run its type", true)),
        };
        spec.origin = Some(ToolOrigin::entry(name));
        Ok(Some(Self { spec, action }))
    }

    /// Its answer, unless it has no implementation. Dropping the future stops the call.
    pub(super) async fn call(&self, arguments: &Value) -> Option<ToolOutput> {
        let from_code = |result| match result {
            Ok(text) => ToolOutput::ok(text),
            Err(CodeError::Raised(cause)) => ToolOutput::error(cause),
            Err(CodeError::Rejected(cause)) => ToolOutput::rejected(cause),
            Err(CodeError::Broken(cause)) => ToolOutput::fault(cause),
        };
        Some(match &self.action {
            Action::None => return None,
            Action::Function(python, tool) => mark_refusal(
                from_code(python.call(tool, arguments, &self.spec.parameters).await),
                &self.spec,
                arguments,
            ),
            Action::Command(program) => match refusal(&self.spec, arguments) {
                Some(cause) => ToolOutput::rejected(cause),
                None => from_code(
                    program.run(arguments).await.map(|text| serde_json::from_str::<String>(&text).unwrap_or(text)),
                ),
            },
            Action::Prompt(prompt) => prompt.call(arguments).await,
            Action::Search(search) => match arguments["query"].as_str().filter(|query| !query.trim().is_empty()) {
                None => ToolOutput::rejected("the argument `query` must be text that is not empty"),
                Some(query) => match search.search(query).await {
                    Ok(found) => ToolOutput::ok(found.text),
                    Err(error) => ToolOutput::fault(error.to_string()),
                },
            },
        })
    }

    pub(super) async fn shutdown(&self) {
        if let Action::Prompt(prompt) = &self.action {
            prompt.model.shutdown().await;
        }
    }
}
