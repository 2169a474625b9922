use std::time::Instant;

use holodeck_mcp::{
    Chain, Context, Middleware, Next, Request, RpcError, Server, async_trait, mcp_chain,
};
use holodeck_telemetry::{KeyValue, Measure, SpanKind, Telemetry, names};
use serde_json::Value;

use super::text;

/// Methods that become a metric's label. A client may send any other.
const KNOWN_PREFIXES: [&str; 6] = [
    "tools/",
    "prompts/",
    "resources/",
    "completion/",
    "logging/",
    "tasks/",
];

/// Middleware that gives each MCP request a span, and passes it on as `_meta.traceparent`.
pub struct McpSpans {
    telemetry: Telemetry,
    /// The server that is called; `None` when we are the server.
    server: Option<String>,
}

impl McpSpans {
    /// For requests to `server`. The chain is empty while telemetry is off.
    pub fn client(telemetry: &Telemetry, server: &str) -> Chain {
        Self::chain(telemetry.clone(), Some(server.to_owned()))
    }

    /// For requests from clients, whose trace it continues.
    pub fn server(telemetry: &Telemetry) -> Chain {
        Self::chain(telemetry.clone(), None)
    }

    fn chain(telemetry: Telemetry, server: Option<String>) -> Chain {
        if telemetry.is_enabled() {
            mcp_chain().then(Self { telemetry, server })
        } else {
            mcp_chain()
        }
    }
}

#[async_trait]
impl Middleware for McpSpans {
    async fn handle_request(
        &self,
        mut request: Request,
        next: &Next,
        cx: &Context,
    ) -> Result<Value, RpcError> {
        let (kind, measure) = match self.server {
            Some(_) => (SpanKind::Client, Measure::McpClient),
            None => (SpanKind::Server, Measure::McpServer),
        };
        let (method, params) = (request.method.as_str(), &request.params);
        let target = match method {
            "tools/call" => params["name"].as_str().map(|name| (names::TOOL_NAME, name)),
            "prompts/get" => params["name"]
                .as_str()
                .map(|name| (names::PROMPT_NAME, name)),
            _ => None,
        };
        let name = target.map_or_else(|| method.to_owned(), |(_, name)| format!("{method} {name}"));
        let meta = |key| params["_meta"][key].as_str();
        let caller =
            meta("traceparent").map(|parent| (parent, meta("tracestate").unwrap_or_default()));
        let span = self.telemetry.start(format_args!("{name}"), kind, caller);

        let is_known = KNOWN_PREFIXES
            .iter()
            .any(|prefix| method.starts_with(prefix));
        let label = if is_known { method } else { "_OTHER" };
        let mut labels = vec![text(names::MCP_METHOD, label)];
        labels.extend(self.server.as_ref().map(|it| text(names::MCP_SERVER, it)));
        let target = target.map(|(key, name)| text(key, name));
        span.set(labels.iter().chain(&target).cloned());
        let takes_keys = |part: &Value| part.is_null() || part.is_object();
        let takes_meta = takes_keys(params) && takes_keys(&params["_meta"]);
        if let Some(traceparent) = span.traceparent().filter(|_| takes_meta) {
            request.params["_meta"]["traceparent"] = traceparent.into();
        }

        let started = Instant::now();
        let outcome = span.around(next.handle_request(request, cx)).await;
        // A server's own words may quote the conversation, so they stay out.
        let failure = match &outcome {
            Ok(result) if result["isError"] == true => {
                Some(("tool_error".to_owned(), "the tool answered with an error"))
            }
            Ok(_) => None,
            Err(error) if error.is_fault() => {
                Some(("server_fault".to_owned(), "the server could not answer"))
            }
            Err(error) => {
                span.set([KeyValue::new(names::RPC_STATUS, error.code.to_string())]);
                Some((error.code.to_string(), "the server answered with an error"))
            }
        };
        if let Some((kind, cause)) = failure {
            span.fail(&kind, cause);
            labels.push(KeyValue::new(names::ERROR_TYPE, kind));
        }
        // The name of a refused request may be one that the client made up.
        labels.extend(target.filter(|_| outcome.is_ok()));
        self.telemetry
            .measure(measure, started.elapsed().as_secs_f64(), labels);
        span.end();
        outcome
    }
}
