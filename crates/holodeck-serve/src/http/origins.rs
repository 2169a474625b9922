//! Which web pages may call.

use std::net::SocketAddr;

use axum::http::{HeaderMap, HeaderName, HeaderValue, header};
use holodeck_mcp::OriginGuard;
use tower_http::cors::{AllowHeaders, AllowMethods, AllowOrigin, CorsLayer};
use url::Url;

use crate::ServeError;
use crate::problem::{Kind, Problem};

const EXPOSED: [&str; 4] = ["location", "mcp-session-id", "retry-after", "x-holodeck-ignored"];

pub(crate) struct Origins {
    guard: OriginGuard,
    /// As browsers write them; `None` admits any.
    listed: Option<Vec<HeaderValue>>,
}

impl Origins {
    pub(crate) fn new(address: SocketAddr, origins: &[String]) -> Result<Self, ServeError> {
        let origins = origins.iter().map(|origin| origin.trim()).filter(|origin| !origin.is_empty());
        let named = origins.clone().filter(|origin| *origin != "*");
        let guard = OriginGuard::new(address, named.clone())
            .map_err(|error| ServeError::Config(format!("--cors-origins: {error}")))?;
        let listed = named.filter_map(|origin| Url::parse(origin).ok()?.origin().ascii_serialization().try_into().ok());
        Ok(Self { guard, listed: origins.clone().all(|origin| origin != "*").then(|| listed.collect()) })
    }

    pub(super) fn check(&self, headers: &HeaderMap) -> Result<(), Problem> {
        let refused = match self.listed {
            Some(_) => self.guard.refuses(headers),
            None => self
                .guard
                .refuses(&headers.get(header::HOST).map(|host| (header::HOST, host.clone())).into_iter().collect()),
        };
        refused.map_or(Ok(()), |name| {
            Err(Problem::new(
                Kind::Forbidden,
                format!("this `{name}` is not allowed; the server's --cors-origins lists those that are"),
            ))
        })
    }

    pub(super) fn cors(&self) -> CorsLayer {
        CorsLayer::new()
            .allow_origin(self.listed.clone().map_or_else(AllowOrigin::any, AllowOrigin::list))
            .allow_credentials(self.listed.is_some())
            .allow_methods(AllowMethods::mirror_request())
            .allow_headers(AllowHeaders::mirror_request())
            .expose_headers(EXPOSED.map(HeaderName::from_static))
    }
}
