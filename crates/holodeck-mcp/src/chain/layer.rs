use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;

use crate::{Context, Metadata, Next, Notification, Request, RpcError, Server};

/// A [`Server`] that is given the next one. It decides whether, when and how often to call
/// that, and may change what goes in and what comes out. Each method passes through by default.
#[async_trait]
pub trait Middleware: Send + Sync + 'static {
    /// See [`Server::get_metadata`].
    async fn get_metadata(&self, next: &Next, cx: &Context) -> Result<Metadata, RpcError> {
        next.get_metadata(cx).await
    }

    /// See [`Server::handle_request`].
    async fn handle_request(&self, request: Request, next: &Next, cx: &Context) -> Result<Value, RpcError> {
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
pub(super) struct Layer {
    pub(super) middleware: Arc<dyn Middleware>,
    pub(super) next: Next,
}

#[async_trait]
impl Server for Layer {
    async fn get_metadata(&self, cx: &Context) -> Result<Metadata, RpcError> {
        self.middleware.get_metadata(&self.next, cx).await
    }

    async fn handle_request(&self, request: Request, cx: &Context) -> Result<Value, RpcError> {
        self.middleware.handle_request(request, &self.next, cx).await
    }

    async fn handle_notification(&self, notification: Notification, cx: &Context) {
        self.middleware.handle_notification(notification, &self.next, cx).await;
    }

    fn attach(&self, clients: Context) {
        self.middleware.attach(&self.next, clients);
    }

    async fn shutdown(&self) {
        self.next.shutdown().await;
    }
}
