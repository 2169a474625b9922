//! An `mcp` entry of an agent file, as the agent's runtime uses it.

mod catalog;
mod output;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use holodeck_core::agent::{McpTool, Middleware};
use holodeck_core::mcp_error::failed_call;
use holodeck_core::{
    CancellationToken, Checker, Environment, Notices, Redactor, ToolOutput, ToolSpec,
};
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use self::catalog::Catalog;
use crate::client::allowed_tools;
use crate::middleware::{self, ServerKeys, Setup, TOKEN_VARIABLE};
use crate::wire::protocol::{self, GET_PROMPT};
use crate::wire::{items_of, long_integers};
use crate::{
    Chain, Context, Endpoint, External, McpError, Next, Notification, Request, RpcError, Server,
    mcp_chain,
};

/// Keeps a server that announces a change on every listing from taking a whole core.
const REFRESH_PAUSE: Duration = Duration::from_millis(500);

/// A running server, behind its middleware, with its tools and prompts.
pub struct McpToolbox {
    catalog: Arc<Catalog>,
    /// Where calls enter.
    front: Next,
    external: Arc<External>,
    launch: Arc<Launch>,
    refresher: AbortOnDropHandle<()>,
}

/// What all copies of a server have in common. That includes the state of its middleware.
#[derive(Clone)]
struct Launch {
    tool: McpTool,
    env: Environment,
    setup: Setup,
    middleware: Chain,
    /// One caller, as far as the middleware can tell.
    cx: Context,
    /// What calls pass first, and listings do not.
    outer: Chain,
}

impl McpToolbox {
    /// Starts the server and lists what it offers. Dropping the future stops the server.
    pub async fn start(
        tool: &McpTool,
        base_dir: &Path,
        env: &Environment,
        notices: &Notices,
    ) -> Result<Self, McpError> {
        Self::start_in(None, tool, base_dir, env, notices).await
    }

    /// [`start`](Self::start), with the path of `workspace` for each `{{workspace}}`.
    pub async fn start_in(
        workspace: Option<&Path>,
        tool: &McpTool,
        base_dir: &Path,
        env: &Environment,
        notices: &Notices,
    ) -> Result<Self, McpError> {
        let mut secrets = Endpoint::from_tool(tool, base_dir, env)?.secrets;
        secrets.add(&env.redactor());
        let setup = Setup::new(base_dir, notices, &secrets);
        let mut check = Checker::default();
        let own = build(tool, &setup, &mut check);
        for warning in check.warnings() {
            notices.warn(named(tool, &warning));
        }
        let errors: Vec<_> = check.errors().iter().map(|it| named(tool, it)).collect();
        if !errors.is_empty() {
            return Err(McpError::Config(errors.join("\n")));
        }
        let mut cx = Context::default();
        Arc::make_mut(&mut cx.caller).token = env.secret(TOKEN_VARIABLE);
        let launch = Launch {
            tool: tool.clone(),
            env: env.clone(),
            setup,
            middleware: mcp_chain().then(ServerKeys::of(tool)).then(own),
            cx,
            outer: mcp_chain(),
        };
        let started = Self::launch(Arc::new(launch), workspace).await?;
        if tool.load_tools {
            started.catalog.warn_of_missing_tools(allowed_tools(tool));
        }
        Ok(started)
    }

    /// Starts the server once more, behind the same middleware.
    pub async fn copy(&self, workspace: Option<&Path>) -> Result<Self, McpError> {
        Self::launch(self.launch.clone(), workspace).await
    }

