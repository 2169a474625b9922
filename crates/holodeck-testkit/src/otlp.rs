//! An OpenTelemetry collector that keeps what it is sent.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use http_body_util::{BodyExt, Full};

use crate::loopback::{Loopback, lock, readable};

/// An OTLP receiver on loopback that takes gRPC and HTTP on one port, and stops when dropped.
#[derive(Debug)]
pub struct OtlpReceiver {
    server: Loopback,
    exports: Exports,
}

type Exports = Arc<Mutex<Vec<Export>>>;

/// The kinds of telemetry.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Signal {
    /// Spans.
    Traces,
    /// Metrics.
    Metrics,
    /// Log records and events.
    Logs,
}

/// One request to the receiver.
#[derive(Debug, Clone)]
pub struct Export {
    /// What it carries.
    pub signal: Signal,
    /// Whether it came over gRPC.
    pub is_grpc: bool,
    /// Its headers or metadata, by lower-case name.
    pub headers: BTreeMap<String, String>,
    /// The protobuf message as it was sent, without gRPC's frame.
    pub body: Vec<u8>,
}

impl OtlpReceiver {
    /// Starts a receiver on a free port.
    pub fn start() -> Self {
        let exports = Exports::default();
        Self {
            server: Loopback::serve(Router::new().fallback(receive).with_state(exports.clone())),
            exports,
        }
    }

    /// The endpoint, for either protocol.
    pub fn url(&self) -> String {
        format!("http://{}", self.server.address)
    }

    /// The requests so far, oldest first.
    pub fn exports(&self) -> Vec<Export> {
        lock(&self.exports).clone()
    }

    /// Whether any uncompressed export of `signal` holds these bytes. Protobuf keeps strings
    /// and ids as they are, so this finds them without decoding.
    pub fn has(&self, signal: Signal, wanted: impl AsRef<[u8]>) -> bool {
        let wanted = wanted.as_ref();
        let holds = |export: &Export| {
            export
                .body
                .windows(wanted.len())
                .any(|bytes| bytes == wanted)
        };
        lock(&self.exports)
            .iter()
            .any(|export| export.signal == signal && holds(export))
    }
}

async fn receive(
    State(exports): State<Exports>,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let (signal, is_grpc) = match uri.path() {
        "/v1/traces" => (Signal::Traces, false),
        "/v1/metrics" => (Signal::Metrics, false),
        "/v1/logs" => (Signal::Logs, false),
        "/opentelemetry.proto.collector.trace.v1.TraceService/Export" => (Signal::Traces, true),
        "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export" => {
            (Signal::Metrics, true)
        }
        "/opentelemetry.proto.collector.logs.v1.LogsService/Export" => (Signal::Logs, true),
        _ => return StatusCode::NOT_FOUND.into_response(),
    };
    // A flag and a length come before each gRPC message; all zero, they are an empty one.
    const EMPTY_MESSAGE: &[u8] = &[0; 5];
    let body = body
        .iter()
        .skip(if is_grpc { EMPTY_MESSAGE.len() } else { 0 })
        .copied()
        .collect();
    lock(&exports).push(Export {
        signal,
        is_grpc,
        headers: readable(&headers),
        body,
    });
    if !is_grpc {
        return [(CONTENT_TYPE, "application/x-protobuf")].into_response();
    }
    let success =
        HeaderMap::from_iter([(HeaderName::from_static("grpc-status"), HeaderValue::from(0))]);
    let body = Full::new(Bytes::from_static(EMPTY_MESSAGE))
        .with_trailers(async { Some(Ok::<_, Infallible>(success)) });
    ([(CONTENT_TYPE, "application/grpc")], Body::new(body)).into_response()
}
