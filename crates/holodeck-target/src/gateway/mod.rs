//! The gateway, which stands on loopback between programs and their models.
//!
//! A program is given a base URL whose path names its [`Lane`], and a lane serves one turn at a
//! time. So each request is credited to the turn that caused it.

mod api;
mod calls;
mod hidden;
mod port;
mod prompt;
mod relay;
mod route;
mod stream;
mod traffic;
mod upstream;

use std::collections::{BTreeMap, HashMap};
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Arc;

use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::Response;
use holodeck_core::agent::Target;
use holodeck_core::api_items as item;
use holodeck_core::{
    BackendConfig, BackendError, BackendSelector, ErrorKind, MAX_MESSAGE_BYTES, TurnContext,
};
use parking_lot::Mutex;
use tokio_util::task::TaskTracker;

pub(crate) use self::api::tokens;
use self::port::Port;
pub(crate) use self::port::Ports;
use self::relay::{Relay, refusal};
use self::route::{Route, Vendor};
use self::traffic::Traffic;
pub(crate) use self::traffic::{Account, Memory};
use self::upstream::Upstreams;

/// An SDK will not start with no key.
const NO_KEY: &str = "not-needed";
/// These keep frameworks from sending a test's traces to their makers.
const NO_TRACING: [(&str, &str); 3] = [
    ("OPENAI_AGENTS_DISABLE_TRACING", "true"),
    ("CREWAI_DISABLE_TELEMETRY", "true"),
    ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
];

pub(crate) struct Gateway {
    shared: Arc<Shared>,
    port: Arc<Port>,
}

struct Shared {
    upstreams: Arc<Upstreams>,
    /// The turn that each lane is serving. A fixed port has one lane, with no name.
    lanes: Mutex<HashMap<String, Option<Arc<Traffic>>>>,
    has_fixed_port: bool,
    warnings: Mutex<Vec<String>>,
}

/// One address under the gateway.
pub(crate) struct Lane {
    shared: Arc<Shared>,
    name: String,
    base: String,
}

/// A turn whose requests a lane takes, until this is dropped.
pub(crate) struct Watch {
    shared: Arc<Shared>,
    lane: String,
    traffic: Arc<Traffic>,
}

impl Gateway {
    /// `selector` knows the providers.
    pub(crate) async fn start(
        target: &Target,
        config: &BackendConfig,
        selector: &BackendSelector,
        ports: &Ports,
    ) -> Result<Self, BackendError> {
        let port = target.gateway_port.unwrap_or(0);
        let cannot_listen = |error: std::io::Error| {
            let fix = "free it, or choose another `target.gateway_port`";
            let message = format!("the gateway cannot listen on port {port}: {error}; {fix}");
            BackendError::new(ErrorKind::Unreachable, message)
        };
        let shared = Arc::new(Shared {
            upstreams: Arc::new(Upstreams::new(
                selector,
                as_the_program_has_it(target, config),
            )?),
            lanes: Mutex::default(),
            has_fixed_port: port != 0,
            warnings: Mutex::default(),
        });
        let port = ports.listen(port, &shared).await.map_err(cannot_listen)?;
        Ok(Self { shared, port })
    }

    pub(crate) fn lane(&self) -> Lane {
        // No other user of the machine can guess it, and so spend our key.
        let name = match self.shared.has_fixed_port {
            true => String::new(),
            false => ulid::Ulid::generate().to_string(),
        };
        self.shared.lanes.lock().entry(name.clone()).or_default();
        Lane {
            shared: self.shared.clone(),
            base: format!("{}/{name}", self.port.origin),
            name,
        }
    }
}

/// `config` with the program's own variables, so that each key stays with the address that it came with.
fn as_the_program_has_it(target: &Target, config: &BackendConfig) -> BackendConfig {
    let own = target
        .env
        .iter()
        .map(|(name, value)| (&**name, value.expose()));
    let mut variables: BTreeMap<_, _> = config.env.iter().chain(own).collect();
    variables.retain(|_, value| !value.trim().is_empty());
    for names in Vendor::ALL.map(Vendor::address_variables) {
        let written = names
            .into_iter()
            .filter(|name| target.env.contains_key(*name));
        if let Some(address) = written
            .chain(names)
            .find_map(|name| variables.get(name).copied())
        {
            variables.insert(names[0], address);
        }
    }
    let mut own = config.clone();
    own.env = variables.into_iter().collect();
    own
}

impl Lane {
    /// What sends a program's model calls here.
    pub(crate) fn variables(&self) -> Vec<(String, String)> {
        let config = &self.shared.upstreams.config;
        let mut variables = Vec::from(NO_TRACING.map(|(name, value)| (name, value.to_owned())));
        for vendor in Vendor::ALL {
            let base = format!(
                "{}{}",
                self.base,
                if vendor == Vendor::OpenAi { "/v1" } else { "" }
            );
            variables.extend(vendor.address_variables().map(|name| (name, base.clone())));
            if config.is_offline || config.env.secret(vendor.key_variable()).is_none() {
                variables.push((vendor.key_variable(), NO_KEY.to_owned()));
            }
        }
        let exempt = config.env.get("no_proxy").or(config.env.get("NO_PROXY"));
        let exempt = match exempt {
            Some("*") => "*".to_owned(),
            Some(hosts) => format!("{hosts},{}", Ipv4Addr::LOCALHOST),
            None => Ipv4Addr::LOCALHOST.to_string(),
        };
        variables.extend(["no_proxy", "NO_PROXY"].map(|name| (name, exempt.clone())));
        let owned = variables
            .into_iter()
            .map(|(name, value)| (name.to_owned(), value));
        owned.collect()
    }

