//! Which web pages may call.

use std::net::SocketAddr;

use axum::http::{HeaderMap, HeaderName, header};
use holodeck_mcp::OriginGuard;
use tower_http::cors::{AllowOrigin, CorsLayer};

use crate::ServeError;
use crate::problem::{Kind, Problem};

const EXPOSED: [&str; 5] = [
    "location",
    "mcp-session-id",
    "retry-after",
    "x-holodeck-ignored",
    "x-request-id",
];

pub(crate) struct Origins {
    guard: OriginGuard,
    admits_any: bool,
}

impl Origins {
    pub(crate) fn new(address: SocketAddr, origins: &[String]) -> Result<Self, ServeError> {
        let origins = origins.iter().map(|origin| origin.trim());
        let admits_any = origins.clone().any(|origin| origin == "*");
        let named = origins.filter(|origin| !["", "*"].contains(origin));
        let guard = OriginGuard::new(address, named)
            .map_err(|error| ServeError::Config(format!("--cors-origins: {error}")))?;
        Ok(Self { guard, admits_any })
    }

    pub(super) fn check(&self, headers: &HeaderMap) -> Result<(), Problem> {
        let refused = match self.admits_any {
            false => self.guard.refuses(headers),
            true => {
                let host = headers.get(header::HOST).cloned();
                self.guard
                    .refuses(&HeaderMap::from_iter(host.map(|host| (header::HOST, host))))
            }
        };
        let Some(name) = refused else { return Ok(()) };
        let message = format!(
            "this `{name}` is not allowed; the server's --cors-origins lists those that are"
        );
        Err(Problem::new(Kind::Forbidden, message))
    }

    pub(super) fn cors(&self) -> CorsLayer {
        let exposed = EXPOSED.map(HeaderName::from_static);
        let cors = self.guard.cors().expose_headers(exposed);
        if self.admits_any {
            cors.allow_origin(AllowOrigin::any())
        } else {
            cors.allow_credentials(true)
        }
    }
}
