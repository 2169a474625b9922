//! The HTTP client of one endpoint, with its credentials.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use holodeck_core::error_text::{one_short_line, root_cause};
use holodeck_core::{BackendConfig, BackendError, ErrorKind, Redactor};
use percent_encoding::percent_decode_str;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Response, redirect};

use crate::endpoint::{Endpoint, Service};
use crate::failure::{self, config};
use crate::options::Options;

const CONNECT_LIMIT: Duration = Duration::from_secs(10);
/// For a caller that sets no time limit of its own.
const CALL_LIMIT: Duration = Duration::from_secs(600);
const AZURE_KEY: HeaderName = HeaderName::from_static("api-key");

pub(crate) struct Connection {
    pub(crate) endpoint: Endpoint,
    client: Client,
    redactor: Redactor,
}

impl Connection {
    pub(crate) fn new(
        mut endpoint: Endpoint,
        options: &Options,
        settings: &BackendConfig,
    ) -> Result<Self, BackendError> {
        let mut credentials = Credentials::default();
        credentials.add_key(endpoint.service, settings)?;
        credentials.take_from_url(&mut endpoint)?;
        for (name, value) in &options.headers {
            credentials.set(name.clone(), "", value, "`model.options.headers`")?;
        }
        let Credentials { mut headers, secrets } = credentials;
        let needs_key = matches!(endpoint.service, Service::OpenAi | Service::Azure);
        if needs_key && !headers.contains_key(AUTHORIZATION) && !headers.contains_key(AZURE_KEY) {
            let (provider, sources) = (&settings.model.provider, endpoint.service.key_sources());
            return Err(config(format!(
                "the provider `{provider}` needs a key: set {sources} (a variable may go in `.env`)"
            )));
        }
        headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));

        let mut client = Client::builder()
            .user_agent(concat!("holodeck/", env!("CARGO_PKG_VERSION")))
            .default_headers(headers)
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_LIMIT);
        if endpoint.is_loopback() {
            client = client.no_proxy();
        }
        if endpoint.url.scheme() == "http" && (endpoint.is_loopback() || !has_tls_proxy(settings)) {
            // Reading the system's roots takes longer than many calls to a local model.
            client = client.tls_certs_only([]);
        }
        let client = client.build().map_err(|error| config(format!("cannot set up HTTPS: {}", root_cause(&error))))?;
        Ok(Self { endpoint, client, redactor: Redactor::new(secrets) })
    }

    pub(crate) async fn post(&self, body: Vec<u8>, has_time_limit: bool) -> Result<Response, BackendError> {
        let request = self.client.post(self.endpoint.url.clone()).body(body);
        let request = if has_time_limit { request } else { request.timeout(CALL_LIMIT) };
        request.send().await.map_err(failure::of_transport)
    }

    /// `error` as the user reads it: one short line with the address and no secret.
    pub(crate) fn explain(&self, error: &BackendError, fix: Option<String>) -> BackendError {
        let fix = fix.or_else(|| {
            (error.kind() == ErrorKind::Unreachable).then(|| match self.endpoint.service {
                Service::Ollama => "start Ollama with `ollama serve`, or check `model.endpoint`".into(),
                Service::Compatible => "start the server, or check `model.endpoint` and OPENAI_BASE_URL".into(),
                Service::OpenAi | Service::Azure => "check the network, any proxy and `model.endpoint`".into(),
            })
        });
        // Secrets go first, as a cut could leave half of one.
        let cause = one_short_line(&self.redactor.text(&error.to_string()));
        let cause = fix.map_or_else(|| cause.clone(), |fix| format!("{}; {fix}", cause.trim_end_matches('.')));
        let explained = BackendError::new(error.kind(), format!("{}: {cause}", self.endpoint.shown()));
        error.retry_after().into_iter().fold(explained, BackendError::with_retry_after)
    }
}

fn has_tls_proxy(settings: &BackendConfig) -> bool {
    let mut proxies =
        ["HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"].iter().filter_map(|name| settings.env.get(name));
    proxies.any(|proxy| proxy.starts_with("https:"))
}

/// Headers that prove who is calling, and the texts that must not come back in an error.
#[derive(Default)]
struct Credentials {
    headers: HeaderMap,
    secrets: Vec<String>,
}

impl Credentials {
    fn add_key(&mut self, service: Service, settings: &BackendConfig) -> Result<(), BackendError> {
        let written = settings.model.api_key.clone().filter(|key| !key.expose().trim().is_empty());
        // A provider that was registered under a name of its own is not to get OpenAI's key.
        let variable = service.key_variable().filter(|_| Service::of(&settings.model) != Service::Compatible);
        if let Some(key) = written.or_else(|| settings.env.secret(variable?)) {
            let (name, scheme) = if service == Service::Azure { (AZURE_KEY, "") } else { (AUTHORIZATION, "Bearer ") };
            self.set(name, scheme, key.expose().trim(), &service.key_sources())?;
        }
        for (header, variable) in [("openai-organization", "OPENAI_ORG_ID"), ("openai-project", "OPENAI_PROJECT_ID")] {
            if let Some(value) = settings.env.secret(variable).filter(|_| service == Service::OpenAi) {
                self.set(HeaderName::from_static(header), "", value.expose(), variable)?;
            }
        }
        Ok(())
    }

    fn take_from_url(&mut self, endpoint: &mut Endpoint) -> Result<(), BackendError> {
        let url = &mut endpoint.url;
        let query = url.query_pairs().filter(|(name, _)| name != "api-version");
        self.secrets.extend(query.map(|(_, value)| value.into_owned()));
        if url.username().is_empty() && url.password().is_none() {
            return Ok(());
        }
        let written = [url.username(), url.password().unwrap_or_default()];
        let decoded = written.map(|part| percent_decode_str(part).decode_utf8_lossy().into_owned());
        self.set(AUTHORIZATION, "Basic ", &BASE64_STANDARD.encode(decoded.join(":")), "`model.endpoint`")?;
        self.secrets.extend(written.map(str::to_owned).into_iter().chain(decoded));
        // These fail only for a URL with no host.
        let _ = (url.set_username(""), url.set_password(None));
        Ok(())
    }

    fn set(&mut self, name: HeaderName, scheme: &str, secret: &str, source: &str) -> Result<(), BackendError> {
        let mut value = HeaderValue::try_from(format!("{scheme}{secret}")).map_err(|_| {
            config(format!("{source} holds a line break or another character that a header cannot carry"))
        })?;
        value.set_sensitive(true);
        self.headers.insert(name, value);
        // A server may echo a token without the scheme before it.
        self.secrets.extend([secret, secret.rsplit(' ').next().unwrap_or_default()].map(str::to_owned));
        Ok(())
    }
}
