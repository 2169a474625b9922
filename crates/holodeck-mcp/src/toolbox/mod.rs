//! An `mcp` entry of an agent file, as the agent's runtime uses it.

mod output;

use std::collections::HashSet;
use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use holodeck_core::agent::{McpTool, Middleware};
use holodeck_core::{CancellationToken, Checker, Environment, Notices, ToolOutput, ToolSpec};
use serde_json::{Value, json};
use tokio::sync::{Mutex, Notify};
use tokio_util::task::AbortOnDropHandle;

use crate::metadata::{List, name_of};
use crate::middleware::{self, MockSteps, ServerKeys, Setup, TOKEN_VARIABLE};
use crate::sync::{Lock, on_drop};
use crate::wire::protocol::{self, GET_PROMPT};
use crate::{Chain, Context, Endpoint, External, McpError, Next, Notification, Request, RpcError, Server, mcp_chain};

/// Keeps a server that announces a change on every listing from taking a whole core.
const REFRESH_PAUSE: Duration = Duration::from_millis(500);

/// A running server, behind its middleware, with its tools and prompts.
pub struct McpToolbox {
    catalog: Arc<Catalog>,
    /// Where calls enter.
    front: Next,
    refresher: AbortOnDropHandle<()>,
    mocks: MockSteps,
}

struct Catalog {
    name: String,
    server: Next,
    cx: Context,
    notices: Notices,
    lists: &'static [List],
    allowed: Option<Vec<String>>,
    tools: Lock<Arc<[ToolSpec]>>,
    prompts: Lock<Arc<[Value]>>,
    stale: Arc<AtomicBool>,
    refreshing: Mutex<()>,
}

/// Checks what can be checked without starting the server.
pub fn check_tool(tool: &McpTool, base_dir: &Path, check: &mut Checker) {
    let notices = Notices::default();
    let _ = build(tool, &Setup { dry_run: true, ..Setup::new(base_dir, &notices, Vec::new()) }, check);
}

/// All of an agent's conversations share the chain, so no step may count for one of them.
fn build(tool: &McpTool, setup: &Setup<'_>, check: &mut Checker) -> Chain {
    Endpoint::check(tool, check);
    let mut is_recorded = false;
    check.each("middleware", &tool.middleware, |step, check| match step {
        Middleware::Mock(mocks) => check.each("mock", mocks, |mock, check| {
            if mock.times.is_some() {
                check.error("times", "would be used up across all cases here; move this mock to the agent's `mocks`");
            }
        }),
        Middleware::Record(_) | Middleware::Replay(_) => {
            is_recorded = true;
            check
                .error("", "is for `holodeck proxy`; for an agent, run `holodeck test --record DIR` or `--replay DIR`");
        }
        _ => {}
    });
    if is_recorded { mcp_chain() } else { middleware::build("middleware", &tool.middleware, setup, check) }
}

fn chain_of(tool: &McpTool, setup: &Setup<'_>) -> Result<Chain, McpError> {
    let mut check = Checker::default();
    let chain = build(tool, setup, &mut check);
    let named = |finding: &String| format!("MCP server `{}`: {finding}", tool.name);
    check.warnings().iter().for_each(|warning| setup.notices.warn(named(warning)));
    let errors: Vec<_> = check.errors().iter().map(named).collect();
    if errors.is_empty() { Ok(chain) } else { Err(McpError::Config(errors.join("\n"))) }
}

impl McpToolbox {
    /// Starts the server and lists what it offers. Dropping the future stops the server.
    pub async fn start(
        tool: &McpTool,
        base_dir: &Path,
        env: &Environment,
        notices: &Notices,
    ) -> Result<Self, McpError> {
        let mut endpoint = Endpoint::from_tool(tool, base_dir, env)?.notices(notices.clone());
        endpoint.secrets.push(middleware::secrets_of(env));
        let setup = Setup::new(base_dir, notices, endpoint.secrets.clone());
        let chain = chain_of(tool, &setup)?;
        let server = mcp_chain().then(ServerKeys::of(tool)).then(chain).then(External::new(endpoint));

        let (stale, changed) = (Arc::new(AtomicBool::new(false)), Arc::new(Notify::new()));
        let (flag, wake) = (stale.clone(), changed.clone());
        let cx = env.secret(TOKEN_VARIABLE).into_iter().fold(Context::default(), |cx, token| cx.with_token(token));
        server.attach(cx.with_client(move |notification: Notification| {
            if protocol::list_change(&notification.method).is_some_and(|change| change.capability != "resources") {
                flag.store(true, Ordering::SeqCst);
                wake.notify_one();
            }
        }));
        let catalog = Arc::new(Catalog {
            name: tool.name.clone(),
            server,
            cx,
            notices: notices.clone(),
            lists: match (tool.load_tools, tool.load_prompts) {
                (true, true) => &[List::Tools, List::Prompts],
                (true, false) => List::Tools.alone(),
                (false, true) => List::Prompts.alone(),
                (false, false) => &[],
            },
            allowed: crate::client::allowed_tools(tool),
            tools: Lock::default(),
            prompts: Lock::default(),
            stale,
            refreshing: Mutex::new(()),
        });
        if let Err(error) = catalog.load().await {
            catalog.server.shutdown().await;
            return Err(match error.code == RpcError::UNAUTHORIZED || setup.findings.take().is_err() {
                true => McpError::Config(format!("MCP server `{}`: {error}", tool.name)),
                false => error.into(),
            });
        }
        catalog.warn_of_missing_tools();

        let watched = catalog.clone();
        let refresher = tokio::spawn(async move {
            loop {
                changed.notified().await;
                watched.refresh().await;
                tokio::time::sleep(REFRESH_PAUSE).await;
            }
        });
        Ok(Self {
            front: catalog.server.clone(),
            catalog,
            refresher: AbortOnDropHandle::new(refresher),
            mocks: setup.mocks,
        })
    }

