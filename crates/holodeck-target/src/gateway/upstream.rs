//! Where each request goes, and with which key.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use axum::body::Bytes;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use holodeck_core::agent::{ModelConfig, Pricing};
use holodeck_core::error_text::{one_short_line, root_cause};
use holodeck_core::http_client::unnamed_client_for;
use holodeck_core::http_failure::{inside_answer, of_response};
use holodeck_core::models::list_price;
use holodeck_core::{
    BackendConfig, BackendError, BackendSelector, ErrorKind, MAX_MESSAGE_BYTES, RatePermit,
    Redactor, TurnContext, is_secret_name,
};
use reqwest::{Client, Response};
use serde_json::Value;
use url::Url;

use super::route::{Route, Vendor};

const CONNECT_LIMIT: Duration = Duration::from_secs(10);
/// They describe one connection, or an account at the program's own provider.
const OWN_HEADERS: [&str; 12] = [
    "accept-encoding",
    "connection",
    "content-length",
    "expect",
    "host",
    "keep-alive",
    "openai-organization",
    "openai-project",
    "set-cookie",
    "te",
    "transfer-encoding",
    "upgrade",
];

type Made = Result<Arc<Provider>, BackendError>;

/// Each is made when it is first needed, since a program needs no key for an API that it never calls.
pub(super) struct Upstreams {
    selector: BackendSelector,
    pub(super) config: BackendConfig,
    of_model: OnceLock<Made>,
    of_vendors: [OnceLock<Made>; 2],
}

pub(super) struct Provider {
    client: Client,
    base: Url,
    credentials: HeaderMap,
    redactor: Redactor,
    has_list_prices: bool,
}

/// A response whose body has not been read.
pub(super) struct Sent {
    pub(super) status: StatusCode,
    pub(super) headers: HeaderMap,
    pub(super) provider: Arc<Provider>,
    response: Response,
    /// What has been read of the body, and not handed on.
    unread: Option<Bytes>,
    length: usize,
    _permit: Option<RatePermit>,
}

impl Upstreams {
    /// A `model` that cannot be reached is refused at once.
    pub(super) fn new(
        selector: &BackendSelector,
        config: BackendConfig,
    ) -> Result<Self, BackendError> {
        let upstreams = Self {
            selector: selector.clone(),
            config,
            of_model: OnceLock::new(),
            of_vendors: Default::default(),
        };
        if !upstreams.config.is_offline && !upstreams.config.model.provider.is_empty() {
            upstreams.of_model()?;
        }
        Ok(upstreams)
    }

    fn of_model(&self) -> Made {
        let make = || self.make(&self.config);
        self.of_model.get_or_init(make).clone()
    }

    fn of_vendor(&self, vendor: Vendor) -> Made {
        let make = || {
            let mut config = self.config.clone();
            config.model = ModelConfig::new(vendor.provider(), "");
            self.make(&config)
        };
        let made = self.of_vendors[vendor as usize].get_or_init(make).clone();
        // The run has begun by now, and the agent is not to blame.
        made.map_err(|error| BackendError::new(ErrorKind::Auth, error.to_string()))
    }

    fn make(&self, config: &BackendConfig) -> Made {
        let factory = self.selector.factory(&config.model.provider)?;
        let upstream = factory.upstream(config)?;
        let invalid = |cause| BackendError::new(ErrorKind::Config, cause);
        let mut credentials = HeaderMap::new();
        for (name, value) in &upstream.headers {
            let header = HeaderName::try_from(name).ok();
            let header = header.zip(HeaderValue::try_from(value.expose()).ok());
            let (name, mut value) = header.ok_or_else(|| {
                invalid(format!(
                    "the value for `{name}` holds a character that a header cannot carry"
                ))
            })?;
            value.set_sensitive(true);
            credentials.insert(name, value);
        }
        let client = unnamed_client_for(&upstream.base).connect_timeout(CONNECT_LIMIT);
        let no_https = |error| invalid(format!("cannot set up HTTPS: {}", root_cause(&error)));
        let values = upstream.headers.iter().map(|(_, value)| value.expose());
        Ok(Arc::new(Provider {
            client: client.build().map_err(no_https)?,
            redactor: Redactor::new(values.filter_map(|value| value.rsplit(' ').next())),
            base: upstream.base,
            credentials,
            has_list_prices: upstream.has_list_prices,
        }))
    }

    /// A named model answers every model call. Otherwise a request stays with its own vendor if
    /// `model` is another's, and there is a key for that.
    fn provider(&self, route: Route) -> Made {
        let ModelConfig { provider, name, .. } = &self.config.model;
        if provider.is_empty() {
            return self.of_vendor(route.vendor);
        }
        let is_a_vendor = Vendor::ALL.iter().any(|it| it.provider() == provider);
        let prefers_own = match name.is_empty() {
            true => is_a_vendor,
            false => route.api.is_none() && !route.path.ends_with("tokens"),
        };
        match prefers_own && provider != route.vendor.provider() {
            true => self.of_vendor(route.vendor).or_else(|_| self.of_model()),
            false => self.of_model(),
        }
    }

    pub(super) fn pricing(&self, provider: &Provider, name: &str) -> Option<Pricing> {
        let listed = || list_price(name).filter(|_| provider.has_list_prices);
        self.config.model.pricing.or_else(listed)
    }

