//! Where requests go.

use holodeck_core::agent::{ApiStyle, ModelConfig};
use holodeck_core::{Environment, Secret};
use url::Url;

use crate::service::{COMPATIBLE, Service, without};

const OPENAI_HOST: &str = "api.openai.com";
const BASE_URL: &str = "OPENAI_BASE_URL";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Api {
    Responses,
    Chat,
}

#[derive(Clone)]
pub(crate) struct Endpoint {
    pub(crate) service: &'static Service,
    pub(crate) api: Api,
    /// The whole address, which may hold credentials.
    pub(crate) url: Url,
}

/// Why there is no address, as the rest of a sentence that begins with its setting. It leaves the
/// address out, since that may hold a password.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum InvalidAddress {
    #[error("{0}")]
    Missing(&'static str),
    #[error("is not a valid URL: {0}")]
    Syntax(url::ParseError),
    #[error("must start with http:// or https://")]
    Scheme,
}

impl Endpoint {
    /// The same server's route for embeddings.
    pub(crate) fn for_embeddings(mut self) -> Self {
        let path = base_path(self.url.path(), self.service);
        self.url.set_path(&format!("{path}/embeddings"));
        self.api = Api::Chat;
        self
    }

    /// The same server's `route`, which is beside `/v1`.
    pub(crate) fn beside_v1(mut self, route: &str) -> Self {
        let path = base_path(self.url.path(), self.service);
        self.url
            .set_path(&format!("{}{route}", without(&path, &["/v1"])));
        self
    }

    /// The setting that an [`InvalidAddress`] of `model` is about.
    pub(crate) fn setting(model: &ModelConfig) -> &'static str {
        match written(model) {
            None if names_openai(model) => BASE_URL,
            _ => "`model.endpoint`",
        }
    }

    /// The route for `model`'s answers.
    pub(crate) fn new(model: &ModelConfig, env: &Environment) -> Result<Self, InvalidAddress> {
        let mut service = Service::of(model);
        let from_env = env.secret(BASE_URL).filter(|_| names_openai(model));
        let address = written(model).or(from_env.as_ref().map(Secret::expose));
        let address = address.or(service.default_address);
        let mut url = parse(address.ok_or(InvalidAddress::Missing(service.no_address))?)?;
        let host = url.host_str().unwrap_or_default();
        if names_openai(model) && host != OPENAI_HOST && !host.ends_with(".api.openai.com") {
            service = &COMPATIBLE;
        }
        let (api, route) = match model.api.unwrap_or(service.api) {
            ApiStyle::Responses => (Api::Responses, "responses"),
            _ => (Api::Chat, "chat/completions"),
        };
        url.set_path(&format!("{}/{route}", base_path(url.path(), service)));
        if service.has_api_version {
            set_api_version(&mut url, model.api_version.as_deref());
        }
        Ok(Self { service, api, url })
    }

    /// The address without credentials or query, which is safe to show.
    pub(crate) fn shown(&self) -> String {
        self.url.origin().ascii_serialization() + self.url.path()
    }

    /// Whether OpenAI's list prices hold. Its regional hosts charge more.
    pub(crate) fn has_list_prices(&self) -> bool {
        self.url.host_str() == Some(OPENAI_HOST)
    }
}

fn names_openai(model: &ModelConfig) -> bool {
    model.provider.eq_ignore_ascii_case("openai")
}

fn written(model: &ModelConfig) -> Option<&str> {
    let address = model.endpoint.as_deref();
    address.filter(|text| !text.trim().is_empty())
}

fn parse(address: &str) -> Result<Url, InvalidAddress> {
    match Url::parse(address.trim()) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        Err(cause) if address.contains("://") => Err(InvalidAddress::Syntax(cause)),
        _ => Err(InvalidAddress::Scheme),
    }
}

/// The path that routes are added to. People paste whole request URLs, too.
fn base_path(path: &str, service: &Service) -> String {
    let routes = ["/chat/completions", "/responses", "/embeddings"];
    (service.base_path)(without(path.trim_end_matches('/'), &routes))
}

