//! One OTLP request. A unary gRPC call is a framed POST over HTTP/2, so both protocols use
//! the one HTTP and TLS stack that the rest of the program has.

use holodeck_core::agent::OtlpProtocol;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, TE};
use http::{HeaderMap, HeaderValue};
use http_body_util::{BodyExt, Limited};
use opentelemetry_http::Bytes;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;
use percent_encoding::percent_decode;
use prost::Message;
use url::Url;

use super::network::{Undelivered, gzip};

const MAX_REPLY_BYTES: usize = 1024 * 1024;
/// A compression flag and a length.
const FRAME_HEADER: usize = 5;
/// The gRPC statuses that OTLP calls retryable.
const PASSING_STATUSES: [&str; 6] = ["1", "4", "10", "11", "14", "15"];

/// Where and how one signal is sent.
pub(super) struct Wire {
    pub(super) client: reqwest::Client,
    pub(super) url: Url,
    pub(super) protocol: OtlpProtocol,
    pub(super) headers: HeaderMap,
    pub(super) is_compressed: bool,
}

impl Wire {
    fn is_grpc(&self) -> bool {
        self.protocol == OtlpProtocol::Grpc
    }

    pub(super) fn body(&self, message: &impl Message) -> Bytes {
        let plain = message.encode_to_vec();
        let payload = if self.is_compressed { gzip(&plain) } else { plain };
        if !self.is_grpc() {
            return payload.into();
        }
        let length = u32::try_from(payload.len()).unwrap_or(u32::MAX).to_be_bytes();
        [&[u8::from(self.is_compressed)], &length[..], &payload].concat().into()
    }

    pub(super) async fn post(&self, body: Bytes) -> Result<(), Undelivered> {
        let mut headers = self.headers.clone();
        let mut set = |name, value| headers.insert(name, HeaderValue::from_static(value));
        set(CONTENT_TYPE, if self.is_grpc() { "application/grpc" } else { "application/x-protobuf" });
        if self.is_grpc() {
            set(TE, "trailers");
        }
        if self.is_compressed {
            set(if self.is_grpc() { http::HeaderName::from_static("grpc-encoding") } else { CONTENT_ENCODING }, "gzip");
        }
        let response = self.client.post(self.url.clone()).headers(headers).body(body).send().await?;
        if !response.status().is_success() {
            return Err(Undelivered::of_status(response.status()));
        }
        let (head, body) = http::Response::from(response).into_parts();
        let reply = Limited::new(body, MAX_REPLY_BYTES).collect().await;
        let reply =
            reply.map_err(|error| Undelivered { cause: format!("its answer was cut: {error}"), is_passing: false })?;
        if !self.is_grpc() {
            return accepted(&reply.to_bytes());
        }
        // A refusal may come as headers alone.
        grpc_status(reply.trailers().unwrap_or(&head.headers))?;
        accepted(reply.to_bytes().get(FRAME_HEADER..).unwrap_or_default())
    }
}

fn grpc_status(trailers: &HeaderMap) -> Result<(), Undelivered> {
    let field = |name| trailers.get(name).map(|value| percent_decode(value.as_bytes()).decode_utf8_lossy());
    match field("grpc-status").as_deref() {
        Some("0") => Ok(()),
        Some(status) => Err(Undelivered {
            cause: format!("it answered with gRPC status {status}: {}", field("grpc-message").unwrap_or_default()),
            is_passing: PASSING_STATUSES.contains(&status),
        }),
        None => Err(Undelivered { cause: "its answer is not gRPC".to_owned(), is_passing: false }),
    }
}

/// The replies of all three signals have the same fields.
fn accepted(reply: &[u8]) -> Result<(), Undelivered> {
    match ExportTraceServiceResponse::decode(reply).ok().and_then(|reply| reply.partial_success) {
        Some(part) if part.rejected_spans > 0 => Err(Undelivered {
            cause: format!("it refused {} items: {}", part.rejected_spans, part.error_message),
            is_passing: false,
        }),
        _ => Ok(()),
    }
}
