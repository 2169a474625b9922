//! Container and cloud settings. They are read and checked, and no command acts on them.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::shape::{number, tenths};
use crate::{Checker, Secret};

/// Container and cloud settings.
#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Deployment {
    /// Where the image is pushed.
    pub registry: Registry,
    /// Where it runs.
    pub target: Target,
    /// What is built.
    #[serde(default)]
    pub runtime: DeploymentRuntime,
    /// What the container serves.
    #[serde(default)]
    pub protocol: DeploymentProtocol,
    /// The port that it listens on.
    #[serde(default = "number::<8080>")]
    #[schemars(range(min = 1, max = 65535))]
    pub port: u32,
    /// The path of its health check. The default is `/health`.
    pub health_check_path: Option<String>,
    /// Its variables.
    #[serde(default)]
    pub environment: IndexMap<String, Secret>,
    /// The image's platform. The default is `linux/amd64`.
    pub platform: Option<String>,
}

/// What is built.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum DeploymentRuntime {
    /// A container image.
    #[default]
    Container,
}

/// What the container serves.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum DeploymentProtocol {
    /// REST.
    #[default]
    Rest,
    /// AG-UI.
    AgUi,
    /// REST and AG-UI.
    Both,
}

/// A container registry.
#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Registry {
    /// Its address.
    pub url: String,
    /// The image's name.
    pub repository: String,
    /// How the image is tagged.
    #[serde(default)]
    pub tag_strategy: TagStrategy,
    /// The tag, for the `custom` strategy.
    pub custom_tag: Option<String>,
    /// The prefix of the variables that hold its credentials.
    pub credentials_env_prefix: Option<String>,
}

/// How an image is tagged.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TagStrategy {
    /// With the commit.
    #[default]
    GitSha,
    /// With the Git tag.
    GitTag,
    /// As `latest`.
    Latest,
    /// With `custom_tag`.
    Custom,
}

/// A cloud, and the one block that bears its name.
#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Target {
    /// The cloud.
    pub provider: CloudProvider,
    /// Azure Container Apps.
    pub azure: Option<AzureTarget>,
    /// AWS App Runner.
    pub aws: Option<AwsTarget>,
    /// Google Cloud Run.
    pub gcp: Option<GcpTarget>,
}

/// A cloud.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CloudProvider {
    /// Microsoft Azure.
    Azure,
    /// Amazon Web Services.
    Aws,
    /// Google Cloud.
    Gcp,
}

/// Azure Container Apps.
#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct AzureTarget {
    /// The subscription, a UUID.
    pub subscription_id: String,
    /// The resource group.
    pub resource_group: String,
    /// The Container Apps environment.
    pub environment_name: Option<String>,
    /// The region. The default is `eastus`.
    pub location: Option<String>,
    /// Cores, in steps of 0.25.
    #[serde(default = "tenths::<10>")]
    #[schemars(range(min = 0.25, max = 2))]
    pub cpu: f64,
    /// Memory. The default is `2Gi`.
    pub memory: Option<String>,
    /// Accept traffic from the internet.
    #[serde(default)]
    pub ingress_external: bool,
    /// The fewest replicas.
    #[serde(default)]
    pub min_replicas: u32,
    /// The most replicas.
    #[serde(default = "number::<10>")]
    pub max_replicas: u32,
}

/// AWS App Runner.
#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct AwsTarget {
    /// The region.
    pub region: String,
    /// Cores.
    #[serde(default = "tenths::<10>")]
    pub cpu: f64,
    /// Memory, in MB.
    #[serde(default = "number::<2048>")]
    pub memory: u32,
    /// The role that pulls the image.
    pub ecr_role_arn: Option<String>,
    /// The path of the health check.
    pub health_check_path: Option<String>,
    /// The fewest instances.
    #[serde(default = "number::<1>")]
    #[schemars(range(min = 1, max = 25))]
    pub auto_scaling_min: u32,
    /// The most instances.
    #[serde(default = "number::<5>")]
    #[schemars(range(min = 1, max = 25))]
    pub auto_scaling_max: u32,
}

/// Google Cloud Run.
#[derive(Debug, Clone, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct GcpTarget {
    /// The project.
    pub project_id: String,
    /// The region. The default is `us-central1`.
    pub region: Option<String>,
    /// Memory. The default is `512Mi`.
    pub memory: Option<String>,
    /// Cores.
    #[serde(default = "tenths::<10>")]
    pub cpu: f64,
    /// Requests that one instance takes at once.
    #[serde(default = "number::<80>")]
    pub concurrency: u32,
    /// Seconds for one request.
    #[serde(default = "number::<300>")]
    pub timeout: u32,
    /// The fewest instances.
    #[serde(default)]
    pub min_instances: u32,
    /// The most instances.
    #[serde(default = "number::<100>")]
    pub max_instances: u32,
}

impl Deployment {
    pub(crate) fn check(&self, check: &mut Checker) {
        check.no_effect("", true, "HoloDeck does not deploy agents");
        check.range("port", self.port, 1..=65_535);
        let registry = &self.registry;
        let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "._/-".contains(c);
        if registry.repository.is_empty() || !registry.repository.chars().all(is_allowed) {
            check.error("registry.repository", "may hold only lower-case letters, digits and `._/-`");
        }
        if registry.tag_strategy == TagStrategy::Custom && registry.custom_tag.is_none() {
            check.error("registry.tag_strategy", "is `custom`, which needs a `custom_tag`");
        }
        check.at("target", |check| self.target.check(check));
    }
}

impl Target {
    fn check(&self, check: &mut Checker) {
        for (key, provider, is_given) in [
            ("azure", CloudProvider::Azure, self.azure.is_some()),
            ("aws", CloudProvider::Aws, self.aws.is_some()),
            ("gcp", CloudProvider::Gcp, self.gcp.is_some()),
        ] {
            match (provider == self.provider, is_given) {
                (true, false) => check.error("provider", format!("is `{key}`, so a block of that name must follow")),
                (false, true) => check.error("provider", format!("is not `{key}`; remove the `{key}` block")),
                _ => {}
            }
        }
        check.block("azure", &self.azure, |azure, check| {
            let id = &azure.subscription_id;
            let is_hex = id.chars().all(|c| c == '-' || c.is_ascii_hexdigit());
            if !is_hex || !id.split('-').map(str::len).eq([8, 4, 4, 4, 12]) {
                check.error("subscription_id", "must be a UUID");
            }
            check.range("cpu", azure.cpu, 0.25..=2.0);
            if (azure.cpu * 4.0).fract() != 0.0 {
                check.error("cpu", "must be a multiple of 0.25");
            }
        });
        check.block("aws", &self.aws, |aws, check| {
            check.range("auto_scaling_min", aws.auto_scaling_min, 1..=25);
            check.range("auto_scaling_max", aws.auto_scaling_max, 1..=25);
        });
    }
}
