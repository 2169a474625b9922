//! Where requests go.

use holodeck_core::agent::{ApiStyle, ModelConfig};
use holodeck_core::{Environment, Secret};
use url::Url;

const OPENAI_HOST: &str = "api.openai.com";
const OPENAI_URL: &str = "https://api.openai.com/v1";
const BASE_URL: &str = "OPENAI_BASE_URL";
const OLLAMA_URL: &str = "http://localhost:11434";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Service {
    OpenAi,
    Azure,
    Ollama,
    /// `provider: openai` at another address.
    Compatible,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Api {
    Responses,
    Chat,
}

#[derive(Clone)]
pub(crate) struct Endpoint {
    pub(crate) service: Service,
    pub(crate) api: Api,
    /// The whole address, which may hold credentials.
    pub(crate) url: Url,
}

/// Why there is no address, as the rest of a sentence that begins with its setting. It leaves the
/// address out, since that may hold a password.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum InvalidAddress {
    #[error("is needed for Azure, such as https://NAME.openai.azure.com")]
    MissingForAzure,
    #[error("is needed for this provider")]
    Missing,
    #[error("is not a valid URL: {0}")]
    Syntax(url::ParseError),
    #[error("must start with http:// or https://")]
    Scheme,
}

impl Service {
    /// What `provider` names. Any other name that the factory was given is a compatible server.
    pub(crate) fn of(model: &ModelConfig) -> Self {
        match model.provider.to_lowercase().as_str() {
            "openai" => Self::OpenAi,
            "azure_openai" => Self::Azure,
            "ollama" => Self::Ollama,
            _ => Self::Compatible,
        }
    }

    pub(crate) fn key_variable(self) -> Option<&'static str> {
        match self {
            Self::OpenAi | Self::Compatible => Some("OPENAI_API_KEY"),
            Self::Azure => Some("AZURE_OPENAI_API_KEY"),
            Self::Ollama => None,
        }
    }

    pub(crate) fn key_sources(self) -> String {
        let variable = self.key_variable().map(|name| format!("{name} or "));
        variable.unwrap_or_default() + "`model.api_key`"
    }
}

impl Endpoint {
    /// The same server's route for embeddings.
    pub(crate) fn for_embeddings(mut self) -> Self {
        let path = base_path(self.url.path(), self.service);
        self.url.set_path(&format!("{path}/embeddings"));
        self.api = Api::Chat;
        self
    }

    /// The setting that an [`InvalidAddress`] of `model` is about.
    pub(crate) fn setting(model: &ModelConfig) -> &'static str {
        match (written(model), Service::of(model)) {
            (None, Service::OpenAi) => BASE_URL,
            _ => "`model.endpoint`",
        }
    }

    /// The route for `model`'s answers.
    pub(crate) fn new(model: &ModelConfig, env: &Environment) -> Result<Self, InvalidAddress> {
        let (named, from_env) = (Service::of(model), env.secret(BASE_URL));
        let mut url = parse(match (written(model), named) {
            (Some(address), _) => address,
            (None, Service::OpenAi) => from_env.as_ref().map_or(OPENAI_URL, Secret::expose),
            (None, Service::Ollama) => OLLAMA_URL,
            (None, Service::Azure) => return Err(InvalidAddress::MissingForAzure),
            (None, Service::Compatible) => return Err(InvalidAddress::Missing),
        })?;
        let host = url.host_str().unwrap_or_default();
        let is_openai = host == OPENAI_HOST || host.ends_with(".api.openai.com");
        let service = match named {
            Service::OpenAi if !is_openai => Service::Compatible,
            _ => named,
        };
        let (api, route) = match (model.api, service) {
            (Some(ApiStyle::Responses), _) | (None, Service::OpenAi | Service::Azure) => {
                (Api::Responses, "responses")
            }
            _ => (Api::Chat, "chat/completions"),
        };
        url.set_path(&format!("{}/{route}", base_path(url.path(), service)));
        if service == Service::Azure {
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

    pub(crate) fn is_loopback(&self) -> bool {
        holodeck_core::is_loopback(&self.url)
    }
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
fn base_path(path: &str, service: Service) -> String {
    let path = path.trim_end_matches('/');
    let without = |path: &str, endings: &[&str]| {
        let rest = endings.iter().find_map(|end| path.strip_suffix(end));
        rest.unwrap_or(path).to_owned()
    };
    let path = without(path, &["/chat/completions", "/responses", "/embeddings"]);
    match service {
        Service::Azure => {
            let root = path.split("/openai/deployments/").next();
            without(root.unwrap_or_default(), &["/openai/v1", "/openai"]) + "/openai/v1"
        }
        Service::Ollama => {
            let endings = ["/v1", "/api", "/api/chat", "/api/generate", "/api/embed"];
            without(&path, &endings) + "/v1"
        }
        Service::OpenAi if path.is_empty() => "/v1".into(),
        Service::OpenAi | Service::Compatible => path,
    }
}

/// A version in a pasted URL belongs to the older route that was cut from its path.
fn set_api_version(url: &mut Url, version: Option<&str>) {
    let mut query: Vec<_> = url.query_pairs().into_owned().collect();
    query.retain(|(name, _)| name != "api-version");
    if let Some(version) = version.filter(|version| !version.is_empty()) {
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
            resolve("openai", &format!("http://{host}:1"), "")
                .unwrap()
                .is_loopback()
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