    /// Sends calls through `chain` first.
    #[must_use]
    pub fn behind(self, chain: Chain) -> Self {
        Self { front: chain.then(self.front), ..self }
    }

    /// The tools under the server's own names. It is the same `Arc` until the list changes.
    pub fn tools(&self) -> Arc<[ToolSpec]> {
        self.catalog.tools.lock().clone()
    }

    /// The prompts as the server lists them, with `name`, `description` and `arguments`.
    pub fn prompts(&self) -> Arc<[Value]> {
        self.catalog.prompts.lock().clone()
    }

    /// Calls a tool, once.
    pub async fn call(&self, name: &str, arguments: Value, cancel: &CancellationToken) -> ToolOutput {
        match self.request(Request::call_tool(name, arguments), cancel).await {
            Ok(result) => output::of_result(&result),
            Err(error) if error.is_fault() => ToolOutput::fault(error.message),
            Err(error) => ToolOutput::error(match &error.data {
                Some(data) => format!("{error} {data}"),
                None => error.message,
            }),
        }
    }

    /// Fills in a prompt, and gives the role and the text of each of its messages.
    pub async fn prompt(
        &self,
        name: &str,
        arguments: Value,
        cancel: &CancellationToken,
    ) -> Result<Vec<(String, String)>, RpcError> {
        let result =
            self.request(Request::new(GET_PROMPT, json!({"name": name, "arguments": arguments})), cancel).await?;
        let message = |message: &Value| {
            (message["role"].as_str().unwrap_or("user").to_owned(), output::block_text(&message["content"]))
        };
        Ok(result["messages"].as_array().into_iter().flatten().map(message).collect())
    }

    /// Stops the server: closes its input, then sends SIGTERM, then SIGKILL.
    pub async fn shutdown(&self) {
        self.refresher.abort();
        self.mocks.report_idle();
        self.catalog.server.shutdown().await;
    }

    async fn request(&self, request: Request, cancel: &CancellationToken) -> Result<Value, RpcError> {
        let cx = self.catalog.cx.with_cancellation(cancel.clone());
        let work = async {
            let outcome = self.front.handle_request(request, &cx).await;
            // The model's next step must see a tool that this call has added.
            self.catalog.refresh().await;
            outcome
        };
        cancel.run_until_cancelled(work).await.unwrap_or_else(|| Err(RpcError::fault("the call was cancelled")))
    }
}

impl Catalog {
    async fn refresh(&self) {
        let _one_at_a_time = self.refreshing.lock().await;
        if !self.stale.swap(false, Ordering::SeqCst) {
            return;
        }
        let if_cancelled = on_drop(|| self.stale.store(true, Ordering::SeqCst));
        let outcome = self.load().await;
        if_cancelled.disarm();
        if let Err(error) = outcome {
            self.notices.warn(format!(
                "the changed lists of MCP server `{}` could not be read, so the old ones stay: {error}",
                self.name
            ));
        }
    }

    async fn load(&self) -> Result<(), RpcError> {
        let mut metadata = self.server.get_metadata(&self.cx.with_lists(self.lists)).await?;
        if self.lists.contains(&List::Prompts) {
            match metadata.take(List::Prompts) {
                Ok((prompts, _)) => *self.prompts.lock() = prompts.into(),
                Err(error) if error.code == RpcError::METHOD_NOT_FOUND => {}
                Err(error) => {
                    self.notices.warn(format!("MCP server `{}` did not list its prompts: {error}", self.name))
                }
            }
        }
        if self.lists.contains(&List::Tools) {
            let (tools, _) = metadata.take(List::Tools).map_err(|error| {
                if error.is_fault() {
                    error
                } else {
                    RpcError::fault(format!("MCP server `{}` did not list its tools: {error}", self.name))
                }
            })?;
            let specs = self.specs(&tools);
            let mut current = self.tools.lock();
            if **current != *specs {
                *current = specs.into();
            }
        }
        Ok(())
    }

    fn specs(&self, tools: &[Value]) -> Vec<ToolSpec> {
        let mut seen = HashSet::new();
        let mut specs = Vec::new();
        for tool in tools {
            let name = name_of(tool);
            if name.is_empty() || !seen.insert(name) {
                self.notices.warn(format!(
                    "MCP server `{}` lists a tool with the empty or repeated name {name:?}, which is left out",
                    self.name
                ));
            } else {
                let description = tool["description"].as_str().or(tool["title"].as_str()).unwrap_or_default();
                let schema = tool.get("inputSchema").filter(|schema| schema.is_object()).cloned();
                specs.push(ToolSpec::new(name, description, schema.unwrap_or_else(|| json!({"type": "object"}))));
            }
        }
        specs
    }

    fn warn_of_missing_tools(&self) {
        if !self.lists.contains(&List::Tools) {
            return;
        }
        let tools = self.tools.lock().clone();
        for name in self.allowed.iter().flatten().filter(|name| !tools.iter().any(|tool| tool.name == **name)) {
            self.notices.warn(format!(
                "MCP server `{}` has no tool `{name}`, which its `config.allowed_tools` names",
                self.name
            ));
        }
        if tools.is_empty() && self.allowed.is_none() {
            self.notices
                .warn(format!("MCP server `{}` offers no tools. If that is right, set `load_tools: false`", self.name));
        }
    }
}

impl fmt::Debug for McpToolbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("McpToolbox").field("name", &self.catalog.name).finish_non_exhaustive()
    }
}
