//! The connections that `opentelemetry-otlp` is given.
//!
//! Left to itself it would read the process's variables but not `.env`, and add their headers to
//! whatever address it has. So both connections put our headers in place of those.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use holodeck_core::async_trait;
use holodeck_core::error_text::root_cause;
use holodeck_core::http_client::USER_AGENT;
use http::HeaderMap;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http_body_util::{BodyExt, Limited};
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use parking_lot::Mutex;
use tonic::metadata::MetadataMap;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity};
use url::Url;

use crate::SetupError;
use crate::export::client_for;
use crate::otlp_settings::Variables;

const MAX_REPLY_BYTES: usize = 1024 * 1024;
const MAX_PROBE: Duration = Duration::from_secs(1);

/// Why exports are not getting through.
#[derive(Clone)]
pub(super) struct Trouble {
    pub(super) cause: String,
    pub(super) is_unreachable: bool,
}

impl Trouble {
    fn new(cause: impl Into<String>, is_unreachable: bool) -> Self {
        let cause = cause.into();
        Self {
            cause,
            is_unreachable,
        }
    }
}

pub(super) enum Transport {
    Http(Arc<Http>),
    Grpc(Box<Endpoint>, Headers),
}

impl Transport {
    pub(super) fn http(
        url: &Url,
        headers: HeaderMap,
        timeout: Duration,
        tls: Tls,
    ) -> Result<Self, SetupError> {
        let mut client = client_for(url, timeout).default_headers(headers);
        if let Some(roots) = tls.roots {
            let roots = reqwest::Certificate::from_pem_bundle(&roots).map_err(unusable)?;
            client = client.tls_certs_only(roots);
        }
        if let Some((certificate, key)) = tls.identity {
            let identity = reqwest::Identity::from_pem(&[certificate, key].join(&b'\n'));
            client = client.identity(identity.map_err(unusable)?);
        }
        Ok(Self::Http(Arc::new(Http {
            client: client.build().map_err(unusable)?,
            url: url.clone(),
            trouble: Mutex::default(),
        })))
    }

    pub(super) fn grpc(
        url: &Url,
        headers: HeaderMap,
        timeout: Duration,
        tls: Tls,
    ) -> Result<Self, SetupError> {
        let endpoint = Endpoint::from_shared(url.origin().ascii_serialization());
        // The pings find a connection whose other end has vanished.
        let mut endpoint = endpoint
            .and_then(|endpoint| endpoint.user_agent(USER_AGENT))
            .map_err(unusable)?
            .timeout(timeout)
            .connect_timeout(timeout)
            .http2_keep_alive_interval(timeout)
            .keep_alive_timeout(timeout);
        if url.scheme() == "https" {
            let config = ClientTlsConfig::new().assume_http2(true).timeout(timeout);
            let mut config = match tls.roots {
                Some(roots) => config.ca_certificate(Certificate::from_pem(roots)),
                None => config.with_native_roots(),
            };
            if let Some((certificate, key)) = tls.identity {
                config = config.identity(Identity::from_pem(certificate, key));
            }
            endpoint = endpoint.tls_config(config).map_err(unusable)?;
        }
        let headers = Headers(MetadataMap::from_headers(headers));
        Ok(Self::Grpc(Box::new(endpoint), headers))
    }

    /// The exporter does not say why it is retrying.
    pub(super) async fn trouble(&self) -> Trouble {
        let known = match self {
            Self::Http(http) => http.trouble.lock().clone(),
            Self::Grpc(endpoint, _) => {
                let probe = tokio::time::timeout(MAX_PROBE, endpoint.connect()).await;
                probe.ok().map(|connected| match connected {
                    Ok(_) => Trouble::new("it is busy or silent, or does not speak gRPC", false),
                    Err(error) => Trouble::new(root_cause(&error), true),
                })
            }
        };
        known.unwrap_or_else(|| Trouble::new("it did not answer in time", false))
    }
}

pub(super) fn unusable(error: impl std::error::Error + 'static) -> SetupError {
    let cause = root_cause(&error);
    SetupError(format!("the OTLP exporter cannot be set up: {cause}"))
}

/// The PEM files that the variables name.
#[derive(Default)]
pub(super) struct Tls {
    roots: Option<Vec<u8>>,
    /// A certificate and its key.
    identity: Option<(Vec<u8>, Vec<u8>)>,
}

impl Tls {
    pub(super) fn read(url: &Url, variables: &Variables<'_>) -> Result<Self, SetupError> {
        if url.scheme() != "https" {
            return Ok(Self::default());
        }
        let read = |(name, file): (String, &str)| {
            let unread = |error| format!("{name} names {file}, which cannot be read: {error}");
            std::fs::read(file).map_err(unread).map_err(SetupError)
        };
        let pem = |key: &str| variables.get(key).map(read).transpose();
        let (certificate, key) = (pem("CLIENT_CERTIFICATE")?, pem("CLIENT_KEY")?);
        if certificate.is_some() != key.is_some() {
            let both = "OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and OTEL_EXPORTER_OTLP_CLIENT_KEY";
            return Err(SetupError(format!("{both} work only together; set both")));
        }
        Ok(Self {
            roots: pem("CERTIFICATE")?,
            identity: certificate.zip(key),
        })
    }
}

#[derive(Clone)]
pub(super) struct Headers(MetadataMap);

impl tonic::service::Interceptor for Headers {
    fn call(&mut self, mut request: tonic::Request<()>) -> tonic::Result<tonic::Request<()>> {
        *request.metadata_mut() = self.0.clone();
        Ok(request)
    }
}

pub(super) struct Http {
    client: reqwest::Client,
    url: Url,
    /// Of the latest request.
    trouble: Mutex<Option<Trouble>>,
}

#[async_trait]
impl HttpClient for Http {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let mut post = self.client.post(self.url.clone());
        for name in [CONTENT_TYPE, CONTENT_ENCODING] {
            if let Some(value) = request.headers().get(&name) {
                post = post.header(name, value.clone());
            }
        }
        let sent = post.body(request.into_body()).send().await;
        let sent = sent.map_err(reqwest::Error::without_url);
        *self.trouble.lock() = match &sent {
            Ok(reply) if reply.status().is_success() => None,
            Ok(reply) => Some(Trouble::new(
                format!("it answered {}", reply.status()),
                false,
            )),
            Err(error) => Some(Trouble::new(root_cause(error), error.is_connect())),
        };
        let (head, body) = Response::from(sent?).into_parts();
        // The status has settled the export, so a body that is cut must not have it sent again.
        let body = Limited::new(body, MAX_REPLY_BYTES).collect().await;
        let body = body.map(|body| body.to_bytes()).unwrap_or_default();
        Ok(Response::from_parts(head, body))
    }
}

impl fmt::Debug for Http {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("OTLP over HTTP")
    }
}
