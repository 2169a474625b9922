//! A server's life: start, serve, drain.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use holodeck_core::{BackendSelector, CancellationToken, Masking, Notice, Notices, Project, Redactor};
use holodeck_mcp::{HttpListener, HttpRoute};
use holodeck_runtime::{AgentRuntime, StartOptions};
use tokio::sync::mpsc;

use crate::http::{self, App, Connections, Gate, Origins};
use crate::indexes::{Indexes, Job};
use crate::protocols::{ag_ui, mcp, openai, rest};
use crate::service::Service;
use crate::store::StoreConfig;
use crate::tokens::{self, Tokens};
use crate::{Limits, Protocol, ServeError, Settings};

/// How long clients have to read the end of their answers when the server stops.
const CLOSE_LIMIT: Duration = Duration::from_secs(5);

/// An agent that is ready, and has its port.
pub struct Server<'a> {
    app: Arc<App>,
    listener: HttpListener,
    origins: Origins,
    jobs: mpsc::UnboundedReceiver<Job>,
    selector: &'a BackendSelector,
    options: StartOptions,
}

impl<'a> Server<'a> {
    /// Takes the port, opens the store and starts the agent, so that the quickest to fail comes first.
    pub async fn start(
        settings: Settings,
        project: Project,
        selector: &'a BackendSelector,
        options: StartOptions,
        notices: Notices,
    ) -> Result<Self, ServeError> {
        let (project, tokens) = Tokens::from_env(&project.env).map(|tokens| (Arc::new(project), tokens))?;
        let store = StoreConfig::new(settings.store.as_ref(), &project, &notices)?;
        let mut redactor = Redactor::new(tokens.secrets().map(str::to_owned).chain(store.password()));
        redactor.add(project.redactor());
        let notices = masked(notices, redactor.clone());
        // A token in a reply may be meant for the client.
        let redactor = redactor.masking(Masking::Known);

        let listener = listen(&settings, &tokens).await?;
        let origins = Origins::new(listener.address(), &settings.cors_origins)?;
        warn(&settings, listener.address(), &project, &tokens, &store, &notices);
        let store = store.open(&project, settings.limits, &notices).await?;
        let runtime = AgentRuntime::start(&project, selector, &notices, &options).await?;

        let (indexes, jobs) = Indexes::new(&project.agent.tools, options.ingest.force);
        let service =
            Service::new(project, runtime, store, settings.limits, redactor, options.telemetry.clone(), notices);
        let app =
            App { service: Arc::new(service), protocol: settings.protocol, tokens, indexes, started: Instant::now() };
        Ok(Self { app: Arc::new(app), listener, origins, jobs, selector, options })
    }

    /// Where the protocol's clients connect.
    pub fn url(&self) -> String {
        let path = match self.app.protocol {
            Protocol::AgUi => ag_ui::PATH.to_owned(),
            Protocol::Rest => format!("/agent/{}/chat", crate::path_segment(self.app.service.name())),
            Protocol::OpenAi => "/v1".to_owned(),
            Protocol::Mcp => mcp::PATH.to_owned(),
        };
        format!("http://{}{path}", self.listener.address())
    }

    /// Serves until `stop` is cancelled and the turns in flight have ended.
    pub async fn run(self, stop: &CancellationToken) {
        let Self { app, listener, origins, jobs, selector, options } = self;
        let (service, connections) = (&app.service, Connections::new(app.service.max_turns));
        let mut mcp = None;
        let routes: Router<Arc<App>> = match app.protocol {
            Protocol::AgUi => ag_ui::routes(),
            Protocol::Rest => rest::routes(),
            Protocol::OpenAi => openai::routes(),
            Protocol::Mcp => {
                let route = HttpRoute::new(mcp::service(&app, &options.telemetry));
                mcp::routes(mcp.insert(route).clone(), connections.closing())
            }
        };
        let router = http::router(routes, Gate::new(app.clone(), origins));
        let background = async {
            let sessions = futures::future::OptionFuture::from(mcp.as_ref().map(HttpRoute::expire_sessions));
            let indexing = stop.run_until_cancelled(app.indexes.work(jobs, service, selector, options));
            tokio::join!(connections.accept(listener, router), service.store.maintain(), sessions, indexing)
        };
        // The port stays open meanwhile, so that `/ready` can say no.
        let drained = async {
            stop.cancelled().await;
            service.drain().await;
        };
        tokio::select! {
            _ = background => {}
            () = drained => {}
        }
        connections.close(CLOSE_LIMIT).await;
        service.runtime().shutdown().await;
    }
}

