//! `script`: policy written in Rhai.

mod sandbox;

use std::sync::Arc;

use async_trait::async_trait;
use holodeck_core::Checker;
use holodeck_core::agent::ScriptMiddleware;
use serde_json::{Value, json};

use self::sandbox::{Outcome, Sandbox};
use super::Setup;
use crate::metadata::List;
use crate::{Caller, Context, Metadata, Middleware, Next, Request, RpcError, Server};

const ON_REQUEST: &str = "on_request";
const ON_RESPONSE: &str = "on_response";
const ON_TOOLS: &str = "on_tools";
const HOOKS: [&str; 3] = [ON_REQUEST, ON_RESPONSE, ON_TOOLS];

pub(super) struct Script(Arc<Sandbox>);

impl Script {
    pub(super) fn new(config: &ScriptMiddleware, setup: &Setup<'_>, check: &mut Checker) -> Option<Self> {
        let key = if config.file.is_some() { "script.file" } else { "script.source" };
        let sandbox = Sandbox::load(config, setup).map_err(|problem| check.error(key, problem.to_string())).ok()?;
        Some(Self(Arc::new(sandbox)))
    }

    /// Runs a hook off the threads that serve other clients.
    async fn run(
        &self,
        hook: &'static str,
        mut variables: Vec<(&'static str, Value)>,
        cx: &Context,
    ) -> Result<Outcome, RpcError> {
        variables.push(("caller", describe(&cx.caller)));
        let (sandbox, cancel) = (self.0.clone(), cx.cancel.clone());
        let task = tokio::task::spawn_blocking(move || sandbox.call(hook, &variables, cancel));
        task.await.unwrap_or_else(|_| Err(self.0.failure(hook, "it stopped unexpectedly")))
    }
}

fn describe(caller: &Caller) -> Value {
    json!({"name": caller.name, "address": caller.address, "client": caller.info})
}

#[async_trait]
impl Middleware for Script {
    async fn get_metadata(&self, next: &Next, cx: &Context) -> Result<Metadata, RpcError> {
        let mut metadata = next.get_metadata(cx).await?;
        if self.0.defines(ON_TOOLS) && cx.scope.lists.contains(&List::Tools) {
            let outcome = self.run(ON_TOOLS, vec![("tools", std::mem::take(&mut metadata.tools).into())], cx).await?;
            metadata.tools = match outcome.into_value() {
                Value::Array(tools) if tools.iter().all(Value::is_object) => tools,
                _ => return Err(self.0.failure(ON_TOOLS, "`tools` must stay an array of maps")),
            };
        }
        Ok(metadata)
    }

    async fn handle_request(&self, mut request: Request, next: &Next, cx: &Context) -> Result<Value, RpcError> {
        let as_value = |request: &Request| json!({"method": request.method, "params": request.params});
        if self.0.defines(ON_REQUEST) {
            let mut changed = match self.run(ON_REQUEST, vec![("request", as_value(&request))], cx).await? {
                Outcome::Responded(result) => return Ok(result),
                Outcome::Finished(changed) => changed,
            };
            let method = changed["method"]
                .as_str()
                .ok_or_else(|| self.0.failure(ON_REQUEST, "`request.method` must stay a string"))?;
            request.method = method.to_owned();
            request.params = changed["params"].take();
        }
        let sent = self.0.defines(ON_RESPONSE).then(|| as_value(&request));
        let result = next.handle_request(request, cx).await?;
        match sent.filter(|_| !crate::wire::protocol::needs_input(&result)) {
            Some(sent) => {
                Ok(self.run(ON_RESPONSE, vec![("result", result), ("request", sent)], cx).await?.into_value())
            }
            None => Ok(result),
        }
    }
}
