use std::fmt;

use async_trait::async_trait;
use futures::future::{BoxFuture, FutureExt, TryFutureExt};
use indexmap::IndexMap;
use jsonschema::Validator;
use serde_json::{Value, json};

use super::CommandLine;
use crate::wire::protocol::CALL_TOOL;
use crate::{Context, Metadata, Request, RpcError, Server};

type Handler = Box<dyn Fn(Value, Context) -> BoxFuture<'static, Result<String, String>> + Send + Sync>;

/// A server in this process whose tools are closures or command-line programs. For anything
/// more than text from tools, implement [`Server`].
#[derive(Default)]
#[must_use]
pub struct Tools(IndexMap<String, Tool>);

struct Tool {
    listing: Value,
    schema: Result<Validator, String>,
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
        let tool = Tool {
            schema: jsonschema::validator_for(&schema)
                .map_err(|error| format!("the schema of the tool `{name}` is not valid: {error}")),
            listing: json!({"name": name, "description": description, "inputSchema": schema}),
            handler: Box::new(move |arguments, cx| handler(arguments, cx).boxed()),
        };
        self.0.insert(name.to_owned(), tool);
        self
    }

    /// Adds a tool that runs a program. The properties of `schema` are its placeholders.
    pub fn command(self, name: &str, description: &str, schema: Value, command: CommandLine) -> Self {
        let runner = command.into_runner(&schema);
        self.tool(name, description, schema, move |arguments, _| {
            runner.clone().run(arguments).map_err(|error| error.to_string())
        })
    }
}

#[async_trait]
impl Server for Tools {
    async fn get_metadata(&self, _: &Context) -> Result<Metadata, RpcError> {
        let mut metadata = Metadata::default();
        for tool in self.0.values() {
            tool.schema.as_ref().map_err(RpcError::fault)?;
            metadata.tools.push(tool.listing.clone());
        }
        metadata.capabilities.insert("tools".to_owned(), json!({}));
        Ok(metadata)
    }

    async fn handle_request(&self, mut request: Request, cx: &Context) -> Result<Value, RpcError> {
        if request.method != CALL_TOOL {
            return Err(RpcError::method_not_found(&request.method));
        }
        let name = request.tool().unwrap_or_default();
        let tool = self.0.get(name).ok_or_else(|| RpcError::unknown_tool(name))?;
        let arguments = request
            .params
            .get_mut("arguments")
            .map(Value::take)
            .filter(|given| !given.is_null())
            .unwrap_or_else(|| json!({}));
        // A model can mend its arguments only if it is shown the problem, so that is a result.
        let problem =
            tool.schema.as_ref().map_err(RpcError::fault)?.validate(&arguments).err().map(|error| {
                match error.instance_path().as_str() {
                    "" => format!("Invalid arguments: {error}"),
                    path => format!("Invalid argument {path}: {error}"),
                }
            });
        let outcome = match problem {
            Some(problem) => Err(problem),
            None => (tool.handler)(arguments, cx.clone()).await,
        };
        Ok(match outcome {
            Ok(text) => json!({"content": [{"type": "text", "text": text}]}),
            Err(text) => json!({"content": [{"type": "text", "text": text}], "isError": true}),
        })
    }
}

impl fmt::Debug for Tools {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}
