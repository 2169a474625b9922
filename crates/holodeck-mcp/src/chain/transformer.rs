//! Middleware made from closures.

use async_trait::async_trait;
use futures::future::{BoxFuture, FutureExt};
use serde_json::Value;

use crate::{Context, Metadata, Middleware, Next, Request, RpcError};

type Answer<T> = BoxFuture<'static, Result<T, RpcError>>;

/// See [`metadata`].
pub struct MetadataTransformer(Box<dyn Fn(Next, Context) -> Answer<Metadata> + Send + Sync>);

/// See [`request`].
pub struct RequestTransformer(Box<dyn Fn(Request, Next, Context) -> Answer<Value> + Send + Sync>);

/// A step that changes what the next server says about itself and what it lists. Its context
/// asks for every list.
pub fn metadata<F, Fut>(transform: F) -> MetadataTransformer
where
    F: Fn(Next, Context) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<Metadata, RpcError>> + Send + 'static,
{
    MetadataTransformer(Box::new(move |next, cx| transform(next, cx).boxed()))
}

/// A step that handles every request but those for lists.
pub fn request<F, Fut>(transform: F) -> RequestTransformer
where
    F: Fn(Request, Next, Context) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<Value, RpcError>> + Send + 'static,
{
    RequestTransformer(Box::new(move |request, next, cx| {
        transform(request, next, cx).boxed()
    }))
}

#[async_trait]
impl Middleware for MetadataTransformer {
    async fn get_metadata(&self, next: &Next, cx: &Context) -> Result<Metadata, RpcError> {
        self.0(next.clone(), cx.with_all_lists()).await
    }
}

#[async_trait]
impl Middleware for RequestTransformer {
    async fn handle_request(
        &self,
        request: Request,
        next: &Next,
        cx: &Context,
    ) -> Result<Value, RpcError> {
        self.0(request, next.clone(), cx.clone()).await
    }
}

#[async_trait]
impl Middleware for (MetadataTransformer, RequestTransformer) {
    async fn get_metadata(&self, next: &Next, cx: &Context) -> Result<Metadata, RpcError> {
        self.0.get_metadata(next, cx).await
    }

    async fn handle_request(
        &self,
        request: Request,
        next: &Next,
        cx: &Context,
    ) -> Result<Value, RpcError> {
        self.1.handle_request(request, next, cx).await
    }
}
