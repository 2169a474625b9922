//! Azure Monitor (Application Insights), with a store on disk for what could not be sent.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};
use std::{fs, io, process};

use holodeck_core::agent::AzureMonitorExporter;
use holodeck_core::{Secret, async_trait};
use opentelemetry_application_insights::Exporter;
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use tokio::sync::OnceCell;
use url::Url;

use super::link::{Delivery, Link, Undelivered};
use super::{Pipelines, client_for};
use crate::SetupError;

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_STORED_BYTES: u64 = 50 * 1024 * 1024;
/// Azure Monitor refuses older items.
const MAX_STORED_AGE: Duration = Duration::from_secs(48 * 60 * 60);
/// How many stored exports follow each that got through, so that a backlog holds nothing up.
const RESENT_AT_ONCE: usize = 8;
const EXTENSION: &str = "gz";
const INVALID: &str = "is not an Application Insights connection string; it has the form `InstrumentationKey=…;IngestionEndpoint=https://…`";

pub(crate) fn check(connection_string: &Secret) -> Result<(), &'static str> {
    // The parser's own message could quote the string.
    let parsed = Exporter::new_from_connection_string(connection_string.expose().trim(), ());
    parsed.map(drop).or(Err(INVALID))
}

impl Pipelines<'_> {
    pub(super) fn with_azure(self, settings: &AzureMonitorExporter) -> Result<Self, SetupError> {
        let folder = settings.storage_directory.as_deref();
        let folder = folder.unwrap_or(".holodeck/azure-monitor");
        let text = settings.connection_string.as_ref().map(Secret::expose);
        let text = text.unwrap_or_default().trim();
        let uploader = Uploader {
            link: Link::new(self.network),
            client: Arc::default(),
            wants_plain: text.to_lowercase().contains("ingestionendpoint=http://"),
            store: (!settings.disable_offline_storage).then(|| self.setup.base_dir.join(folder)),
            is_resending: Arc::default(),
        };
        let key = "observability.exporters.azure_monitor.connection_string";
        let exporter = Exporter::new_from_connection_string(text, uploader)
            .map_err(|_| SetupError(format!("`{key}` {INVALID}")))?;
        // With the rate, Azure Monitor scales its counts of spans back up.
        let rate = self.settings.traces.sample_rate;
        let pipelines = self.with_spans(exporter.clone().with_sample_rate(rate));
        Ok(pipelines.with_metrics(exporter.clone()).with_logs(exporter))
    }
}

#[derive(Clone)]
struct Uploader {
    link: Arc<Link>,
    client: Arc<OnceCell<reqwest::Client>>,
    /// The connection string says `http://`.
    wants_plain: bool,
    store: Option<PathBuf>,
    is_resending: Arc<AtomicBool>,
}

#[async_trait]
impl HttpClient for Uploader {
    /// Always reports success, or the exporter would go on retrying for half a minute.
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let mut url = Url::parse(&request.uri().to_string())?;
        // The exporter insists on TLS, which a forwarder on this machine need not have.
        if self.wants_plain && holodeck_core::is_loopback(&url) {
            let _ = url.set_scheme("http");
        }
        match self.upload(&url, request.body().clone()).await {
            Ok(()) => self.resend(&url).await,
            Err(Undelivered {
                cause,
                is_retryable,
            }) => {
                let fate = match self.store.as_ref().filter(|_| is_retryable) {
                    None => "it is lost".to_owned(),
                    Some(folder) => match keep(folder, request.body()) {
                        Ok(()) => format!("it is kept in {} for a later run", folder.display()),
                        Err(error) => format!("it cannot be kept in {}: {error}", folder.display()),
                    },
                };
                self.link.warn(format!(
                    "telemetry did not reach Azure Monitor: {cause}; {fate}"
                ));
            }
        }
        Ok(Response::new(Bytes::new()))
    }
}

impl Uploader {
    async fn upload(&self, url: &Url, body: Bytes) -> Delivery {
        let connect = async || client_for(url, TIMEOUT).build();
        let client = self.client.get_or_try_init(connect).await?;
        let request = client.post(url.clone()).header("content-encoding", "gzip");
        let request = request.header("content-type", "application/json");
        // 206 says that some items were refused.
        let read = async |response: reqwest::Response| match response.status() {
            http::StatusCode::OK => Ok(()),
            status => Err(Undelivered::of_status(status)),
        };
        self.link.deliver(request.body(body), read).await
    }

    async fn resend(&self, url: &Url) {
        let is_first = |_: &_| !self.is_resending.swap(true, Ordering::AcqRel);
        let Some(folder) = self.store.as_ref().filter(is_first) else {
            return;
        };
        for (file, _) in stored(folder).into_iter().take(RESENT_AT_ONCE) {
            // Whoever removes a file sends it, so two processes never both do.
            let taken = fs::read(&file).and_then(|body| fs::remove_file(&file).map(|()| body));
            let Ok(body) = taken.map(Bytes::from) else {
                continue;
            };
            let sent = self.upload(url, body.clone()).await;
            if sent.is_err_and(|failure| failure.is_retryable) {
                // There is no other place for it.
                let _ = keep(folder, &body);
                break;
            }
        }
        self.is_resending.store(false, Ordering::Release);
    }
}

/// Our files in `folder` with their sizes, after removing those that are too old to send.
fn stored(folder: &Path) -> Vec<(PathBuf, u64)> {
    let fresh = |entry: fs::DirEntry| {
        let name = entry.file_name().into_string().ok()?;
        let is_ours = name.starts_with("holodeck-") && name.ends_with(EXTENSION);
        let about = entry.metadata().ok().filter(|_| is_ours)?;
        let age = about.modified().ok()?.elapsed().unwrap_or_default();
        let is_removed = age > MAX_STORED_AGE && fs::remove_file(entry.path()).is_ok();
        (!is_removed).then(|| (entry.path(), about.len()))
    };
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries.filter_map(fresh).collect()
}

fn keep(folder: &Path, body: &[u8]) -> io::Result<()> {
    if stored(folder).iter().map(|(_, size)| size).sum::<u64>() + body.len() as u64
        > MAX_STORED_BYTES
    {
        return Err(io::Error::other("it already holds 50 MiB"));
    }
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let name = format!("holodeck-{}-{}.{EXTENSION}", now.as_nanos(), process::id());
    holodeck_core::replace_file(&folder.join(name), body)
}

impl std::fmt::Debug for Uploader {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Azure Monitor")
    }
}
