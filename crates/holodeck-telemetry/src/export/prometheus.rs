//! An address for Prometheus to scrape.

use axum::Router;
use axum::http::{StatusCode, Uri, header};
use holodeck_core::agent::PrometheusExporter;
use prometheus::{Registry, TEXT_FORMAT, TextEncoder};

use super::Pipelines;
use crate::SetupError;

impl Pipelines<'_> {
    pub(super) fn with_prometheus(
        mut self,
        settings: &PrometheusExporter,
    ) -> Result<Self, SetupError> {
        let (notices, runtime) = (self.setup.notices, &self.network.handle);
        if !self.settings.metrics.enabled {
            notices
                .warn("`observability.exporters.prometheus` has no effect: metrics are turned off");
            return Ok(self);
        }
        let PrometheusExporter {
            host, port, path, ..
        } = settings;
        let _on_the_network_thread = runtime.enter();
        let bound = std::net::TcpListener::bind((host.as_str(), *port)).and_then(|listener| {
            listener.set_nonblocking(true)?;
            tokio::net::TcpListener::from_std(listener)
        });
        let listener = match bound {
            Ok(listener) => listener,
            Err(error) => {
                let fix = "change `observability.exporters.prometheus`";
                notices.warn(format!(
                    "metrics are not served, as {host}:{port} cannot be listened on: {error}; {fix}"
                ));
                return Ok(self);
            }
        };
        let registry = Registry::new();
        let reader = opentelemetry_prometheus::exporter().with_registry(registry.clone());
        let unusable =
            |error| SetupError(format!("the Prometheus exporter cannot be set up: {error}"));
        self.metrics = self.metrics.with_reader(reader.build().map_err(unusable)?);

        // Not a route, whose syntax would give a meaning to some of the path's characters.
        let path = path.trim_matches('/').to_owned();
        let scrape = async move |uri: Uri| {
            if uri.path().trim_matches('/') != path {
                return Err(StatusCode::NOT_FOUND);
            }
            let text = TextEncoder::new().encode_to_string(&registry.gather());
            text.map(|text| ([(header::CONTENT_TYPE, TEXT_FORMAT)], text))
                .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
        };
        runtime.spawn(axum::serve(listener, Router::new().fallback(scrape)).into_future());
        Ok(self)
    }
}