    async fn launch(launch: Arc<Launch>, workspace: Option<&Path>) -> Result<Self, McpError> {
        let Launch {
            tool, env, setup, ..
        } = &*launch;
        let endpoint = Endpoint::from_tool(&tool.in_workspace(workspace), &setup.base_dir, env)?;
        let mut endpoint = endpoint.notices(setup.notices.clone());
        endpoint.secrets.add(&setup.secrets);
        let external = Arc::new(External::new(endpoint));
        let server = launch
            .middleware
            .clone()
            .then(Next::shared(external.clone()));

        let mut cx = launch.cx.clone();
        cx.workspace = workspace.filter(|_| tool.names_workspace()).map(Arc::from);
        let catalog = Arc::new(Catalog::new(
            tool,
            server.clone(),
            cx.clone(),
            setup.clone(),
        ));
        let changed = Arc::new(Notify::new());
        let (stale, wake) = (catalog.stale.clone(), changed.clone());
        server.attach(cx.with_client(move |notification: Notification| {
            let change = protocol::list_change(&notification.method);
            if change.is_some_and(|change| change.capability != "resources") {
                stale.store(true, Ordering::SeqCst);
                wake.notify_one();
            }
        }));
        if let Err(error) = catalog.load().await {
            server.shutdown().await;
            if error.code == RpcError::UNAUTHORIZED || setup.take_failure().is_err() {
                return Err(McpError::Config(named(tool, &error.message)));
            }
            return Err(error.into());
        }

        let watched = catalog.clone();
        let refresher = tokio::spawn(async move {
            loop {
                changed.notified().await;
                watched.refresh().await;
                tokio::time::sleep(REFRESH_PAUSE).await;
            }
        });
        Ok(Self {
            catalog,
            front: launch.outer.clone().then(server),
            external,
            launch,
            refresher: AbortOnDropHandle::new(refresher),
        })
    }

    /// Sends calls through `chain` first, also those of its copies.
    #[must_use]
    pub fn behind(mut self, chain: Chain) -> Self {
        let launch = Arc::make_mut(&mut self.launch);
        launch.outer = chain.clone().then(launch.outer.clone());
        self.front = chain.then(self.front);
        self
    }

    /// From now on the server is pinged at intervals, and restarted without waiting for a call.
    #[doc(hidden)]
    pub fn keep_alive(&self) {
        self.external.keep_alive();
    }

    /// Whether the server is known to be down or stuck.
    #[doc(hidden)]
    pub fn is_down(&self) -> bool {
        self.external.is_down()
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
    pub async fn call(
        &self,
        name: &str,
        arguments: Value,
        cancel: &CancellationToken,
    ) -> ToolOutput {
        let mut call = Request::call_tool(name, arguments);
        if let Some(tool) = self.tools().iter().find(|tool| tool.name == name) {
            long_integers::restore(&mut call, &tool.parameters);
        }
        match self.request(call, cancel).await {
            Ok(result) => output::of_result(&result, &self.catalog.name),
            Err(error) if error.is_fault() => ToolOutput::fault(error.message),
            Err(error) => {
                let data = error.data.map(|data| format!(" {data}"));
                failed_call(
                    Some(error.code),
                    error.message + data.as_deref().unwrap_or(""),
                )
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
        let request = Request::new(GET_PROMPT, json!({"name": name, "arguments": arguments}));
        let result = self.request(request, cancel).await?;
        let message = |message: &Value| {
            let role = message["role"].as_str().unwrap_or("user");
            (role.to_owned(), output::block_text(&message["content"]))
        };
        Ok(items_of(&result["messages"]).iter().map(message).collect())
    }

    /// Stops the server: closes its input, then sends SIGTERM, then SIGKILL.
    pub async fn shutdown(&self) {
        self.catalog.setup.report_idle_mocks();
        self.stop().await;
    }

    /// [`shutdown`](Self::shutdown), while other copies go on.
    pub async fn stop(&self) {
        self.refresher.abort();
        self.catalog.server.shutdown().await;
    }

    async fn request(
        &self,
        request: Request,
        cancel: &CancellationToken,
    ) -> Result<Value, RpcError> {
        let cx = self.catalog.cx.with_cancellation(cancel.clone());
        let work = async {
            let outcome = self.front.handle_request(request, &cx).await;
            // The model's next step must see a tool that this call has added.
            self.catalog.refresh().await;
            outcome
        };
        let outcome = cancel.run_until_cancelled(work).await;
        outcome.unwrap_or_else(|| Err(RpcError::fault("the call was cancelled")))
    }
}

fn named(tool: &McpTool, finding: &str) -> String {
    format!("MCP server `{}`: {finding}", tool.name)
}

/// Checks what can be checked without starting the server.
pub fn check_tool(tool: &McpTool, base_dir: &Path, check: &mut Checker) {
    let mut setup = Setup::new(base_dir, &Notices::default(), &Redactor::default());
    setup.dry_run = true;
    let _ = build(tool, &setup, check);
}

/// All of an agent's conversations share the chain, so no step may count for one of them.
fn build(tool: &McpTool, setup: &Setup, check: &mut Checker) -> Chain {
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
    let steps = if is_recorded {
        &[][..]
    } else {
        &tool.middleware
    };
    middleware::build("middleware", steps, setup, check)
}
