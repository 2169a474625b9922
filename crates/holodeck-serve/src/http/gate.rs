//! What every request passes before its route: its origin, its token and the size of its body.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::header;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use holodeck_mcp::bearer_token;

use super::body::Reader;
use super::{App, Origins};
use crate::problem::Problem;
use crate::service::Caller;

/// Probes and browsers have no token to send.
const OPEN_PATHS: [&str; 6] = ["/health", "/health/agent", "/ready", "/docs", "/redoc", "/openapi.json"];

pub(crate) struct Gate {
    pub(super) app: Arc<App>,
    pub(super) origins: Origins,
    reader: Reader,
}

impl Gate {
    pub(crate) fn new(app: Arc<App>, origins: Origins) -> Self {
        Self { reader: Reader::new(app.service.limits.upload_bytes), app, origins }
    }

    async fn admit(&self, request: Request) -> Result<Request, Problem> {
        let (mut parts, body) = request.into_parts();
        self.origins.check(&parts.headers)?;
        if OPEN_PATHS.contains(&parts.uri.path()) {
            return Ok(Request::from_parts(parts, Body::empty()));
        }
        let owner = self.app.tokens.owner(bearer_token(&parts.headers).as_ref())?;
        let text = |name| parts.headers.get(name).and_then(|value| value.to_str().ok()).map(str::to_owned);
        let trace = text("traceparent").map(|parent| (parent, text("tracestate").unwrap_or_default()));
        let (bytes, room) = self.reader.read(body).await?;
        parts.extensions.insert(Caller { owner, trace, _room: room.map(Arc::new) });
        Ok(Request::from_parts(parts, bytes.into()))
    }
}

pub(super) async fn pass(State(gate): State<Arc<Gate>>, request: Request, next: Next) -> Response {
    let uri = request.uri().clone();
    let mut response = match gate.admit(request).await {
        Ok(request) => next.run(request).await,
        Err(problem) => problem.into_response(),
    };
    let Some(problem) = response.extensions_mut().remove::<Problem>() else { return response };
    let mut rendered = problem.render(gate.app.protocol, uri.path());
    rendered.headers_mut().extend(response.headers_mut().remove(header::ALLOW).map(|methods| (header::ALLOW, methods)));
    rendered
}
