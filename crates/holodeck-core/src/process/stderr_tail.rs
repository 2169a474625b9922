use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::process::ChildStderr;
use tokio::sync::watch;

const MAX_BYTES: usize = 16 * 1024;

/// The end of a child's stderr. The rest is read and dropped, so that the child never blocks.
pub struct StderrTail(watch::Receiver<Vec<u8>>);

impl StderrTail {
    /// Reads `stream` in the background.
    pub fn follow(mut stream: ChildStderr) -> Self {
        let (sender, tail) = watch::channel(Vec::new());
        tokio::spawn(async move {
            let mut chunk = vec![0; MAX_BYTES];
            while let Ok(count @ 1..) = stream.read(&mut chunk).await {
                sender.send_modify(|kept| {
                    kept.extend_from_slice(&chunk[..count]);
                    kept.drain(..kept.len().saturating_sub(MAX_BYTES));
                });
            }
        });
        Self(tail)
    }

    /// At most `count` lines. Call it once the child has ended.
    pub async fn last_lines(mut self, count: usize) -> String {
        // A grandchild may keep the pipe open.
        let _ = tokio::time::timeout(Duration::from_millis(500), self.0.wait_for(|_| false)).await;
        let bytes = self.0.borrow();
        let text = String::from_utf8_lossy(&bytes);
        // A line that lost its start could begin in the middle of a secret.
        let cut_lines = usize::from(bytes.len() == MAX_BYTES);
        let lines: Vec<_> = text.trim_end().lines().skip(cut_lines).collect();
        lines[lines.len().saturating_sub(count)..].join("\n")
    }
}
