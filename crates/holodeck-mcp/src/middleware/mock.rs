//! `mock`: answers tool calls in place of the server.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use hashlink::LruCache;
use holodeck_core::agent::{Middleware as Config, Mock};
use holodeck_core::{CallStatus, Checker, Notices, ToolOutput, nearest};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::Findings;
use super::patterns::{Patterns, called_tool};
use crate::caller::{ClientKey, MAX_CLIENTS};
use crate::metadata::{List, name_of};
use crate::mocking::{ActiveMocks, Rules};
use crate::{Context, McpError, Metadata, Middleware, Next, Request, RpcError, Server};

/// Answers each tool call that one of `mocks` matches, so that it never reaches the server.
/// While one of them names no tool of the server, every call and list fails.
pub fn mock<I: IntoIterator<Item = Mock>>(mocks: I) -> Result<impl Middleware + use<I>, McpError> {
    let (mocks, mut check) = (Vec::from_iter(mocks), Checker::default());
    Config::Mock(mocks.clone()).check(&mut check);
    let step = MockStep::new(&mocks, &Notices::default(), &Arc::default(), &mut check);
    let errors = check.errors();
    if errors.is_empty() { Ok(step) } else { Err(McpError::Config(errors.join("\n"))) }
}

pub(super) struct MockStep(pub(super) Arc<Mocks>);

pub(crate) struct Mocks {
    rules: Rules,
    /// The `tool` of each rule, as written and compiled.
    tools: Vec<(String, Patterns)>,
    clients: Mutex<LruCache<ClientKey, Arc<ActiveMocks>>>,
    /// The `outputSchema` of each tool that has been listed, or null.
    listed: Mutex<HashMap<String, Value>>,
    names_are_known: AtomicBool,
    next: OnceLock<Next>,
    notices: Notices,
    findings: Arc<Findings>,
}

impl MockStep {
    pub(super) fn new(mocks: &[Mock], notices: &Notices, findings: &Arc<Findings>, check: &mut Checker) -> Self {
        Self(Arc::new(Mocks {
            rules: Rules::compile("mock", mocks, check),
            tools: mocks.iter().map(|mock| (mock.tool.clone(), Patterns::new([&mock.tool]))).collect(),
            clients: Mutex::new(LruCache::new(MAX_CLIENTS)),
            listed: Mutex::default(),
            names_are_known: AtomicBool::new(mocks.is_empty()),
            next: OnceLock::new(),
            notices: notices.clone(),
            findings: findings.clone(),
        }))
    }
}

impl Mocks {
    /// Checks the names ahead of the first client. An `auth` further in leaves that to the client.
    pub(crate) async fn check_early(&self, cx: &Context) {
        if let Some(next) = self.next.get() {
            let _ = self.check_names(next, cx).await;
        }
    }

    /// Warns of each mock that has answered no call.
    pub(crate) fn report_idle(&self) {
        for (index, tool) in self.rules.never_answered() {
            self.notices.warn(format!("`mock[{index}]`, of `{tool}`, answered no call"));
        }
    }

    /// A misspelt name would let calls through to the real tool.
    async fn check_names(&self, next: &Next, cx: &Context) -> Result<(), RpcError> {
        if self.names_are_known.load(Ordering::Relaxed) {
            return Ok(());
        }
        let metadata = self.list(next, cx).await?;
        let names: Vec<_> = metadata.tools.iter().map(name_of).collect();
        let unused = self.tools.iter().find(|(_, tool)| !tool.unused(&names, &metadata.other_names).is_empty());
        if let Some((tool, _)) = unused {
            let fix =
                nearest(tool, &names).map_or("correct or remove it".into(), |name| format!("did you mean `{name}`?"));
            return Err(self.findings.fail(McpError::Config, format!("`{tool}` under `mock` matches no tool; {fix}")));
        }
        self.names_are_known.store(true, Ordering::Relaxed);
        Ok(())
    }

