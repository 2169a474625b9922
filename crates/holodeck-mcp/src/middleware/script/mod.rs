//! `script`: policy written in Rhai.

mod sandbox;

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use async_trait::async_trait;
use holodeck_core::Checker;
use holodeck_core::agent::ScriptMiddleware;
use serde_json::{Value, json};

use self::sandbox::{Outcome, Sandbox};
use super::Setup;
use crate::metadata::List;
use crate::wire::protocol::needs_input;
use crate::{Context, Metadata, Middleware, Next, Request, RpcError, Server};

const ON_REQUEST: &str = "on_request";
const ON_RESPONSE: &str = "on_response";
const ON_TOOLS: &str = "on_tools";
const HOOKS: [&str; 3] = [ON_REQUEST, ON_RESPONSE, ON_TOOLS];

pub(super) struct Script(Arc<Sandbox>);

impl Script {
    pub(super) fn new(
        config: &ScriptMiddleware,
        setup: &Setup,
        check: &mut Checker,
    ) -> Option<Self> {
        let key = config
            .file
            .as_ref()
            .map_or("script.source", |_| "script.file");
        let sandbox = Sandbox::load(config, setup).map_err(|why| check.error(key, why.to_string()));
        Some(Self(Arc::new(sandbox.ok()?)))
    }

    /// Runs a hook off the threads that serve other clients.
    async fn run(
        &self,
        hook: &'static str,
        mut variables: Vec<(&'static str, Value)>,
        cx: &Context,
    ) -> Result<Outcome, RpcError> {
        let who = &cx.caller;
        let caller = json!({"name": who.name, "address": who.address, "client": who.info});
        variables.push(("caller", caller));
        let (sandbox, cancel) = (self.0.clone(), cx.cancel.clone());
        let task = tokio::task::spawn_blocking(move || sandbox.call(hook, &variables, cancel));
        let crashed = |_| self.0.failure(hook, "it stopped unexpectedly");
        task.await.map_err(crashed)?
    }
}

#[async_trait]
impl Middleware for Script {
    async fn get_metadata(&self, next: &Next, cx: &Context) -> Result<Metadata, RpcError> {
        let mut metadata = next.get_metadata(cx).await?;
        if self.0.defines(ON_TOOLS) && cx.lists.contains(&List::Tools) {
            let variables = vec![("tools", std::mem::take(&mut metadata.tools).into())];
            let (Continue(tools) | Break(tools)) = self.run(ON_TOOLS, variables, cx).await?;
            let problem = "`tools` must stay an array of maps";
            metadata.tools = match tools {
                Value::Array(tools) if tools.iter().all(Value::is_object) => tools,
                _ => return Err(self.0.failure(ON_TOOLS, problem)),
            };
        }
        Ok(metadata)
    }

    async fn handle_request(
        &self,
        mut request: Request,
        next: &Next,
        cx: &Context,
    ) -> Result<Value, RpcError> {
        let as_value =
            |request: &Request| json!({"method": request.method, "params": request.params});
        if self.0.defines(ON_REQUEST) {
            let variables = vec![("request", as_value(&request))];
            let mut changed = match self.run(ON_REQUEST, variables, cx).await? {
                Break(result) => return Ok(result),
                Continue(changed) => changed,
            };
            let Some(method) = changed["method"].as_str() else {
                let problem = "`request.method` must stay a string";
                return Err(self.0.failure(ON_REQUEST, problem));
            };
            request.method = method.to_owned();
            request.params = changed["params"].take();
        }
        let sent = self.0.defines(ON_RESPONSE).then(|| as_value(&request));
        let result = next.handle_request(request, cx).await?;
        let Some(sent) = sent.filter(|_| !needs_input(&result)) else {
            return Ok(result);
        };
        let variables = vec![("result", result), ("request", sent)];
        let (Continue(result) | Break(result)) = self.run(ON_RESPONSE, variables, cx).await?;
        Ok(result)
    }
}
