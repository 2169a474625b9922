//! One OTLP request. A unary gRPC call is a framed POST over HTTP/2, so both protocols use
//! the one HTTP and TLS stack that the rest of the program has.

use std::io::Read;

use flate2::{Compression, read::GzEncoder};
use http::{HeaderMap, HeaderValue};
use http_body_util::{BodyExt, Limited};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;
use percent_encoding::percent_decode;
use prost::Message;

use super::network::{Delivery, Undelivered};

const MAX_REPLY_BYTES: usize = 1024 * 1024;
/// A compression flag and a length.
const FRAME_HEADER: usize = 5;
/// The gRPC statuses that OTLP calls retryable.
const RETRYABLE_STATUSES: [&str; 6] = ["1", "4", "10", "11", "14", "15"];

#[derive(Clone, Copy)]
pub(super) struct Wire {
    pub(super) is_grpc: bool,
    pub(super) is_compressed: bool,
}

impl Wire {
    pub(super) fn set_headers(self, headers: &mut HeaderMap) {
        let mut set = |name, value| headers.insert(name, HeaderValue::from_static(value));
        let encoding = if self.is_grpc {
            set("content-type", "application/grpc");
            set("te", "trailers");
            "grpc-encoding"
        } else {
            set("content-type", "application/x-protobuf");
            "content-encoding"
        };
        if self.is_compressed {
            set(encoding, "gzip");
        }
    }

    pub(super) fn body(self, message: &impl Message) -> Vec<u8> {
        let mut payload = message.encode_to_vec();
        if self.is_compressed {
            let plain = std::mem::take(&mut payload);
            // Reading a slice into a vector cannot fail.
            let _ = GzEncoder::new(&*plain, Compression::fast()).read_to_end(&mut payload);
        }
        if !self.is_grpc {
            return payload;
        }
        let length = u32::try_from(payload.len()).unwrap_or(u32::MAX);
        let flag = [u8::from(self.is_compressed)];
        [&flag[..], &length.to_be_bytes(), &payload].concat()
    }

    pub(super) async fn read(self, response: reqwest::Response) -> Delivery {
        if !response.status().is_success() {
            return Err(Undelivered::of_status(response.status()));
        }
        let (head, body) = http::Response::from(response).into_parts();
        let cut = |error| Undelivered::new(format!("its answer was cut: {error}"), false);
        let reply = Limited::new(body, MAX_REPLY_BYTES).collect().await;
        let reply = reply.map_err(cut)?;
        if !self.is_grpc {
            return accepted(&reply.to_bytes());
        }
        // A refusal may come as headers alone.
        grpc_status(reply.trailers().unwrap_or(&head.headers))?;
        accepted(reply.to_bytes().get(FRAME_HEADER..).unwrap_or_default())
    }
}

fn grpc_status(trailers: &HeaderMap) -> Delivery {
    let field = |name| Some(percent_decode(trailers.get(name)?.as_bytes()).decode_utf8_lossy());
    let message = field("grpc-message").unwrap_or_default();
    match field("grpc-status").as_deref() {
        Some("0") => Ok(()),
        Some(status) => {
            let cause = format!("it answered with gRPC status {status}: {message}");
            Err(Undelivered::new(
                cause,
                RETRYABLE_STATUSES.contains(&status),
            ))
        }
        None => Err(Undelivered::new("its answer is not gRPC", false)),
    }
}

/// The replies of all three signals have the same fields.
fn accepted(reply: &[u8]) -> Delivery {
    let reply = ExportTraceServiceResponse::decode(reply).unwrap_or_default();
    let part = reply.partial_success.unwrap_or_default();
    let (count, message) = (part.rejected_spans, part.error_message);
    if count > 0 {
        let cause = format!("it refused {count} items: {message}");
        return Err(Undelivered::new(cause, false));
    }
    Ok(())
}