    /// Credits the lane's requests to the turn of `context`.
    pub(crate) fn watch(
        &self,
        context: &TurnContext,
        memory: Arc<Mutex<Memory>>,
        passthrough: Vec<String>,
        workspace: Option<PathBuf>,
    ) -> Watch {
        let cancel = context.cancellation().child_token();
        let traffic = Arc::new(Traffic {
            context: context.clone().with_cancellation(cancel),
            memory,
            passthrough,
            workspace,
            in_flight: TaskTracker::new(),
            account: Mutex::default(),
        });
        let lanes = &mut self.shared.lanes.lock();
        lanes.insert(self.name.clone(), Some(traffic.clone()));
        Watch {
            shared: self.shared.clone(),
            lane: self.name.clone(),
            traffic,
        }
    }
}

impl Drop for Lane {
    fn drop(&mut self) {
        if !self.shared.has_fixed_port {
            self.shared.lanes.lock().remove(&self.name);
        }
    }
}

impl Watch {
    /// Takes no more requests, and waits for those that have begun, as they are the turn's too.
    pub(crate) async fn finish(self) -> Account {
        self.close();
        self.traffic.in_flight.close();
        let cancel = self.traffic.context.cancellation();
        cancel
            .run_until_cancelled(self.traffic.in_flight.wait())
            .await;
        self.traffic.finish()
    }

    fn close(&self) {
        if let Some(turn) = self.shared.lanes.lock().get_mut(&self.lane) {
            turn.take_if(|traffic| Arc::ptr_eq(traffic, &self.traffic));
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.close();
        self.traffic.context.cancellation().cancel();
    }
}

async fn serve(shared: Arc<Shared>, request: Request) -> Response {
    let rejected = |status, cause: &str| {
        let mut response = refusal(&BackendError::new(ErrorKind::Rejected, cause));
        *response.status_mut() = status;
        response
    };
    let (parts, body) = request.into_parts();
    let whole_path = parts.uri.path().trim_start_matches('/');
    let (lane, path) = match shared.has_fixed_port {
        true => ("", whole_path),
        false => whole_path.split_once('/').unwrap_or((whole_path, "")),
    };
    let turn = shared.lanes.lock().get(lane).map(|turn| {
        let turn = turn.as_ref();
        turn.map(|traffic| (traffic.clone(), traffic.in_flight.token()))
    });
    // A web page can reach a fixed port, and says where it comes from.
    let Some(turn) = turn.filter(|_| !parts.headers.contains_key("origin")) else {
        return rejected(StatusCode::FORBIDDEN, "this address is no program's");
    };
    let Some(route) = Route::find(&parts.method, path) else {
        let request = format!("{} /{path}", parts.method);
        let cause = format!("the gateway refused {request}, which it does not know");
        // SDKs probe with HEAD.
        if parts.method != axum::http::Method::HEAD {
            shared.warn_once(&cause);
        }
        return rejected(StatusCode::NOT_FOUND, &cause);
    };
    let Ok(bytes) = axum::body::to_bytes(body, MAX_MESSAGE_BYTES).await else {
        let cause = format!(
            "a request is cut, or larger than {} MiB",
            MAX_MESSAGE_BYTES >> 20
        );
        turn.inspect(|(traffic, _)| {
            drop(traffic.refuse(BackendError::new(ErrorKind::Rejected, &cause)))
        });
        return rejected(StatusCode::PAYLOAD_TOO_LARGE, &cause);
    };

    let upstreams = shared.upstreams.clone();
    let context = turn.as_ref().map(|(traffic, _)| traffic.context.clone());
    let context = context.unwrap_or_default();
    let answering = async {
        match (route.api, turn) {
            (Some(api), Some((traffic, _in_flight))) => {
                let relay = Relay {
                    upstreams,
                    traffic,
                    route,
                    api,
                    parts,
                    _in_flight,
                };
                relay.run(bytes).await
            }
            (Some(_), None) => {
                let cause = "the program asked a model outside a turn, where no mock or guard would hold, and was refused";
                shared.warn_once(cause);
                Err(BackendError::new(ErrorKind::Rejected, cause))
            }
            (None, turn) => {
                let traffic = turn.as_ref().map(|(traffic, _)| &**traffic);
                relay::pass_plain(&upstreams, route, &parts, bytes, traffic).await
            }
        }
    };
    let answer = context.cancellation().run_until_cancelled(answering).await;
    let answer = answer.unwrap_or_else(|| Err(BackendError::cancelled()));
    answer.unwrap_or_else(|error| refusal(&error))
}

impl Shared {
    fn warn_once(&self, warning: &str) {
        const MAX_WARNINGS: usize = 20;
        let mut given = self.warnings.lock();
        if given.len() < MAX_WARNINGS && !given.iter().any(|it| it == warning) {
            given.push(warning.to_owned());
            self.upstreams.config.notices.warn(warning);
        }
    }
}
