//! How the subprocess signs in. It gets the variables of the chosen `auth_provider` only,
//! so that another credential in the environment cannot take over.

use std::collections::BTreeMap;

use holodeck_core::agent::{AuthProvider, ModelConfig};
use holodeck_core::{BackendConfig, BackendError};
use url::Url;

use crate::error::config;

/// What one `auth_provider` reads.
struct Scheme {
    /// The variable that `model.api_key` stands for.
    key: Option<&'static str>,
    /// The variable that `model.endpoint` stands for.
    address: &'static str,
    switch: Option<&'static str>,
    /// One variable of each list must be set.
    needs: &'static [&'static [&'static str]],
    /// The beginnings of the names of other variables that are passed on.
    passes: &'static [&'static str],
}

/// For every scheme: headers and client certificates for a gateway, and what aliases mean.
const ALWAYS_PASSED: [&str; 3] = ["ANTHROPIC_CUSTOM_HEADERS", "CLAUDE_CODE_CLIENT_", "ANTHROPIC_DEFAULT_"];

fn scheme(provider: AuthProvider) -> Scheme {
    let direct = |needs: &'static [&'static [&'static str]; 1]| Scheme {
        key: needs[0].first().copied(),
        address: "ANTHROPIC_BASE_URL",
        switch: None,
        needs,
        passes: &[],
    };
    match provider {
        AuthProvider::OauthToken => direct(&[&["CLAUDE_CODE_OAUTH_TOKEN"]]),
        AuthProvider::Custom => direct(&[&["ANTHROPIC_AUTH_TOKEN"]]),
        AuthProvider::Bedrock => Scheme {
            key: Some("AWS_BEARER_TOKEN_BEDROCK"),
            address: "ANTHROPIC_BEDROCK_BASE_URL",
            switch: Some("CLAUDE_CODE_USE_BEDROCK"),
            needs: &[&["AWS_REGION", "AWS_DEFAULT_REGION"]],
            passes: &["AWS_", "ANTHROPIC_BEDROCK_", "CLAUDE_CODE_SKIP_BEDROCK_AUTH"],
        },
        AuthProvider::Vertex => Scheme {
            key: None,
            address: "ANTHROPIC_VERTEX_BASE_URL",
            switch: Some("CLAUDE_CODE_USE_VERTEX"),
            needs: &[
                &["CLOUD_ML_REGION"],
                &[
                    "ANTHROPIC_VERTEX_PROJECT_ID",
                    "GCLOUD_PROJECT",
                    "GOOGLE_CLOUD_PROJECT",
                    "GOOGLE_APPLICATION_CREDENTIALS",
                ],
            ],
            passes: &["GOOGLE_CLOUD_", "CLOUDSDK_", "VERTEX_REGION_", "CLAUDE_CODE_SKIP_VERTEX_AUTH"],
        },
        AuthProvider::Foundry => Scheme {
            key: Some("ANTHROPIC_FOUNDRY_API_KEY"),
            address: "ANTHROPIC_FOUNDRY_BASE_URL",
            switch: Some("CLAUDE_CODE_USE_FOUNDRY"),
            needs: &[&["ANTHROPIC_FOUNDRY_RESOURCE", "ANTHROPIC_FOUNDRY_BASE_URL"]],
            passes: &[
                "ANTHROPIC_FOUNDRY_",
                "AZURE_CLIENT_",
                "AZURE_TENANT_ID",
                "AZURE_FEDERATED_",
                "IDENTITY_",
                "CLAUDE_CODE_SKIP_FOUNDRY_AUTH",
            ],
        },
        _ => direct(&[&["ANTHROPIC_API_KEY"]]),
    }
}

pub(crate) struct Auth {
    pub(super) provider: AuthProvider,
    pub(super) variables: BTreeMap<String, String>,
}

impl Auth {
    pub(super) fn new(given: &BackendConfig, own: &BTreeMap<String, String>) -> Result<Self, BackendError> {
        let provider = given.model.auth_provider.unwrap_or_default();
        let scheme = scheme(provider);
        let named = scheme.needs.iter().copied().flatten().chain(&scheme.key).chain([&scheme.address]);
        let is_passed = |name: &str| {
            named.clone().any(|known| *known == name)
                || scheme.passes.iter().chain(&ALWAYS_PASSED).any(|start| name.starts_with(start))
        };
        let address = base_url(&given.model);
        let found = given.env.iter().chain(own.iter().map(|(name, value)| (name.as_str(), value.as_str())));
        let written = [
            scheme.key.zip(given.model.api_key.as_ref().map(|key| key.expose())),
            address.as_deref().map(|url| (scheme.address, url)),
        ];
        let all = found
            .filter(|(name, _)| is_passed(name))
            .chain(written.into_iter().flatten())
            .chain(scheme.switch.map(|name| (name, "1")));
        let mut variables = BTreeMap::new();
        variables.extend(
            all.filter(|(_, value)| !value.trim().is_empty())
                .map(|(name, value)| (name.to_owned(), value.trim().to_owned())),
        );
        if address.is_some() {
            // The CLI refuses both at once.
            variables.remove("ANTHROPIC_FOUNDRY_RESOURCE");
        }
        match scheme.needs.iter().find(|names| !names.iter().any(|name| variables.contains_key(*name))) {
            Some(names) => {
                let or_key = if scheme.switch.is_none() { " or `model.api_key`" } else { "" };
                let (provider, names) = (serde_json::json!(provider), names.join(" or "));
                Err(config(format!(
                    "Claude with `auth_provider: {}` needs {names}{or_key} (a variable may go in `.env`)",
                    crate::json::text(&provider)
                )))
            }
            None => Ok(Self { provider, variables }),
        }
    }

    /// What to check when the provider refuses the credentials.
    pub(crate) fn sources(&self) -> String {
        match scheme(self.provider) {
            Scheme { key: Some(key), switch: None, .. } => format!("{key} or `model.api_key`"),
            _ => "the cloud provider's credentials".into(),
        }
    }

    /// The values that must not come back in an error.
    pub(super) fn secrets(&self) -> Vec<String> {
        let secrets = self.variables.iter().flat_map(|(name, value)| match name {
            _ if name.ends_with("_HEADERS") => {
                value.lines().filter_map(|line| line.rsplit([' ', ':']).next()).map(str::to_owned).collect()
            }
            _ if name.ends_with("_URL") => {
                Vec::from_iter(Url::parse(value).ok().and_then(|url| url.password().map(str::to_owned)))
            }
            _ if holodeck_core::is_secret_name(name) => vec![value.clone()],
            _ => Vec::new(),
        });
        secrets.collect()
    }
}

/// `model.endpoint` as the CLI wants it. The CLI adds `/v1` itself, except on Vertex.
fn base_url(model: &ModelConfig) -> Option<String> {
    let address = model.endpoint.as_deref().map(str::trim).filter(|address| !address.is_empty())?;
    let address = address.trim_end_matches('/');
    let root = ["/v1/messages", "/v1"].iter().find_map(|route| address.strip_suffix(route));
    Some(root.filter(|_| model.auth_provider != Some(AuthProvider::Vertex)).unwrap_or(address).to_owned())
}
