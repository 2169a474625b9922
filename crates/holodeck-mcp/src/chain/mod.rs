//! Middleware in front of a server.

mod transformer;

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;

use crate::{Context, Metadata, Next, Notification, Request, RpcError, Server};

pub use transformer::{MetadataTransformer, RequestTransformer, metadata, request};

/// An empty chain. Add to it with [`Chain::then`].
pub fn mcp_chain() -> Chain {
    Chain::default()
}

/// Middleware that does not yet end in a server, and so cannot be served:
///
/// ```compile_fail,E0277
/// use holodeck_mcp::{deny, mcp_chain, serve};
///
/// let _ = serve(mcp_chain().then(deny(["delete_*"])), "shop");
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Chain(Vec<Arc<dyn Middleware>>);

impl Chain {
    /// Adds a step inside the earlier ones, so the first added sees a request first and its
    /// response last.
    ///
    /// A [`metadata`] or [`request`] transformer, a pair of them, a [`Middleware`] or another
    /// `Chain` gives a longer chain. A [`Server`] ends it, and gives a server.
    pub fn then<Kind, S: Step<Kind>>(self, step: S) -> S::Output {
        step.add_to(self)
    }
}

impl fmt::Debug for Chain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Chain({} steps)", self.0.len())
    }
}

/// What [`Chain::then`] accepts. `Kind` only tells the implementations apart, and is inferred.
/// Other crates cannot implement it: write a [`Middleware`] or a [`Server`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a transformer, a middleware, a chain or a server"
)]
pub trait Step<Kind>: sealed::Sealed<Kind> {
    /// A [`Chain`], or a server once the chain has ended.
    type Output;

    #[doc(hidden)]
    fn add_to(self, chain: Chain) -> Self::Output;
}

impl<M: Middleware> Step<Arc<dyn Middleware>> for M {
    type Output = Chain;

    fn add_to(self, mut chain: Chain) -> Chain {
        chain.0.push(Arc::new(self));
        chain
    }
}

impl Step<Chain> for Chain {
    type Output = Chain;

    fn add_to(self, mut chain: Chain) -> Chain {
        chain.0.extend(self.0);
        chain
    }
}

impl<S: Server> Step<Next> for S {
    type Output = Next;

    fn add_to(self, chain: Chain) -> Next {
        let wrap = |next, middleware| Next::new(Layer { middleware, next });
        chain.0.into_iter().rfold(Next::new(self), wrap)
    }
}

mod sealed {
    use super::{Arc, Chain, Middleware, Next, Server};

    pub trait Sealed<Kind> {}

    impl<M: Middleware> Sealed<Arc<dyn Middleware>> for M {}
    impl Sealed<Chain> for Chain {}
    impl<S: Server> Sealed<Next> for S {}
}

/// A [`Server`] that is given the next one. It decides whether, when and how often to call
/// that, and may change what goes in and what comes out. Each method passes through by default.
#[async_trait]
pub trait Middleware: Send + Sync + 'static {
    /// See [`Server::get_metadata`].
    async fn get_metadata(&self, next: &Next, cx: &Context) -> Result<Metadata, RpcError> {
        next.get_metadata(cx).await
    }

    /// See [`Server::handle_request`].
    async fn handle_request(
        &self,
        request: Request,
        next: &Next,
        cx: &Context,
    ) -> Result<Value, RpcError> {
        next.handle_request(request, cx).await
    }

    /// See [`Server::handle_notification`].
    async fn handle_notification(&self, notification: Notification, next: &Next, cx: &Context) {
        next.handle_notification(notification, cx).await;
    }

    /// See [`Server::attach`].
    fn attach(&self, next: &Next, clients: Context) {
        next.attach(clients);
    }
}

/// A middleware bound to its next server, which makes it a server itself.
struct Layer {
    middleware: Arc<dyn Middleware>,
    next: Next,
}

#[async_trait]
impl Server for Layer {
    async fn get_metadata(&self, cx: &Context) -> Result<Metadata, RpcError> {
        self.middleware.get_metadata(&self.next, cx).await
    }

    async fn handle_request(&self, request: Request, cx: &Context) -> Result<Value, RpcError> {
        self.middleware
            .handle_request(request, &self.next, cx)
            .await
    }

    async fn handle_notification(&self, notification: Notification, cx: &Context) {
        self.middleware
            .handle_notification(notification, &self.next, cx)
            .await;
    }

    fn attach(&self, clients: Context) {
        self.middleware.attach(&self.next, clients);
    }

    async fn shutdown(&self) {
        self.next.shutdown().await;
    }
}