/// Whether `version` is one of Azure's older routes, such as `2024-10-21`, which `/openai/v1` refuses.
pub(crate) fn is_dated(version: &str) -> bool {
    version.starts_with(|first: char| first.is_ascii_digit())
}

/// A version in a pasted URL belongs to the older route that was cut from its path.
fn set_api_version(url: &mut Url, version: Option<&str>) {
    let mut query: Vec<_> = url.query_pairs().into_owned().collect();
    query.retain(|(name, _)| name != "api-version");
    if let Some(version) = version.filter(|version| !version.is_empty() && !is_dated(version)) {
        query.push(("api-version".into(), version.into()));
    }
    url.set_query(None);
    if !query.is_empty() {
        url.query_pairs_mut().extend_pairs(query);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(
        provider: &str,
        address: &str,
        base_url: &str,
    ) -> Result<Endpoint, (&'static str, String)> {
        let mut model = ModelConfig::new(provider, "m");
        model.endpoint = Some(address.to_owned());
        Endpoint::new(
            &model,
            &[("OPENAI_BASE_URL", base_url)].into_iter().collect(),
        )
        .map_err(|cause| (Endpoint::setting(&model), cause.to_string()))
    }

    #[test]
    fn each_provider_finds_its_route() {
        for (provider, address, base_url, expected) in [
            ("openai", "", "", "https://api.openai.com/v1/responses"),
            (
                "OpenAI",
                "https://api.openai.com",
                "",
                "https://api.openai.com/v1/responses",
            ),
            (
                "openai",
                "",
                "http://box:8000/v1/",
                "http://box:8000/v1/chat/completions",
            ),
            (
                "openai",
                " http://own/v1/chat/completions?t=1 ",
                "http://box",
                "http://own/v1/chat/completions?t=1",
            ),
            (
                "openai",
                "https://api.openai.com.example/v1",
                "",
                "https://api.openai.com.example/v1/chat/completions",
            ),
            (
                "ollama",
                "",
                "http://box",
                "http://localhost:11434/v1/chat/completions",
            ),
            (
                "ollama",
                "http://box:1/v1/",
                "",
                "http://box:1/v1/chat/completions",
            ),
            (
                "ollama",
                "http://box:1/llm/api",
                "",
                "http://box:1/llm/v1/chat/completions",
            ),
            (
                "azure_openai",
                "https://r.example/",
                "",
                "https://r.example/openai/v1/responses",
            ),
            (
                "azure_openai",
                "https://r.example/openai/v1",
                "",
                "https://r.example/openai/v1/responses",
            ),
            (
                "azure_openai",
                "https://r.example/openai/deployments/blue/chat/completions?api-version=2024-10-21",
                "",
                "https://r.example/openai/v1/responses",
            ),
        ] {
            assert_eq!(
                resolve(provider, address, base_url).unwrap().url.as_str(),
                expected
            );
        }
    }

    #[test]
    fn a_bad_address_names_its_setting_but_not_its_password() {
        let refusal = |address, base_url| resolve("openai", address, base_url).err().unwrap();
        assert_eq!(
            refusal("localhost:8000", ""),
            (
                "`model.endpoint`",
                "must start with http:// or https://".into()
            )
        );
        assert_eq!(
            refusal("", "http://me:pw@box:port"),
            (
                "OPENAI_BASE_URL",
                "is not a valid URL: invalid port number".into()
            )
        );
    }

    #[test]
    fn only_this_machine_is_loopback() {
        let is_loopback = |host| {
            let endpoint = resolve("openai", &format!("http://{host}:1"), "");
            holodeck_core::is_loopback(&endpoint.unwrap().url)
        };
        assert!(
            ["localhost", "LOCALHOST", "127.0.0.2", "[::1]", "0.0.0.0"]
                .into_iter()
                .all(is_loopback)
        );
        assert!(
            !["localhost.example", "192.0.2.1"]
                .into_iter()
                .any(is_loopback)
        );
    }
}
