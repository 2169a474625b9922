//! `timeout`.

use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;

use crate::{Context, Metadata, Middleware, Next, Request, RpcError, Server};

pub(super) struct Timeout(pub(super) Duration);

impl Timeout {
    async fn limit<T, F>(&self, cx: &Context, work: impl FnOnce(Context) -> F) -> Result<T, RpcError>
    where
        F: Future<Output = Result<T, RpcError>>,
    {
        let cancel = cx.cancel.child_token();
        tokio::time::timeout(self.0, work(cx.with_cancellation(cancel.clone()))).await.unwrap_or_else(|_| {
            cancel.cancel();
            Err(RpcError::fault(format!("no answer within the `timeout` of {} s", self.0.as_secs_f64())))
        })
    }
}

#[async_trait]
impl Middleware for Timeout {
    async fn get_metadata(&self, next: &Next, cx: &Context) -> Result<Metadata, RpcError> {
        // Starting a server has its own limit, and takes longer than its calls may.
        if cx.scope.asked.is_none() {
            return next.get_metadata(cx).await;
        }
        self.limit(cx, |cx| async move { next.get_metadata(&cx).await }).await
    }

    async fn handle_request(&self, request: Request, next: &Next, cx: &Context) -> Result<Value, RpcError> {
        self.limit(cx, |cx| async move { next.handle_request(request, &cx).await }).await
    }
}
