//! Newline-delimited framing with a bound on the length of a line.

use std::io;

use holodeck_core::MAX_MESSAGE_BYTES;
use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};

use super::message::Malformed;
use super::skim::Skimmer;

/// A line that is too long is skipped, but one this long is taken to have no end.
const MAX_SKIPPED_BYTES: usize = 4 * MAX_MESSAGE_BYTES;

pub(crate) struct Lines<R> {
    input: BufReader<R>,
    line: Vec<u8>,
    /// Set while the rest of a line that is too long goes by.
    overflow: Option<Skimmer>,
    /// How much of the line has been read, kept or not.
    length: usize,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    pub(crate) fn new(input: R) -> Self {
        Self {
            input: BufReader::with_capacity(64 * 1024, input),
            line: Vec::new(),
            overflow: None,
            length: 0,
        }
    }

    /// The next line that is not blank, or `None` at the end. Cancelling this loses nothing.
    /// A line without end is the error [`io::ErrorKind::InvalidData`].
    pub(crate) async fn next(&mut self) -> io::Result<Option<Result<Vec<u8>, Malformed>>> {
        loop {
            let buffer = self.input.fill_buf().await?;
            let at_end = buffer.is_empty();
            let newline = memchr::memchr(b'\n', buffer);
            let piece = &buffer[..newline.unwrap_or(buffer.len())];
            if self.overflow.is_none() && self.line.len() + piece.len() > MAX_MESSAGE_BYTES {
                self.overflow
                    .insert(Skimmer::default())
                    .feed(&std::mem::take(&mut self.line));
            }
            match &mut self.overflow {
                Some(skimmer) => skimmer.feed(piece),
                None => self.line.extend_from_slice(piece),
            }
            let used = piece.len() + usize::from(newline.is_some());
            self.input.consume(used);
            self.length += used;
            if self.length > MAX_SKIPPED_BYTES {
                let cause = "a line goes on and on past the limit of 32 MiB for a message";
                return Err(io::Error::new(io::ErrorKind::InvalidData, cause));
            }

            if newline.is_some() || at_end {
                self.length = 0;
                if let Some(skimmer) = self.overflow.take() {
                    return Ok(Some(Err(Malformed::oversized(skimmer.outline))));
                }
                let line = std::mem::take(&mut self.line);
                if !line.trim_ascii().is_empty() {
                    return Ok(Some(Ok(line)));
                }
                if at_end {
                    return Ok(None);
                }
            }
        }
    }
}
