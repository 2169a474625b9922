use async_trait::async_trait;

use crate::metadata::{OtherName, name_of};
use crate::{Context, Metadata, Middleware, Next, RpcError, Server};

/// Lets patterns match the tools of a lone server as `SERVER__NAME`, as they do among several.
pub(super) struct Qualify(pub(super) String);

#[async_trait]
impl Middleware for Qualify {
    async fn get_metadata(&self, next: &Next, cx: &Context) -> Result<Metadata, RpcError> {
        let mut metadata = next.get_metadata(cx).await?;
        for name in metadata.tools.iter().map(name_of) {
            metadata
                .other_names
                .entry(name.to_owned())
                .or_insert_with(|| OtherName::Qualified([&self.0, name].concat()));
        }
        Ok(metadata)
    }
}