async fn listen(Settings { host, port, no_auth, .. }: &Settings, tokens: &Tokens) -> Result<HttpListener, ServeError> {
    let found = tokio::net::lookup_host((host.trim_matches(['[', ']']), *port)).await;
    let address = found.ok().and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6));
    let address = address.ok_or_else(|| {
        ServeError::Config(format!("--host is `{host}`, which is no address; write one such as 127.0.0.1 or 0.0.0.0"))
    })?;
    if tokens.is_empty() && !no_auth && !is_loopback(address) {
        return Err(ServeError::Config(format!(
            "anyone who can reach {address} could use this agent and its tools; set {} to ask for a bearer token, \
             or pass --no-auth if something else controls access",
            tokens::VARIABLE
        )));
    }
    HttpListener::bind(address).map_err(|error| {
        ServeError::Unavailable(format!("cannot listen on {address}: {error}; choose another --port or --host"))
    })
}

fn is_loopback(address: SocketAddr) -> bool {
    address.ip().to_canonical().is_loopback()
}

fn warn(
    settings: &Settings,
    address: SocketAddr,
    project: &Project,
    tokens: &Tokens,
    store: &StoreConfig,
    notices: &Notices,
) {
    let fix = format!("set {} to ask for a bearer token", tokens::VARIABLE);
    if settings.no_auth && !tokens.is_empty() {
        notices.warn(format!("`--no-auth` has no effect: {} is set, so clients need a token", tokens::VARIABLE));
    } else if settings.no_auth && is_loopback(address) {
        notices.warn("`--no-auth` has no effect: no token is needed on loopback");
    } else if settings.no_auth {
        notices.warn(format!("with `--no-auth`, anyone who can reach {address} can use this agent and its tools"));
    }
    if tokens.is_empty() && settings.cors_origins.iter().any(|origin| origin.trim() == "*") {
        notices.warn(format!("with `--cors-origins *` any web page can use this agent and its tools; {fix}"));
    }
    if !project.agent.mocks.is_empty() {
        notices
            .warn("the agent's `mocks` answer its clients' tool calls too; move them into test cases before it ships");
    }
    if settings.protocol == Protocol::OpenAi && !store.is_memory() {
        notices.warn("the store has no effect with `--protocol openai`, whose clients send the history");
    }
    let limits = settings.limits;
    let bounds_history = limits.history_bytes / (1024 * 1024) != Limits::HISTORY_MIB as usize;
    if settings.protocol == Protocol::OpenAi {
        for (flag, is_changed) in [
            ("--max-conversations", limits.conversations != Limits::CONVERSATIONS as usize),
            ("--idle-timeout", limits.idle.as_secs() != u64::from(Limits::IDLE_SECONDS)),
            ("--max-history-mib", bounds_history),
        ] {
            if is_changed {
                notices
                    .warn(format!("`{flag}` has no effect with `--protocol openai`, whose clients send the history"));
            }
        }
    } else if bounds_history && !store.is_memory() {
        notices.warn("`--max-history-mib` has no effect: the conversations are in PostgreSQL, not in memory");
    }
}

fn masked(notices: Notices, redactor: Redactor) -> Notices {
    Notices::new(move |notice| match notice {
        Notice::Warning(text) => notices.warn(redactor.text(&text)),
        Notice::Progress { label, done, total, .. } => notices.progress(label, done, total),
        _ => {}
    })
}
