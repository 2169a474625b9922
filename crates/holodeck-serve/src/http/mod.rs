//! What all protocols share on the wire.

mod body;
mod connections;
mod gate;
mod origins;
mod sse;
mod status;

use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::extract::DefaultBodyLimit;

pub(crate) use self::body::{Fields, parse_json};
pub(crate) use self::connections::Connections;
pub(crate) use self::gate::Gate;
pub(crate) use self::origins::Origins;
pub(crate) use self::sse::{Frames, stream};
use crate::Protocol;
use crate::indexes::Indexes;
use crate::problem::{Kind, Problem};
use crate::service::Service;
use crate::tokens::Tokens;

/// The state of every route.
pub(crate) struct App {
    pub(crate) service: Arc<Service>,
    pub(crate) protocol: Protocol,
    pub(crate) tokens: Tokens,
    pub(crate) indexes: Indexes,
    pub(crate) started: Instant,
}

/// A protocol's routes and the common ones, behind `gate`.
pub(crate) fn router(routes: Router<Arc<App>>, gate: Gate) -> Router {
    let (app, cors) = (gate.app.clone(), gate.origins.cors());
    routes
        .merge(status::routes())
        .fallback(async || Problem::new(Kind::NotFound, "there is no such route; check the server's --protocol"))
        .method_not_allowed_fallback(async || Problem::new(Kind::WrongMethod, "this route does not take that method"))
        .layer(DefaultBodyLimit::disable())
        .layer(axum::middleware::from_fn_with_state(Arc::new(gate), gate::pass))
        .layer(cors)
        .with_state(app)
}
