//! An `mcp` entry of an agent file, as the agent's runtime uses it.

mod catalog;
mod output;
mod steps;

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use holodeck_core::agent::McpTool;
use holodeck_core::mcp_error::failed_call;
use holodeck_core::{CancellationToken, Environment, Notices, ToolOutput, ToolSpec};
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use self::catalog::Catalog;
use self::steps::chain_of;
pub use self::steps::check_tool;
use crate::middleware::{self, MockSteps, ServerKeys, Setup, TOKEN_VARIABLE};
use crate::wire::long_integers;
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

impl McpToolbox {
    /// Starts the server and lists what it offers. Dropping the future stops the server.
    pub async fn start(
        tool: &McpTool,
        base_dir: &Path,
        env: &Environment,
        notices: &Notices,
    ) -> Result<Self, McpError> {
        let mut endpoint = Endpoint::from_tool(tool, base_dir, env)?.notices(notices.clone());
        endpoint.secrets.add(&middleware::secrets_of(env));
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
        let catalog = Arc::new(Catalog::new(tool, server, cx, notices, stale));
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
        let mut call = Request::call_tool(name, arguments);
        if let Some(tool) = self.tools().iter().find(|tool| tool.name == name) {
            long_integers::restore(&mut call, &tool.parameters);
        }
        match self.request(call, cancel).await {
            Ok(result) => output::of_result(&result),
            Err(error) if error.is_fault() => ToolOutput::fault(error.message),
            Err(error) => {
                let text = error.data.as_ref().map_or_else(|| error.to_string(), |data| format!("{error} {data}"));
                failed_call(Some(error.code), text)
            }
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

impl fmt::Debug for McpToolbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("McpToolbox").field("name", &self.catalog.name).finish_non_exhaustive()
    }
}
