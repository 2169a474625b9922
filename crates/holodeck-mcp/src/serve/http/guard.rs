//! Checks on a request's headers.

use std::collections::HashMap;
use std::net::SocketAddr;

use axum::http::header::{self};
use axum::http::{HeaderMap, HeaderName, HeaderValue};
use holodeck_core::Secret;
use serde_json::Value;
use tower_http::cors::{AllowHeaders, AllowMethods, AllowOrigin, CorsLayer};
use url::{Host, Url};

use crate::wire::headers::{self, HeaderParam, text};
use crate::wire::protocol::META_VERSION;
use crate::{McpError, Request, RpcError};

/// Keeps web pages from using a visitor's browser to reach the server.
pub struct OriginGuard {
    on_loopback: bool,
    allowed: Vec<Url>,
}

impl OriginGuard {
    /// For a server on `address` that admits the pages of `origins`.
    pub fn new<'a>(
        address: SocketAddr,
        origins: impl IntoIterator<Item = &'a str>,
    ) -> Result<Self, McpError> {
        let mut guard = Self::closed(address);
        for origin in origins {
            guard.allow(origin)?;
        }
        Ok(guard)
    }

    /// Admits only the pages of this machine.
    pub(super) fn closed(address: SocketAddr) -> Self {
        Self {
            on_loopback: address.ip().to_canonical().is_loopback(),
            allowed: Vec::new(),
        }
    }

    pub(super) fn allow(&mut self, origin: &str) -> Result<(), McpError> {
        match Url::parse(origin) {
            Ok(url) if url.origin().is_tuple() => self.allowed.push(url),
            _ => {
                let fix = "write it as https://app.example.com";
                return Err(McpError::Config(format!(
                    "`{origin}` is not an origin; {fix}"
                )));
            }
        }
        Ok(())
    }

    /// The header that is refused, if one is.
    pub fn refuses(&self, headers: &HeaderMap) -> Option<&'static str> {
        let is_local =
            |origin: &HeaderValue| parse(origin, "").is_some_and(|url| is_localhost(&url));
        let mut origins = headers.get_all(header::ORIGIN).iter();
        if origins.any(|origin| !is_local(origin) && !self.is_allowed(origin)) {
            return Some("Origin");
        }
        // A name that was made to resolve to this machine still shows here.
        let is_listed = |url: &Url| self.allowed.iter().any(|other| other.host() == url.host());
        let is_known = |url: Url| is_localhost(&url) || is_listed(&url);
        let is_foreign = !parse(headers.get(header::HOST)?, "http://").is_some_and(is_known);
        (self.on_loopback && is_foreign).then_some("Host")
    }

    fn is_allowed(&self, origin: &HeaderValue) -> bool {
        let mut allowed = self.allowed.iter().map(Url::origin);
        parse(origin, "").is_some_and(|url| allowed.any(|origin| origin == url.origin()))
    }

    /// What lets a page of an allowed origin ask, and read the response.
    pub fn cors(&self) -> CorsLayer {
        let as_browsers_write = |url: &Url| url.origin().ascii_serialization().try_into().ok();
        let origins = self.allowed.iter().filter_map(as_browsers_write);
        CorsLayer::new()
            .allow_origin(AllowOrigin::list(origins))
            .allow_methods(AllowMethods::mirror_request())
            .allow_headers(AllowHeaders::mirror_request())
            .expose_headers([HeaderName::from_static(headers::SESSION)])
    }
}

fn parse(value: &HeaderValue, scheme: &str) -> Option<Url> {
    Url::parse(&[scheme, value.to_str().ok()?].concat()).ok()
}

/// The bearer token of a request.
pub fn bearer_token(headers: &HeaderMap) -> Option<Secret> {
    let credentials = text(headers, header::AUTHORIZATION)?;
    let (scheme, token) = credentials.trim().split_once(' ')?;
    let is_bearer = scheme.eq_ignore_ascii_case("bearer");
    is_bearer.then(|| Secret::new(token.trim()))
}

/// Something in front of us may have gone by the headers, so they must say what the body says.
pub(super) fn check_headers(
    given: &HeaderMap,
    request: &Request,
    header_params: &HashMap<String, Vec<HeaderParam>>,
) -> Result<(), RpcError> {
    let check = |name: &str, expected: Option<&str>| {
        let decode = |value: &HeaderValue| headers::decode(value.to_str().ok()?);
        let problem = match (given.get(name).map(decode), expected) {
            (None, None) => return Ok(()),
            (Some(Some(found)), Some(expected)) if found == expected => return Ok(()),
            (Some(_), _) => "does not match the body",
            (None, _) => "is missing",
        };
        let message = format!("Header mismatch: `{name}` {problem}");
        Err(RpcError::new(RpcError::HEADER_MISMATCH, message))
    };
    let version = request.meta(META_VERSION);
    check(headers::VERSION, version.and_then(Value::as_str))?;
    check(headers::METHOD, Some(&request.method))?;
    if request.header_name().is_some() {
        check(headers::NAME, request.header_name())?;
    }
    let marked = request.tool().and_then(|tool| header_params.get(tool));
    for param in marked.into_iter().flatten() {
        let expected = param.text(request.arguments());
        check(param.header.as_str(), expected.as_deref())?;
    }
    Ok(())
}

/// Narrower than a loopback address: other names that lead here, such as `0.0.0.0`, are not trusted.
fn is_localhost(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        None => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_host_is_checked_on_every_address_that_needs_no_token() {
        let host = |name| HeaderMap::from_iter([(header::HOST, HeaderValue::from_static(name))]);
        for address in ["127.0.0.1:80", "[::1]:80", "[::ffff:127.0.0.1]:80"] {
            let guard = OriginGuard::closed(address.parse().unwrap());
            assert_eq!(guard.refuses(&host("other.example")), Some("Host"));
            assert_eq!(guard.refuses(&host(address)), None);
        }
    }
}