    /// Sends a request, and again for as long as the provider only asks for fewer.
    pub(super) async fn send(
        &self,
        route: Route,
        request: &Parts,
        body: Bytes,
        context: &TurnContext,
    ) -> Result<Sent, BackendError> {
        if self.config.is_offline {
            let cause = "a replay has no answer to a request that is made outside a turn";
            return Err(BackendError::new(ErrorKind::Rejected, cause));
        }
        let provider = self.provider(route)?;
        let Some(limiter) = &self.config.rate_limiter else {
            return provider.send(route, request, body).await;
        };
        let mut permit = limiter.permit(context).await?;
        loop {
            let started = Instant::now();
            let mut sent = provider.send(route, request, body.clone()).await?;
            if sent.status == StatusCode::TOO_MANY_REQUESTS {
                let refusal = sent.whole().await?;
                let error = sent.failure(&serde_json::from_slice(&refusal).unwrap_or_default());
                if error.kind() == ErrorKind::RateLimited {
                    permit = permit.again(error, started.elapsed(), context).await?;
                    continue;
                }
                sent.unread = Some(refusal);
            } else {
                permit.answered();
            }
            sent._permit = Some(permit);
            return Ok(sent);
        }
    }
}

impl Provider {
    async fn send(
        self: &Arc<Self>,
        route: Route,
        request: &Parts,
        body: Bytes,
    ) -> Result<Sent, BackendError> {
        let mut url = self.base.clone();
        let path = format!("{}/{}", url.path().trim_end_matches('/'), route.path);
        url.set_path(&path);
        let query = request.uri.query().unwrap_or_default().as_bytes();
        for (name, value) in url::form_urlencoded::parse(query) {
            if !is_secret_name(&name) {
                url.query_pairs_mut().append_pair(&name, &value);
            }
        }
        // The program's own key may be for another provider than the one that we know of.
        let mut headers = passed_on(&request.headers, is_credential);
        headers.extend(self.credentials.clone());
        let sending = self.client.request(request.method.clone(), url);
        let sent = sending.headers(headers).body(body).send().await;
        let response = sent.map_err(|error| self.broke(error))?;
        if response.status().is_redirection() {
            let cause = "it answers with a redirect; set `model.endpoint` to the final address";
            return Err(self.error(ErrorKind::Rejected, cause));
        }
        Ok(Sent {
            status: response.status(),
            headers: passed_on(response.headers(), |_| false),
            provider: self.clone(),
            response,
            unread: None,
            length: 0,
            _permit: None,
        })
    }

    fn broke(&self, error: reqwest::Error) -> BackendError {
        let (kind, what) = match error.is_connect() {
            true => (ErrorKind::Unreachable, "cannot connect"),
            false => (ErrorKind::Transient, "the connection broke"),
        };
        let cause = root_cause(&error.without_url());
        self.error(kind, &format!("{what} ({cause})"))
    }

    pub(super) fn error(&self, kind: ErrorKind, cause: &str) -> BackendError {
        let address = self.base.origin().ascii_serialization() + self.base.path();
        let cause = one_short_line(&self.redactor.text(cause));
        BackendError::new(kind, format!("{address}: {cause}"))
    }
}

impl Sent {
    pub(super) fn is_stream(&self) -> bool {
        let kind = self.headers.get("content-type");
        self.status.is_success()
            && kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"))
    }

    pub(super) async fn chunk(&mut self) -> Result<Option<Bytes>, BackendError> {
        if let Some(unread) = self.unread.take() {
            return Ok(Some(unread));
        }
        let chunk = self.response.chunk().await;
        let chunk = chunk.map_err(|error| self.provider.broke(error))?;
        self.length += chunk.as_ref().map_or(0, Bytes::len);
        if self.length > MAX_MESSAGE_BYTES {
            let cause = format!("its answer is larger than {} MiB", MAX_MESSAGE_BYTES >> 20);
            return Err(self.provider.error(ErrorKind::InvalidReply, &cause));
        }
        Ok(chunk)
    }

    pub(super) async fn whole(&mut self) -> Result<Bytes, BackendError> {
        let mut bytes = Vec::new();
        while let Some(chunk) = self.chunk().await? {
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes.into())
    }

    /// Why `body`, which is no answer, came.
    pub(super) fn failure(&self, body: &Value) -> BackendError {
        let error = failure(self.status, &self.headers, body);
        let explained = self.provider.error(error.kind(), &error.to_string());
        error.reworded(explained.to_string())
    }
}

pub(super) fn failure(status: StatusCode, headers: &HeaderMap, body: &Value) -> BackendError {
    if !status.is_success() {
        of_response(status.as_u16(), headers, body)
    } else if body["error"].is_null() && body["type"] != "error" {
        let cause = "its answer is unfinished, or not in the form of this API";
        BackendError::new(ErrorKind::Transient, cause)
    } else {
        inside_answer(body)
    }
}

fn is_credential(name: &str) -> bool {
    is_secret_name(name) || name.ends_with("auth")
}

fn passed_on(headers: &HeaderMap, is_withheld: fn(&str) -> bool) -> HeaderMap {
    let is_passed = |name: &str| !OWN_HEADERS.contains(&name) && !is_withheld(name);
    let passed = headers.iter().filter(|(name, _)| is_passed(name.as_str()));
    passed
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}
