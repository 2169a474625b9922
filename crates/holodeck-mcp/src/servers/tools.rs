use async_trait::async_trait;
use futures::future::{BoxFuture, FutureExt, TryFutureExt};
use holodeck_core::Schema;
use holodeck_core::tool_arguments::validate;
use indexmap::IndexMap;
use serde_json::{Value, json};

use super::CommandLine;
use crate::wire::protocol::{CALL_TOOL, text_result};
use crate::{Context, Metadata, Request, RpcError, Server};

type Handler =
    Box<dyn Fn(Value, Context) -> BoxFuture<'static, Result<String, String>> + Send + Sync>;

/// A server in this process whose tools are closures or command-line programs. For anything
/// more than text from tools, implement [`Server`].
#[derive(Default)]
#[must_use]
pub struct Tools(IndexMap<String, Tool>);

struct Tool {
    listing: Value,
    /// Of its schema.
    validity: Result<(), RpcError>,
    handler: Handler,
}

impl Tools {
    /// A server with no tools.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a tool, or replaces the one of that name. `handler` gets only arguments that fit
    /// the JSON Schema, and gives the text of the result or of the tool's error.
    pub fn tool<F, Fut>(mut self, name: &str, description: &str, schema: Value, handler: F) -> Self
    where
        F: Fn(Value, Context) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<String, String>> + Send + 'static,
    {
        let fault = |error| RpcError::fault(format!("the schema of `{name}` {error}"));
        let tool = Tool {
            validity: Schema::compile(&schema).map(drop).map_err(fault),
            listing: json!({"name": name, "description": description, "inputSchema": schema}),
            handler: Box::new(move |arguments, cx| handler(arguments, cx).boxed()),
        };
        self.0.insert(name.to_owned(), tool);
        self
    }

    /// Adds a tool that runs a program. The properties of `schema` are its placeholders.
    pub fn command(
        self,
        name: &str,
        description: &str,
        schema: Value,
        command: CommandLine,
    ) -> Self {
        let runner = command.into_runner(&schema);
        self.tool(name, description, schema, move |arguments, cx: Context| {
            let run = runner.clone().run(arguments, cx.caller.share_key());
            run.map_err(|error| error.to_string())
        })
    }
}

#[async_trait]
impl Server for Tools {
    async fn get_metadata(&self, _: &Context) -> Result<Metadata, RpcError> {
        let mut metadata = Metadata::default();
        for tool in self.0.values() {
            tool.validity.clone()?;
            metadata.tools.push(tool.listing.clone());
        }
        metadata.capabilities.insert("tools".to_owned(), json!({}));
        Ok(metadata)
    }

    async fn handle_request(&self, request: Request, cx: &Context) -> Result<Value, RpcError> {
        if request.method != CALL_TOOL {
            return Err(RpcError::method_not_found(&request.method));
        }
        let name = request.tool().unwrap_or_default();
        let Some(tool) = self.0.get(name) else {
            return Err(RpcError::unknown_tool(name));
        };
        tool.validity.clone()?;
        let arguments = match request.arguments() {
            Value::Null => &json!({}),
            given => given,
        };
        let outcome = match validate(&tool.listing["inputSchema"], arguments) {
            Ok(arguments) => (tool.handler)(arguments, cx.clone()).await,
            // A model can mend its arguments only if it is shown the problem, so that is a result.
            Err(problem) => Err(format!("Invalid arguments: {problem}")),
        };
        let (Ok(text) | Err(text)) = &outcome;
        let mut result = text_result(text);
        if outcome.is_err() {
            result["isError"] = true.into();
        }
        Ok(result)
    }
}
