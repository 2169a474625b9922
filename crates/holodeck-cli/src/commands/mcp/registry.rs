//! A client of the MCP registry's API, `v0.1`.

use std::collections::BTreeMap;
use std::time::Duration;

use holodeck_core::error_text::root_cause;
use holodeck_core::http_body::read_within;
use holodeck_core::http_client::client_for;
use holodeck_core::{Environment, MAX_MESSAGE_BYTES, is_loopback};
use reqwest::{StatusCode, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::exit::Failure;
use crate::signals::run_interruptible;

const PUBLIC: &str = "https://registry.modelcontextprotocol.io";
const VARIABLE: &str = "HOLODECK_MCP_REGISTRY";
const TIME_LIMIT: Duration = Duration::from_secs(30);
/// A registry may send short pages, but not for ever.
const MAX_PAGES: usize = 20;

#[derive(Deserialize)]
pub(super) struct Listing {
    pub(super) server: Server,
    #[serde(default, rename = "_meta")]
    meta: Value,
}

impl Listing {
    /// `active`, `deprecated` or `deleted`.
    pub(super) fn status(&self) -> &str {
        self.meta["io.modelcontextprotocol.registry/official"]["status"]
            .as_str()
            .unwrap_or("active")
    }
}

#[derive(Deserialize)]
pub(super) struct Server {
    pub(super) name: String,
    #[serde(default)]
    pub(super) description: String,
    #[serde(default)]
    pub(super) version: String,
    #[serde(default)]
    pub(super) packages: Vec<Package>,
    #[serde(default)]
    pub(super) remotes: Vec<Remote>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Package {
    pub(super) registry_type: String,
    pub(super) registry_base_url: String,
    pub(super) identifier: String,
    pub(super) version: String,
    pub(super) file_sha256: String,
    pub(super) transport: Remote,
    pub(super) runtime_arguments: Vec<Input>,
    pub(super) package_arguments: Vec<Input>,
    pub(super) environment_variables: Vec<Input>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Remote {
    #[serde(rename = "type")]
    pub(super) kind: String,
    pub(super) url: String,
    pub(super) headers: Vec<Input>,
    pub(super) variables: BTreeMap<String, Input>,
}

/// An argument, a variable or a header.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Input {
    #[serde(rename = "type")]
    pub(super) kind: String,
    pub(super) name: String,
    pub(super) value_hint: String,
    pub(super) description: String,
    pub(super) format: String,
    pub(super) is_required: bool,
    pub(super) is_secret: bool,
    pub(super) value: Option<String>,
    pub(super) default: Option<String>,
    pub(super) variables: BTreeMap<String, Input>,
}

#[derive(Deserialize)]
struct Page {
    #[serde(default)]
    servers: Vec<Listing>,
    metadata: Option<Value>,
}

pub(super) struct Registry {
    base: Url,
}

impl Registry {
    pub(super) fn from_environment() -> Result<Self, Failure> {
        let env = Environment::from_process();
        let base = Url::parse(
            env.get(VARIABLE)
                .filter(|url| !url.is_empty())
                .unwrap_or(PUBLIC),
        )
        .ok();
        let base = base
            .filter(|url| url.scheme() == "https" || url.scheme() == "http" && is_loopback(url));
        let rule = format!("{VARIABLE} must start with https://, or be http:// on localhost");
        base.map(|base| Self { base })
            .ok_or_else(|| Failure::usage(rule))
    }

    /// The latest version of each server with `query` in its name, and whether there are more than `limit`.
    pub(super) fn search(
        &self,
        query: Option<&str>,
        limit: usize,
    ) -> Result<(Vec<Listing>, bool), Failure> {
        bounded(async {
            let (mut found, mut cursor) = (Vec::new(), None::<String>);
            for _ in 0..MAX_PAGES {
                let mut url = self.url(&[]);
                let lacking = (limit - found.len()).to_string();
                url.query_pairs_mut()
                    .extend_pairs([("version", "latest"), ("limit", &lacking)])
                    .extend_pairs(query.map(|query| ("search", query)))
                    .extend_pairs(cursor.as_ref().map(|cursor| ("cursor", cursor)));
                let page = self
                    .fetch::<Page>(url)
                    .await?
                    .ok_or_else(|| self.failure("has no /v0.1/servers"))?;
                found.extend(
                    page.servers
                        .into_iter()
                        .filter(|listing| listing.status() != "deleted"),
                );
                let next = page
                    .metadata
                    .as_ref()
                    .and_then(|about| about["nextCursor"].as_str());
                cursor = next
                    .filter(|next| !next.is_empty() && Some(*next) != cursor.as_deref())
                    .map(str::to_owned);
                if cursor.is_none() || found.len() >= limit {
                    break;
                }
            }
            let has_more = cursor.is_some() || found.len() > limit;
            found.truncate(limit);
            Ok((found, has_more))
        })
    }

    pub(super) fn get(&self, name: &str, version: &str) -> Result<Listing, Failure> {
        let listing = bounded(self.fetch(self.url(&[name, "versions", version])))?;
        listing.ok_or_else(|| {
            let version = if version == "latest" { String::new() } else { format!(" of version {version}") };
            Failure::failed(format!(
                "the registry has no server `{name}`{version}; `holodeck mcp search` shows the full names"
            ))
        })
    }

    fn url(&self, steps: &[&str]) -> Url {
        let mut url = self.base.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty()
                .extend(["v0.1", "servers"])
                .extend(steps);
        }
        url
    }

    /// `None` if there is nothing at `url`.
    async fn fetch<T: DeserializeOwned>(&self, url: Url) -> Result<Option<T>, Failure> {
        let unreachable = |error: reqwest::Error| {
            self.failure(&format!(
                "cannot be reached ({})",
                root_cause(&error.without_url())
            ))
        };
        let client = client_for(&url).build().map_err(unreachable)?;
        let request = client.get(url).header("accept", "application/json");
        let response = request.send().await.map_err(unreachable)?;
        match response.status() {
            StatusCode::NOT_FOUND => return Ok(None),
            status if !status.is_success() => {
                return Err(self.failure(&format!("answered {status}")));
            }
            _ => {}
        }
        let body = read_within(response.bytes_stream(), MAX_MESSAGE_BYTES).await;
        let body = body
            .map_err(unreachable)?
            .ok_or_else(|| self.failure("sent more than 32 MiB"))?;
        let read = serde_json::from_slice(&body).and_then(|mut value| {
            drop_nulls(&mut value);
            serde_json::from_value(value)
        });
        read.map(Some).map_err(|error| {
            self.failure(&format!("sent what its API does not describe ({error})"))
        })
    }

    fn failure(&self, cause: &str) -> Failure {
        let origin = self.base.origin().ascii_serialization();
        Failure::failed(format!(
            "the MCP registry at {origin} {cause}; try again, or name another in {VARIABLE}"
        ))
    }
}

/// Servers written in Go send `null` for an empty list.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(map) => {
            map.retain(|_, item| !item.is_null());
            map.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

fn bounded<T>(work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    run_interruptible(async |interrupt| {
        let work = tokio::time::timeout(TIME_LIMIT, work);
        match interrupt.run_until_cancelled(work).await {
            Some(Ok(result)) => result,
            Some(Err(_)) => Err(Failure::failed(format!(
                "the MCP registry did not answer in {} s",
                TIME_LIMIT.as_secs()
            ))),
            None => Err(Failure::interrupted()),
        }
    })
}
