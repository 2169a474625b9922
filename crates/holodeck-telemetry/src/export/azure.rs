//! Azure Monitor (Application Insights), with a store on disk for what could not be sent.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use holodeck_core::agent::AzureMonitorExporter;
use holodeck_core::{Secret, async_trait};
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use opentelemetry_application_insights::Exporter;
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use url::Url;

use super::Pipelines;
use super::network::{Link, Network, Undelivered, client_for};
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
    Exporter::new_from_connection_string(connection_string.expose().trim(), ()).map(drop).map_err(|_| INVALID)
}

pub(crate) fn add<'a>(
    pipelines: Pipelines<'a>,
    settings: &AzureMonitorExporter,
    base_dir: &Path,
    network: &Network,
) -> Result<Pipelines<'a>, SetupError> {
    let folder = settings.storage_directory.as_deref().unwrap_or(".holodeck/azure-monitor");
    let store = (!settings.disable_offline_storage).then(|| base_dir.join(folder));
    let text = settings.connection_string.as_ref().map(Secret::expose).unwrap_or_default().trim();
    let wants_plain = text.to_lowercase().contains("ingestionendpoint=http://");
    let uploader =
        Uploader { link: network.link(), wants_plain, client: Arc::default(), store, is_resending: Arc::default() };
    let exporter = Exporter::new_from_connection_string(text, uploader)
        .map_err(|_| SetupError(format!("`observability.exporters.azure_monitor.connection_string` {INVALID}")))?;
    // With the rate, Azure Monitor scales its counts of spans back up.
    let sampled = exporter.clone().with_sample_rate(pipelines.settings.traces.sample_rate);
    Ok(pipelines.with_spans(sampled).with_metrics(exporter.clone()).with_logs(exporter))
}

#[derive(Clone)]
struct Uploader {
    link: Arc<Link>,
    client: Arc<std::sync::OnceLock<reqwest::Client>>,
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
            Err(failure) => {
                let fate = match self.store.as_ref().filter(|_| failure.is_passing) {
                    None => "it is lost".to_owned(),
                    Some(folder) => match keep(folder, request.body()) {
                        Ok(()) => format!("it is kept in {} for a later run", folder.display()),
                        Err(error) => format!("it cannot be kept in {}: {error}", folder.display()),
                    },
                };
                self.link.warn(format!("telemetry did not reach Azure Monitor: {}; {fate}", failure.cause));
            }
        }
        Ok(Response::new(Bytes::new()))
    }
}

impl Uploader {
    async fn upload(&self, url: &Url, body: Bytes) -> Result<(), Undelivered> {
        let client = match self.client.get() {
            Some(client) => client.clone(),
            None => {
                let client = client_for(url, TIMEOUT).build()?;
                self.client.get_or_init(|| client).clone()
            }
        };
        let url = url.clone();
        let attempt = move || {
            let request =
                client.post(url.clone()).header(CONTENT_TYPE, "application/json").header(CONTENT_ENCODING, "gzip");
            let request = request.body(body.clone());
            async move {
                let status = request.send().await?.status();
                // 206 says that some items were refused.
                if status == 200 { Ok(()) } else { Err(Undelivered::of_status(status)) }
            }
        };
        self.link.deliver(attempt).await
    }

    async fn resend(&self, url: &Url) {
        let Some(folder) = self.store.as_ref().filter(|_| !self.is_resending.swap(true, Ordering::AcqRel)) else {
            return;
        };
        for (file, _) in stored(folder).into_iter().take(RESENT_AT_ONCE) {
            // Whoever removes a file sends it, so two processes never both do.
            let Ok(body) =
                std::fs::read(&file).and_then(|body| std::fs::remove_file(&file).map(|()| Bytes::from(body)))
            else {
                continue;
            };
            if self.upload(url, body.clone()).await.is_err_and(|failure| failure.is_passing) {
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
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let ours = entries.filter(|entry| {
        entry.file_name().to_str().is_some_and(|name| name.starts_with("holodeck-") && name.ends_with(EXTENSION))
    });
    let fresh = ours.filter_map(|entry| {
        let about = entry.metadata().ok()?;
        let is_stale = about.modified().ok()?.elapsed().is_ok_and(|age| age > MAX_STORED_AGE);
        (!is_stale || std::fs::remove_file(entry.path()).is_err()).then(|| (entry.path(), about.len()))
    });
    fresh.collect()
}

fn keep(folder: &Path, body: &[u8]) -> io::Result<()> {
    if stored(folder).iter().map(|(_, size)| size).sum::<u64>() + body.len() as u64 > MAX_STORED_BYTES {
        return Err(io::Error::other("it already holds 50 MiB"));
    }
    let (now, process) = (SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos(), std::process::id());
    holodeck_core::replace_file(&folder.join(format!("holodeck-{now}-{process}.{EXTENSION}")), body)
}

impl std::fmt::Debug for Uploader {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Azure Monitor")
    }
}
