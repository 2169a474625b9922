//! `timeout`.

use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;

use crate::{Context, Metadata, Middleware, Next, Request, RpcError, Server};

pub(super) struct Timeout(pub(super) Duration);

impl Timeout {
    async fn limit<T>(&self, cx: &Context, work: impl Future<Output = T>) -> Result<T, RpcError> {
        tokio::time::timeout(self.0, work).await.map_err(|_| {
            cx.cancel.cancel();
            let seconds = self.0.as_secs_f64();
            RpcError::fault(format!("no answer within the `timeout` of {seconds} s"))
        })
    }
}

#[async_trait]
impl Middleware for Timeout {
    async fn get_metadata(&self, next: &Next, cx: &Context) -> Result<Metadata, RpcError> {
        // Starting a server has its own limit, and takes longer than its calls may.
        if cx.asked.is_none() {
            return next.get_metadata(cx).await;
        }
        let cx = &cx.with_cancellation(cx.cancel.child_token());
        self.limit(cx, next.get_metadata(cx)).await?
    }

    async fn handle_request(
        &self,
        request: Request,
        next: &Next,
        cx: &Context,
    ) -> Result<Value, RpcError> {
        let cx = &cx.with_cancellation(cx.cancel.child_token());
        self.limit(cx, next.handle_request(request, cx)).await?
    }
}
