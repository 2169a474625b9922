//! Checks on a request's headers.

use std::collections::HashMap;
use std::net::SocketAddr;

use axum::http::header::{self, AsHeaderName};
use axum::http::{HeaderMap, HeaderValue};
use holodeck_core::Secret;
use url::{Host, Url};

use crate::wire::headers::{self, HeaderParam};
use crate::wire::protocol::META_VERSION;
use crate::{McpError, Request, RpcError};

/// Keeps web pages from using a visitor's browser to reach the server.
pub struct OriginGuard {
    on_loopback: bool,
    allowed: Vec<Url>,
}

impl OriginGuard {
    /// For a server on `address` that admits the pages of `origins`.
    pub fn new<'a>(address: SocketAddr, origins: impl IntoIterator<Item = &'a str>) -> Result<Self, McpError> {
        let mut guard = Self::closed(address);
        origins.into_iter().try_for_each(|origin| guard.allow(origin))?;
        Ok(guard)
    }

    /// Admits only the pages of this machine.
    pub(super) fn closed(address: SocketAddr) -> Self {
        Self { on_loopback: address.ip().is_loopback(), allowed: Vec::new() }
    }

    pub(super) fn allow(&mut self, origin: &str) -> Result<(), McpError> {
        let url = Url::parse(origin).ok().filter(|url| url.origin().is_tuple());
        self.allowed.push(url.ok_or_else(|| {
            McpError::Config(format!("`{origin}` is not an origin; write it as https://app.example.com"))
        })?);
        Ok(())
    }

    /// The header that is refused, if one is.
    pub fn refuses(&self, headers: &HeaderMap) -> Option<&'static str> {
        let is_local = |origin: &HeaderValue| parse(origin, "").is_some_and(|url| is_localhost(&url));
        if headers.get_all(header::ORIGIN).iter().any(|origin| !is_local(origin) && !self.is_allowed(origin)) {
            return Some("Origin");
        }
        // A name that was made to resolve to this machine still shows here.
        let is_known = |url: Url| is_localhost(&url) || self.allowed.iter().any(|allowed| allowed.host() == url.host());
        let is_foreign = headers.get(header::HOST).is_some_and(|host| !parse(host, "http://").is_some_and(is_known));
        (self.on_loopback && is_foreign).then_some("Host")
    }

    fn is_allowed(&self, origin: &HeaderValue) -> bool {
        parse(origin, "").is_some_and(|url| self.allowed.iter().any(|allowed| allowed.origin() == url.origin()))
    }

    /// What lets a page of an allowed origin read the response.
    pub(super) fn cors(&self, request: &HeaderMap) -> HeaderMap {
        let mut response = HeaderMap::new();
        if let Some(origin) = request.get(header::ORIGIN).filter(|origin| self.is_allowed(origin)) {
            response.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone());
            response.insert(header::ACCESS_CONTROL_ALLOW_METHODS, HeaderValue::from_static("GET, POST, DELETE"));
            response.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static(headers::SESSION));
            response.insert(header::VARY, HeaderValue::from_static("Origin"));
            let asked = request.get(header::ACCESS_CONTROL_REQUEST_HEADERS);
            response.extend(asked.map(|names| (header::ACCESS_CONTROL_ALLOW_HEADERS, names.clone())));
        }
        response
    }
}

fn parse(value: &HeaderValue, scheme: &str) -> Option<Url> {
    Url::parse(&[scheme, value.to_str().ok()?].concat()).ok()
}

pub(super) fn text(headers: &HeaderMap, name: impl AsHeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

/// The bearer token of a request.
pub fn bearer_token(headers: &HeaderMap) -> Option<Secret> {
    let (scheme, token) = text(headers, header::AUTHORIZATION)?.trim().split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| Secret::new(token.trim()))
}

/// Something in front of us may have gone by the headers, so they must say what the body says.
pub(super) fn check_headers(
    given: &HeaderMap,
    request: &Request,
    header_params: &HashMap<String, Vec<HeaderParam>>,
) -> Result<(), RpcError> {
    let check = |name: &str, expected: Option<&str>| {
        let found = given.get(name).map(|value| value.to_str().ok().and_then(headers::decode));
        if found.as_ref().map(Option::as_deref) == expected.map(Some) {
            return Ok(());
        }
        let problem = if found.is_some() { "does not match the body" } else { "is missing" };
        Err(RpcError::new(RpcError::HEADER_MISMATCH, format!("Header mismatch: `{name}` {problem}")))
    };
    check(headers::VERSION, request.meta(META_VERSION).and_then(|version| version.as_str()))?;
    check(headers::METHOD, Some(&request.method))?;
    if request.target().is_some() {
        check(headers::NAME, request.target())?;
    }
    let mut marked = request.tool().and_then(|tool| header_params.get(tool)).into_iter().flatten();
    marked.try_for_each(|param| check(param.header.as_str(), param.text(request.arguments()).as_deref()))
}

/// Narrower than a loopback address: other names that lead here, such as `0.0.0.0`, are not trusted.
fn is_localhost(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}
