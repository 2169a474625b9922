//! The user's own code: Python functions in one long-lived worker, and programs in any
//! language. Whatever it does, it fails only its own call.

mod program;
mod python;
mod worker;

use std::sync::{Arc, Mutex, PoisonError};

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::task::JoinHandle;

pub use program::Program;
pub use python::Python;

/// Why the user's code gave no result.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum CodeError {
    /// It said so: an exception, or an exit code.
    #[error("{0}")]
    Raised(String),
    /// It does not take such arguments, and never ran.
    #[error("{0}")]
    Rejected(String),
    /// It could not be started, crashed or ran out of time.
    #[error("{0}")]
    Broken(String),
}

const MAX_TAIL_BYTES: usize = 16 * 1024;
const MAX_TAIL_LINES: usize = 5;

/// The end of a child's stderr. The rest is read and dropped, so that the child never blocks.
struct Tail {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Tail {
    fn follow(mut stream: impl AsyncRead + Unpin + Send + 'static) -> Self {
        let bytes = Arc::<Mutex<Vec<u8>>>::default();
        let kept = bytes.clone();
        let reader = tokio::spawn(async move {
            let mut chunk = vec![0; MAX_TAIL_BYTES];
            while let Ok(count @ 1..) = stream.read(&mut chunk).await {
                let mut kept = kept.lock().unwrap_or_else(PoisonError::into_inner);
                kept.extend_from_slice(&chunk[..count]);
                let excess = kept.len().saturating_sub(MAX_TAIL_BYTES);
                kept.drain(..excess);
            }
        });
        Self { bytes, reader }
    }

    /// `cause`, and then the child's last lines. Call it once the child has ended.
    async fn after(self, cause: String) -> String {
        // A grandchild may keep the pipe open.
        let _ = tokio::time::timeout(std::time::Duration::from_millis(500), self.reader).await;
        let bytes = self.bytes.lock().unwrap_or_else(PoisonError::into_inner);
        let text = String::from_utf8_lossy(&bytes);
        // A line that lost its start could begin in the middle of a secret.
        let lines: Vec<_> = text.trim_end().lines().skip(usize::from(bytes.len() == MAX_TAIL_BYTES)).collect();
        match lines[lines.len().saturating_sub(MAX_TAIL_LINES)..].join("\n") {
            last if last.is_empty() => cause,
            last => format!("{cause}: {last}"),
        }
    }
}
