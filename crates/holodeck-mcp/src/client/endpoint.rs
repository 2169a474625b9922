use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use encoding_rs::Encoding;
use holodeck_core::http_client::client_for;
use holodeck_core::process::Program;
use holodeck_core::{Environment, Notices, Redactor, is_masked_variable, is_secret_name};
use reqwest::ClientBuilder;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use url::Url;

use super::oauth::Auth;
use crate::{McpError, RpcError};

/// Where an [`External`](crate::External) server is, and how to reach it.
#[derive(Clone)]
pub struct Endpoint {
    pub(super) name: String,
    pub(super) address: Address,
    pub(super) headers: HeaderMap,
    pub(super) oauth: Option<Arc<Auth>>,
    /// The encoding of a process's streams, if it is not UTF-8.
    pub(super) encoding: Option<&'static Encoding>,
    pub(super) request_timeout: Option<Duration>,
    pub(super) connect_timeout: Duration,
    pub(super) idle_timeout: Option<Duration>,
    pub(super) terminate_on_close: bool,
    pub(super) notices: Notices,
    pub(crate) secrets: Redactor,
    pub(crate) stderr: Option<LineSink>,
}

pub(crate) type LineSink = Arc<dyn Fn(&str) + Send + Sync>;

#[derive(Clone)]
pub(super) enum Address {
    Stdio(Program),
    Http(Url),
    Sse(Url),
    WebSocket(Url),
}

impl Endpoint {
    pub(super) fn new(name: String, address: Address) -> Self {
        Self {
            name,
            address,
            headers: HeaderMap::new(),
            oauth: None,
            encoding: None,
            request_timeout: None,
            connect_timeout: Duration::from_secs(30),
            idle_timeout: None,
            terminate_on_close: true,
            notices: Notices::default(),
            secrets: Redactor::default(),
            stderr: None,
        }
    }

    /// A program that speaks MCP on its standard streams. Of this process's variables it gets
    /// only those that any program needs, such as `PATH` and `HOME`.
    pub fn command(
        program: impl Into<PathBuf>,
        args: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Self {
        let program = Program::new(program, args, &Environment::from_process());
        let name = program.command.display().to_string();
        Self::new(name, Address::Stdio(program))
    }

    /// A Streamable HTTP server at an `http` or `https` URL, or a WebSocket server at a `ws`
    /// or `wss` one.
    pub fn url(url: &str) -> Result<Self, McpError> {
        let url = parse(url, &["http", "https", "ws", "wss"])?;
        let name = url.origin().ascii_serialization();
        Ok(match url.scheme() {
            "ws" | "wss" => Self::new(name, Address::WebSocket(url)),
            _ => Self::new(name, Address::Http(url)),
        })
    }

    /// Gives a [`command`](Self::command) a variable. If its name is a secret's, its value is masked in errors.
    #[must_use]
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        let (name, value) = (name.into(), value.into());
        if is_secret_name(&name) && is_masked_variable(&name, &value) {
            self.secrets.add(&Redactor::new([&value]));
        }
        if let Address::Stdio(program) = &mut self.address {
            program.env.insert(name, value);
        }
        self
    }

    /// Sends a header with every request to a URL. Its value is masked in errors.
    pub fn header(mut self, name: &str, value: &str) -> Result<Self, McpError> {
        let invalid = |part| {
            McpError::Config(format!(
                "the header {name:?} has a character in its {part} that HTTP does not allow"
            ))
        };
        // A server may echo the token of `Bearer TOKEN` alone.
        self.secrets
            .add(&Redactor::new(value.split_whitespace().last()));
        let mut value = HeaderValue::from_str(value.trim()).map_err(|_| invalid("value"))?;
        value.set_sensitive(true);
        let name = HeaderName::try_from(name).map_err(|_| invalid("name"))?;
        self.headers.insert(name, value);
        Ok(self)
    }

    /// Sets where warnings go, such as the one for a restart.
    #[must_use]
    pub fn notices(mut self, notices: Notices) -> Self {
        self.notices = notices;
        self
    }

    /// Fails if it is plain without trying that the server cannot start.
    pub(crate) fn check_program(&self) -> Result<(), RpcError> {
        if let Address::Stdio(program) = &self.address
            && let Err(cause) = program.locate()
        {
            let message = format!("MCP server `{}` cannot start: {cause}", self.name);
            return Err(RpcError::fault(message));
        }
        Ok(())
    }

    pub(super) fn is_process(&self) -> bool {
        matches!(self.address, Address::Stdio(_))
    }

    /// Whether all requests share one stream back from the server.
    pub(super) fn is_single_channel(&self) -> bool {
        !matches!(self.address, Address::Http(_))
    }
}

/// The start of a client for requests to `url`.
pub(super) fn client_builder(url: &Url) -> ClientBuilder {
    client_for(url).retry(reqwest::retry::never())
}

pub(super) fn parse(url: &str, schemes: &[&str]) -> Result<Url, McpError> {
    let url = Url::parse(url.trim())
        .map_err(|error| McpError::Config(format!("the URL is not valid: {error}")))?;
    if !schemes.contains(&url.scheme()) {
        let problem = format!("the URL must begin with {}://", schemes.join(":// or "));
        return Err(McpError::Config(problem));
    }
    Ok(url)
}
