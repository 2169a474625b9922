//! An address for Prometheus to scrape.

use axum::Router;
use axum::http::{StatusCode, Uri, header};
use holodeck_core::Notices;
use holodeck_core::agent::PrometheusExporter;
use prometheus::{Registry, TEXT_FORMAT, TextEncoder};

use super::{Network, Pipelines};
use crate::SetupError;

pub(crate) fn add<'a>(
    mut pipelines: Pipelines<'a>,
    settings: &PrometheusExporter,
    network: &Network,
    notices: &Notices,
) -> Result<Pipelines<'a>, SetupError> {
    if !pipelines.settings.metrics.enabled {
        notices.warn("`observability.exporters.prometheus` has no effect: metrics are turned off");
        return Ok(pipelines);
    }
    let PrometheusExporter { host, port, path, .. } = settings;
    let _on_the_network_thread = network.handle.enter();
    let bound = std::net::TcpListener::bind((host.as_str(), *port))
        .and_then(|listener| listener.set_nonblocking(true).and_then(|()| tokio::net::TcpListener::from_std(listener)));
    let listener = match bound {
        Ok(listener) => listener,
        Err(error) => {
            let fix = "change `observability.exporters.prometheus`";
            notices.warn(format!("metrics are not served, as {host}:{port} cannot be listened on: {error}; {fix}"));
            return Ok(pipelines);
        }
    };
    let registry = Registry::new();
    let reader = opentelemetry_prometheus::exporter().with_registry(registry.clone()).build();
    let reader = reader.map_err(|error| SetupError(format!("the Prometheus exporter cannot be set up: {error}")))?;
    pipelines.metrics = pipelines.metrics.with_reader(reader);

    // Not a route, whose syntax would give a meaning to some of the path's characters.
    let path = path.trim_matches('/').to_owned();
    let scrape = async move |uri: Uri| {
        if uri.path().trim_matches('/') != path {
            return Err(StatusCode::NOT_FOUND);
        }
        let text = TextEncoder::new().encode_to_string(&registry.gather());
        text.map(|text| ([(header::CONTENT_TYPE, TEXT_FORMAT)], text)).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
    };
    network.handle.spawn(axum::serve(listener, Router::new().fallback(scrape)).into_future());
    Ok(pipelines)
}