    async fn list(&self, next: &Next, cx: &Context) -> Result<Metadata, RpcError> {
        let mut metadata = next.get_metadata(&cx.with_lists(List::Tools.alone())).await?;
        metadata.tools = metadata.take(List::Tools)?.0;
        let schemas = metadata.tools.iter().map(|tool| (name_of(tool).to_owned(), tool["outputSchema"].clone()));
        self.listed.lock().extend(schemas);
        Ok(metadata)
    }

    /// Fails for a tool that does not exist, which a glob must not bring into being.
    async fn output_schema(&self, name: &str, next: &Next, cx: &Context) -> Result<Value, RpcError> {
        let is_listed = self.listed.lock().contains_key(name);
        if !is_listed {
            self.list(next, cx).await?;
        }
        self.listed.lock().get(name).cloned().ok_or_else(|| RpcError::unknown_tool(name))
    }

    fn of_client(&self, cx: &Context) -> Arc<ActiveMocks> {
        let (mut clients, key) = (self.clients.lock(), cx.caller.client_key());
        let active = clients.remove(&key).unwrap_or_else(|| self.rules.activate());
        clients.insert(key, active.clone());
        active
    }
}

#[async_trait]
impl Middleware for MockStep {
    async fn get_metadata(&self, next: &Next, cx: &Context) -> Result<Metadata, RpcError> {
        self.0.check_names(next, cx).await?;
        next.get_metadata(cx).await
    }

    async fn handle_request(&self, request: Request, next: &Next, cx: &Context) -> Result<Value, RpcError> {
        let Self(mocks) = self;
        let Some(name) = called_tool(&request)? else { return next.handle_request(request, cx).await };
        mocks.check_names(next, cx).await?;
        let mut positions = Vec::new();
        for (index, (_, tool)) in mocks.tools.iter().enumerate() {
            if tool.match_call(&request, next, cx).await? {
                positions.push(index);
            }
        }
        if !positions.is_empty() {
            let schema = mocks.output_schema(name, next, cx).await?;
            let active = mocks.of_client(cx);
            if let Some(rule) = active.claim_among(positions, request.arguments())
                && let Some(output) = rule.answer(&cx.cancel).await
            {
                return result_of(output, &schema);
            }
        }
        next.handle_request(request, cx).await
    }

    fn attach(&self, next: &Next, clients: Context) {
        let _ = self.0.next.set(next.clone());
        next.attach(clients);
    }
}

fn result_of(output: ToolOutput, schema: &Value) -> Result<Value, RpcError> {
    let mut result = json!({"content": [{"type": "text", "text": output.text}]});
    match output.status {
        CallStatus::Fault => return Err(RpcError::fault(output.text)),
        _ if output.is_error() => result["isError"] = true.into(),
        // Clients refuse a result without it from a tool that has an `outputSchema`.
        _ if schema.is_object() => result["structuredContent"] = structured(&output.text, schema),
        _ => {}
    }
    Ok(result)
}

/// SDKs give a plain value a schema with one property, so a mock may leave that wrapper out.
fn structured(text: &str, schema: &Value) -> Value {
    let read = |schema: &Value| {
        serde_json::from_str::<Value>(text).ok().filter(|_| schema["type"] != "string").unwrap_or_else(|| text.into())
    };
    let whole = read(schema);
    match schema["properties"].as_object().filter(|all| all.len() == 1).and_then(|all| all.iter().next()) {
        Some((key, inner)) if whole.get(key).is_none() && (!whole.is_object() || key == "result") => {
            json!({key: read(inner)})
        }
        _ => whole,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn structured_content_takes_the_shape_of_the_output_schema() {
        let wrapper = |kind| json!({"type": "object", "properties": {"result": {"type": kind}}});
        for (text, schema, expected) in [
            ("5", wrapper("string"), json!({"result": "5"})),
            ("5", wrapper("integer"), json!({"result": 5})),
            (r#"{"a":1}"#, wrapper("object"), json!({"result": {"a": 1}})),
            (r#"{"result":1}"#, wrapper("integer"), json!({"result": 1})),
            (r#"{"a":1}"#, json!({"type": "object", "properties": {"a": {}, "b": {}}}), json!({"a": 1})),
        ] {
            assert_eq!(structured(text, &schema), expected, "{text}");
        }
    }
}
