//! Work that must not hold up the asynchronous threads.

use std::time::Duration;

use holodeck_core::Project;

use crate::error::{KnowledgeError, Result};

/// The parsers of PDF and Office files recurse.
const STACK_BYTES: usize = 16 * 1024 * 1024;

pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(KnowledgeError::failed)?
}

/// Reads one file within `execution.file_timeout`. It gets a thread of its own, since the
/// runtime would wait at exit for one of its pool that hangs.
pub(crate) async fn read_in_time<T: Send + 'static>(
    project: &Project,
    read: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    let limit = Duration::try_from_secs_f64(project.agent.execution.file_timeout).unwrap_or(Duration::MAX);
    let (sender, receiver) = tokio::sync::oneshot::channel();
    let thread = std::thread::Builder::new().name("convert".into()).stack_size(STACK_BYTES);
    thread.spawn(move || drop(sender.send(read()))).map_err(KnowledgeError::failed)?;
    let late =
        |_| KnowledgeError::failed(format!("reading it took more than {limit:?}; raise `execution.file_timeout`"));
    tokio::time::timeout(limit, receiver).await.map_err(late)?.map_err(KnowledgeError::failed)
}
