//! Reads bodies within bounds on their size, their time and the memory of all together.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use futures::StreamExt;
use serde_json::Value;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};

use crate::MIB;
use crate::problem::{Kind, Problem};

const STALL_LIMIT: Duration = Duration::from_secs(30);
const TIME_LIMIT: Duration = Duration::from_secs(600);
/// A body up to this size takes no share, so that uploads cannot crowd out plain messages.
const FREE_BYTES: usize = 64 * 1024;
const SHARE_BYTES: usize = 1024;
const LARGEST_BODIES_AT_ONCE: usize = 4;
/// A parsed value takes many times the room of its text.
const MAX_JSON_VALUES: usize = 500_000;

/// A body's share of the memory.
type Room = Option<OwnedSemaphorePermit>;

pub(crate) struct Reader {
    max_bytes: usize,
    shares: Arc<Semaphore>,
}

impl Reader {
    pub(crate) fn new(upload_bytes: usize) -> Self {
        // Base64 with line breaks, and the rest of the request.
        let max_bytes = upload_bytes / 5 * 7 + 2 * MIB;
        let all = max_bytes
            .saturating_mul(LARGEST_BODIES_AT_ONCE)
            .max(64 * MIB);
        Self {
            max_bytes,
            shares: Arc::new(Semaphore::new(all / SHARE_BYTES)),
        }
    }

    pub(super) async fn read(&self, body: Body) -> Result<(Vec<u8>, Room), Problem> {
        let too_large = || {
            let limit = self.max_bytes / MIB;
            let message = format!("the body is larger than the limit of {limit} MiB");
            Problem::new(Kind::TooLarge, message)
        };
        // A client that is still sending would see a reset and not the error, so some excess is read.
        let most_read = 2 * self.max_bytes;
        if body.size_hint().lower() > most_read as u64 {
            return Err(too_large());
        }
        let (mut chunks, deadline) = (body.into_data_stream(), Instant::now() + TIME_LIMIT);
        let (mut kept, mut length) = (Ok((Vec::new(), None)), 0);
        let stalled = |_| Problem::new(Kind::Stalled, "the body did not arrive in time");
        while length <= most_read {
            let next = timeout_at(deadline.min(Instant::now() + STALL_LIMIT), chunks.next());
            let Some(chunk) = next.await.map_err(stalled)? else {
                break;
            };
            let chunk = chunk.map_err(|_| Problem::bad_request("the body broke off"))?;
            length += chunk.len();
            if length > self.max_bytes {
                kept = Err(too_large());
            }
            kept = kept.and_then(|(mut bytes, room)| {
                let room = self.grow(room, length)?;
                bytes.extend_from_slice(&chunk);
                Ok((bytes, room))
            });
        }
        kept
    }

    fn grow(&self, room: Room, length: usize) -> Result<Room, Problem> {
        let held = room.as_ref().map_or(0, |room| room.num_permits());
        let more = length.saturating_sub(FREE_BYTES) / SHARE_BYTES - held;
        if more == 0 {
            return Ok(room);
        }
        let more = more.try_into().unwrap_or(u32::MAX);
        let Ok(mut grown) = self.shares.clone().try_acquire_many_owned(more) else {
            let kind = Kind::Capacity(LARGEST_BODIES_AT_ONCE);
            let message = "too many large requests are in flight; try again shortly";
            return Err(Problem::new(kind, message));
        };
        room.into_iter().for_each(|room| grown.merge(room));
        Ok(Some(grown))
    }
}

/// A body that is a JSON object.
pub(crate) fn parse_json(body: &[u8]) -> Result<Value, Problem> {
    let body = body.strip_prefix(b"\xef\xbb\xbf").unwrap_or(body);
    let marks = body.iter().filter(|byte| b",[{".contains(byte));
    if body.len() > MAX_JSON_VALUES && marks.count() > MAX_JSON_VALUES {
        let message = format!("the body has more than {MAX_JSON_VALUES} commas and brackets");
        return Err(Problem::new(Kind::TooLarge, message));
    }
    let message = match serde_json::from_slice(body) {
        Ok(object @ Value::Object(_)) => return Ok(object),
        Ok(_) => "the body must be a JSON object".to_owned(),
        Err(error) => format!("the body is not valid JSON: {error}"),
    };
    Err(Problem::invalid("", message))
}

/// Typed members of a JSON object. `null` counts as absent.
pub(crate) trait Fields {
    fn optional_text(&self, key: &'static str) -> Result<Option<&str>, Problem>;
    fn list(&self, key: &'static str) -> Result<&[Value], Problem>;

    fn text(&self, key: &'static str) -> Result<&str, Problem> {
        self.optional_text(key)?
            .ok_or_else(|| Problem::invalid(key, format!("`{key}` is missing")))
    }
}

impl Fields for Value {
    fn optional_text(&self, key: &'static str) -> Result<Option<&str>, Problem> {
        match &self[key] {
            Self::Null => Ok(None),
            Self::String(text) => Ok(Some(text)),
            _ => Err(Problem::invalid(key, format!("`{key}` must be a string"))),
        }
    }

    fn list(&self, key: &'static str) -> Result<&[Value], Problem> {
        match &self[key] {
            Self::Null => Ok(&[]),
            Self::Array(items) => Ok(items),
            _ => Err(Problem::invalid(key, format!("`{key}` must be a list"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn large_bodies_share_a_bound_that_small_ones_are_outside() {
        let reader = Reader::new(0);
        let read = async |bytes| {
            reader
                .read(vec![0; bytes].into())
                .await
                .map(|(_, room)| room)
                .map_err(|problem| problem.kind)
        };
        assert_eq!(read(2 * MIB + 1).await.err(), Some(Kind::TooLarge));
        let mut held = Vec::new();
        while let Ok(room) = read(2 * MIB).await {
            held.push(room);
            assert!(held.len() < 40);
        }
        assert!(
            matches!(read(2 * MIB).await, Err(Kind::Capacity(_))) && read(FREE_BYTES).await.is_ok()
        );
        held.pop();
        assert!(read(2 * MIB).await.is_ok());
    }

    #[tokio::test(start_paused = true)]
    async fn a_body_that_stalls_is_given_up() {
        let body = Body::from_stream(futures::stream::pending::<Result<Vec<u8>, std::io::Error>>());
        assert_eq!(
            Reader::new(0).read(body).await.unwrap_err().kind,
            Kind::Stalled
        );
    }
}
