//! Downloads one file, within a size and a time.

use std::time::Duration;

use holodeck_core::error_text::root_cause;
use holodeck_core::http_body::read_within;
use holodeck_core::http_client::client_for;
use holodeck_core::{Project, Secret};
use reqwest::Response;
use reqwest::header::{AUTHORIZATION, HeaderValue, LOCATION};
use url::Url;

use crate::convert::{ConvertError, MAX_BYTES};
use crate::error::{KnowledgeError, Result};

/// The `Authorization` header for the source of a search tool.
pub(crate) const AUTH_VARIABLE: &str = "HOLODECK_HTTP_AUTH_HEADER";
const MAX_REDIRECTS: usize = 10;

/// The whole content at an address from [`parse`]. An error names it without its password or query.
pub(crate) async fn download(
    url: &Url,
    project: &Project,
    authorization: Option<Secret>,
) -> Result<Vec<u8>> {
    let seconds = project.agent.execution.download_timeout;
    let limit = Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
    let late = format!("it took more than {limit:?}; raise `execution.download_timeout`");
    let download = async { body(follow(url.clone(), authorization).await?).await };
    let outcome = tokio::time::timeout(limit, download)
        .await
        .unwrap_or(Err(KnowledgeError::failed(late)));
    let address = public_address(url);
    outcome.map_err(|error| error.reworded(|cause| format!("cannot download {address}: {cause}")))
}

/// The error continues a sentence about the address, which it does not repeat.
pub(crate) fn parse(text: &str) -> Result<Url> {
    match Url::parse(text.trim()) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => Err(KnowledgeError::config(
            "must start with http:// or https://",
        )),
        Err(error) => Err(KnowledgeError::config(format!("is not a URL: {error}"))),
    }
}

pub(crate) fn public_address(url: &Url) -> String {
    url.origin().ascii_serialization() + url.path()
}

/// Follows redirects here, so that credentials which were dropped once stay dropped.
async fn follow(mut url: Url, authorization: Option<Secret>) -> Result<Response> {
    let header = authorization.map(|secret| HeaderValue::from_str(secret.expose()));
    let Ok(mut header) = header.transpose() else {
        let cause = format!("{AUTH_VARIABLE} cannot be sent as a header; keep it to one line");
        return Err(KnowledgeError::failed(cause));
    };
    for _ in 0..=MAX_REDIRECTS {
        let mut request = client_for(&url).build().map_err(describe)?.get(url.clone());
        if let Some(mut header) = header.clone().filter(|_| url.username().is_empty()) {
            header.set_sensitive(true);
            request = request.header(AUTHORIZATION, header);
        }
        let response = request.send().await.map_err(describe)?;
        let next = match response.headers().get(LOCATION) {
            Some(location) if response.status().is_redirection() => {
                url.join(&String::from_utf8_lossy(location.as_bytes()))
            }
            _ => return Ok(response),
        };
        let Some(next) = next.ok().and_then(|next| parse(next.as_str()).ok()) else {
            let cause = "the server redirects to something that is not an http or https address";
            return Err(KnowledgeError::failed(cause));
        };
        let upgrades = next.scheme() == "https"
            && next.host() == url.host()
            && next.port().or(url.port()).is_none();
        header = header.filter(|_| next.origin() == url.origin() || upgrades);
        url = next;
    }
    let cause = format!("the server redirects more than {MAX_REDIRECTS} times");
    Err(KnowledgeError::failed(cause))
}

async fn body(response: Response) -> Result<Vec<u8>> {
    let status = response.status();
    if status != 200 && status != 203 {
        let suspect = match status.as_u16() {
            401 | 403 => "credentials",
            _ => "address",
        };
        let cause = format!("the server answers {status}; check the {suspect}");
        return Err(KnowledgeError::failed(cause));
    }
    if response.content_length() > Some(MAX_BYTES as u64) {
        return Err(KnowledgeError::failed(ConvertError::TooLarge));
    }
    let bytes = read_within(response.bytes_stream(), MAX_BYTES).await;
    bytes
        .map_err(describe)?
        .ok_or_else(|| KnowledgeError::failed(ConvertError::TooLarge))
}

fn describe(error: reqwest::Error) -> KnowledgeError {
    KnowledgeError::failed(root_cause(&error.without_url()))
}
