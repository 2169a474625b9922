//! The HTTP client of one endpoint, with its credentials.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use holodeck_core::error_text::{one_short_line, root_cause};
use holodeck_core::http_client::client_for;
use holodeck_core::{BackendConfig, BackendError, ErrorKind, Redactor, Secret, Upstream};
use percent_encoding::percent_decode_str;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, RequestBuilder, Response};
use serde_json::Value;

use crate::endpoint::Endpoint;
use crate::failure::{self, config};
use crate::options::Options;
use crate::service::Service;

const CONNECT_LIMIT: Duration = Duration::from_secs(10);
/// For a caller that sets no time limit of its own.
const CALL_LIMIT: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub(crate) struct Connection {
    pub(crate) endpoint: Endpoint,
    pub(crate) options: Options,
    client: Client,
    headers: HeaderMap,
    redactor: Redactor,
}

impl Connection {
    pub(crate) fn new(
        mut endpoint: Endpoint,
        options: Options,
        settings: &BackendConfig,
    ) -> Result<Self, BackendError> {
        let mut credentials = Credentials::default();
        credentials.add_key(endpoint.service, settings)?;
        credentials.take_from_url(&mut endpoint)?;
        for (name, value) in &options.headers {
            credentials.set(name.clone(), "", value, "`model.options.headers`")?;
        }
        let (mut headers, secrets) = (credentials.headers, credentials.secrets);
        let has_key = headers.contains_key(AUTHORIZATION) || headers.contains_key("api-key");
        if endpoint.service.needs_key && !has_key {
            let (provider, sources) = (&settings.model.provider, endpoint.service.key_sources());
            return Err(config(format!(
                "the provider `{provider}` needs a key: set {sources} (a variable may go in `.env`)"
            )));
        }
        let json = HeaderValue::from_static("application/json");
        headers.entry(CONTENT_TYPE).or_insert(json);

        let mut client = client_for(&endpoint.url)
            .default_headers(headers.clone())
            .connect_timeout(CONNECT_LIMIT);
        if endpoint.url.scheme() == "http" && !has_tls_proxy(settings) {
            // Reading the system's roots takes longer than many calls to a local model.
            client = client.tls_certs_only([]);
        }
        let no_https = |error| config(format!("cannot set up HTTPS: {}", root_cause(&error)));
        Ok(Self {
            endpoint,
            options,
            client: client.build().map_err(no_https)?,
            headers,
            redactor: Redactor::new(secrets),
        })
    }

    /// The API that the endpoint's last name is a route of.
    pub(crate) fn upstream(&self) -> Upstream {
        let mut base = self.endpoint.url.clone();
        if let Ok(mut names) = base.path_segments_mut() {
            names.pop();
        }
        let header = |(name, value): (&HeaderName, &HeaderValue)| {
            let value = String::from_utf8_lossy(value.as_bytes());
            (name.to_string(), Secret::new(value))
        };
        let secret = self
            .headers
            .iter()
            .filter(|(_, value)| value.is_sensitive());
        Upstream {
            base,
            headers: secret.map(header).collect(),
            has_list_prices: self.endpoint.has_list_prices(),
        }
    }

    /// The same client at another `route` of its server.
    pub(crate) fn beside_v1(&self, route: &str) -> Self {
        Self {
            endpoint: self.endpoint.clone().beside_v1(route),
            ..self.clone()
        }
    }

    pub(crate) async fn get(&self) -> Result<Response, BackendError> {
        self.send(self.client.get(self.endpoint.url.clone()), false)
            .await
    }

    pub(crate) async fn post(
        &self,
        body: &Value,
        is_timed: bool,
    ) -> Result<Response, BackendError> {
        let request = self.client.post(self.endpoint.url.clone());
        self.send(request.body(body.to_string()), is_timed).await
    }

    async fn send(
        &self,
        mut request: RequestBuilder,
        is_timed: bool,
    ) -> Result<Response, BackendError> {
        if !is_timed {
            request = request.timeout(CALL_LIMIT);
        }
        let sent = request.send().await;
        sent.map_err(|error| self.explain(&failure::of_transport(error), None))
    }

    /// `error` as the user reads it: one short line with the address and no secret.
    pub(crate) fn explain(&self, error: &BackendError, fix: Option<String>) -> BackendError {
        let to_reach = self.endpoint.service.fix_unreachable;
        let to_reach = (error.kind() == ErrorKind::Unreachable).then_some(to_reach);
        // Secrets go first, as a cut could leave half of one.
        let mut cause = one_short_line(&self.redactor.text(&error.to_string()));
        if let Some(fix) = fix.as_deref().or(to_reach) {
            cause = format!("{}; {fix}", cause.trim_end_matches('.'));
        }
        let message = format!("{}: {cause}", self.endpoint.shown());
        error.reworded(message)
    }
}

fn has_tls_proxy(settings: &BackendConfig) -> bool {
    let names = ["HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"];
    let mut proxies = names.iter().filter_map(|name| settings.env.get(name));
    proxies.any(|proxy| proxy.starts_with("https:"))
}

/// Headers that prove who is calling, and the texts that must not come back in an error.
#[derive(Default)]
struct Credentials {
    headers: HeaderMap,
    secrets: Vec<String>,
}

impl Credentials {
    fn add_key(&mut self, service: &Service, settings: &BackendConfig) -> Result<(), BackendError> {
        let (model, env) = (&settings.model, &settings.env);
        let written = model.api_key.clone();
        let written = written.filter(|key| !key.expose().trim().is_empty());
        if let Some(key) = written.or_else(|| env.secret(service.key_variable?)) {
            let (header, scheme) = service.key_header;
            let name = HeaderName::from_static(header);
            self.set(name, scheme, key.expose().trim(), &service.key_sources())?;
        }
        for (header, variable) in service.account_headers {
            if let Some(value) = env.secret(variable) {
                let name = HeaderName::from_static(header);
                self.set(name, "", value.expose(), variable)?;
            }
        }
        Ok(())
    }

    fn take_from_url(&mut self, endpoint: &mut Endpoint) -> Result<(), BackendError> {
        let url = &mut endpoint.url;
        let query = url.query_pairs().filter(|(name, _)| name != "api-version");
        self.secrets
            .extend(query.map(|(_, value)| value.into_owned()));
        if url.username().is_empty() && url.password().is_none() {
            return Ok(());
        }
        let written = [url.username(), url.password().unwrap_or_default()];
        let decoded = written.map(|part| percent_decode_str(part).decode_utf8_lossy().into_owned());
        let encoded = BASE64_STANDARD.encode(decoded.join(":"));
        self.set(AUTHORIZATION, "Basic ", &encoded, "`model.endpoint`")?;
        self.secrets.extend(written.map(str::to_owned));
        self.secrets.extend(decoded);
        // These fail only for a URL with no host.
        let _ = (url.set_username(""), url.set_password(None));
        Ok(())
    }

    fn set(
        &mut self,
        name: HeaderName,
        scheme: &str,
        secret: &str,
        source: &str,
    ) -> Result<(), BackendError> {
        let problem = "holds a line break or another character that a header cannot carry";
        let value = HeaderValue::try_from(format!("{scheme}{secret}"));
        let mut value = value.map_err(|_| config(format!("{source} {problem}")))?;
        value.set_sensitive(true);
        self.headers.insert(name, value);
        // A server may echo a token without the scheme before it.
        self.secrets
            .extend([secret, secret.rsplit(' ').next().unwrap_or_default()].map(str::to_owned));
        Ok(())
    }
}
