//! Why a request was not answered, and how each protocol says so.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use holodeck_core::{BackendError, ErrorKind};
use serde_json::{Value, json};

use crate::Protocol;

pub(crate) const RETRY_AFTER_SECONDS: u32 = 5;

#[derive(Debug, Clone)]
pub(crate) struct Problem {
    pub(crate) kind: Kind,
    pub(crate) message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// The named field of the body is wrong; the body itself if the name is empty.
    Invalid(&'static str),
    BadRequest,
    Unauthorized,
    Forbidden,
    NotFound,
    WrongMethod,
    Stalled,
    Conflict,
    TooLarge,
    /// A limit is reached, and this is its size.
    Capacity(usize),
    Backend {
        is_retriable: bool,
    },
    Unavailable,
    Internal,
}

impl Problem {
    pub(crate) fn new(kind: Kind, message: impl ToString) -> Self {
        Self { kind, message: message.to_string() }
    }

    pub(crate) fn invalid(field: &'static str, message: impl ToString) -> Self {
        Self::new(Kind::Invalid(field), message)
    }

    pub(crate) fn bad_request(message: impl ToString) -> Self {
        Self::new(Kind::BadRequest, message)
    }

    pub(crate) fn cancelled() -> Self {
        Self::from(&BackendError::cancelled())
    }

    pub(crate) fn stopping() -> Self {
        Self::new(Kind::Unavailable, "the server is stopping; try again")
    }

    fn status(&self) -> StatusCode {
        match self.kind {
            Kind::Invalid(_) => StatusCode::UNPROCESSABLE_ENTITY,
            Kind::BadRequest => StatusCode::BAD_REQUEST,
            Kind::Unauthorized => StatusCode::UNAUTHORIZED,
            Kind::Forbidden => StatusCode::FORBIDDEN,
            Kind::NotFound => StatusCode::NOT_FOUND,
            Kind::WrongMethod => StatusCode::METHOD_NOT_ALLOWED,
            Kind::Stalled => StatusCode::REQUEST_TIMEOUT,
            Kind::Conflict => StatusCode::CONFLICT,
            Kind::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Kind::Capacity(_) => StatusCode::TOO_MANY_REQUESTS,
            Kind::Backend { .. } => StatusCode::BAD_GATEWAY,
            Kind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            Kind::Internal => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }

    /// A word for programs to match on.
    pub(crate) fn code(&self) -> &'static str {
        match self.kind {
            Kind::Capacity(_) => "capacity_exceeded",
            Kind::Backend { .. } => "backend_error",
            Kind::Unauthorized => "invalid_api_key",
            Kind::Conflict => "conflict",
            Kind::Unavailable => "unavailable",
            Kind::Internal => "internal_error",
            _ => "invalid_request",
        }
    }

    /// As RFC 9457 has it.
    pub(crate) fn details(&self) -> Value {
        let status = self.status();
        json!({"type": "about:blank", "title": status.canonical_reason(), "status": status.as_u16(), "detail": self.message})
    }

    pub(crate) fn as_openai(&self) -> Value {
        let kind = match self.kind {
            Kind::Capacity(_) => "rate_limit_error",
            _ if self.status().is_server_error() => "server_error",
            _ => "invalid_request_error",
        };
        let field =
            if let Kind::Invalid(field) = self.kind { Some(field).filter(|field| !field.is_empty()) } else { None };
        json!({"error": {"message": self.message, "type": kind, "param": field, "code": self.code()}})
    }

    /// The response to a request for `path`.
    pub(crate) fn render(&self, protocol: Protocol, path: &str) -> Response {
        let (status, error, message) = (self.status(), self.code(), &self.message);
        let mut response = match (protocol, self.kind) {
            (Protocol::OpenAi, Kind::Invalid(_)) => (StatusCode::BAD_REQUEST, Json(self.as_openai())).into_response(),
            // The model was retried here, and a client that tried again by itself would run the tools twice.
            (Protocol::OpenAi, Kind::Backend { .. }) => {
                (status, [("x-should-retry", "false")], Json(self.as_openai())).into_response()
            }
            (Protocol::OpenAi, _) => (status, Json(self.as_openai())).into_response(),
            (_, Kind::Invalid(field)) => {
                let place: Vec<_> = ["body", field].into_iter().filter(|step| !step.is_empty()).collect();
                (status, Json(json!({"detail": [{"loc": place, "msg": message, "type": "value_error"}]})))
                    .into_response()
            }
            (_, Kind::Capacity(limit)) => {
                let body = json!({"error": error, "message": message, "active_sessions": limit, "max_sessions": limit});
                (status, Json(body)).into_response()
            }
            (_, Kind::Backend { is_retriable }) => {
                (status, Json(json!({"error": error, "message": message, "retriable": is_retriable}))).into_response()
            }
            _ => {
                let mut details = self.details();
                details["instance"] = path.into();
                (status, [(header::CONTENT_TYPE, "application/problem+json")], details.to_string()).into_response()
            }
        };
        response.headers_mut().extend(match self.kind {
            Kind::Capacity(_) | Kind::Unavailable => Some((header::RETRY_AFTER, RETRY_AFTER_SECONDS.into())),
            Kind::Unauthorized => Some((header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
            _ => None,
        });
        response
    }
}

impl From<&BackendError> for Problem {
    fn from(error: &BackendError) -> Self {
        let is_lasting =
            matches!(error.kind(), ErrorKind::Config | ErrorKind::Auth | ErrorKind::Rejected | ErrorKind::LimitReached);
        Self::new(Kind::Backend { is_retriable: !is_lasting }, error)
    }
}

/// The gate knows the protocol, and renders it.
impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.status(), axum::Extension(self)).into_response()
    }
}
