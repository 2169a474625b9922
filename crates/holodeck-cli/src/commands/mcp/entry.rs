//! A server of the registry as a tool of an agent.

use clap::ValueEnum;
use serde_json::{Map, Value, json};

use super::registry::{Input, Listing, Package, Remote, Server};
use super::values::{Values, identifier};
use crate::exit::Failure;
use crate::list_text::literal_text;
use crate::questions::name_of;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Transport {
    Stdio,
    Http,
    Sse,
}

pub(super) struct Entry {
    /// As it is to be written.
    pub(super) tool: Value,
    pub(super) values: Values,
    pub(super) warnings: Vec<String>,
    left_out: Vec<String>,
}

enum Way<'a> {
    Package(&'a Package),
    Remote(&'a Remote),
}

/// The ways to reach `server` that an agent file can express, the preferred first.
fn ways(server: &Server) -> Vec<(Transport, Way<'_>)> {
    let mut ways = Vec::new();
    for package in &server.packages {
        if let ("npm" | "pypi" | "oci", "stdio" | "") =
            (&*package.registry_type, &*package.transport.kind)
        {
            ways.push((Transport::Stdio, Way::Package(package)));
        }
    }
    for (transport, kind) in [
        (Transport::Http, "streamable-http"),
        (Transport::Sse, "sse"),
    ] {
        let remotes = server.remotes.iter().filter(|remote| remote.kind == kind);
        ways.extend(remotes.map(|remote| (transport, Way::Remote(remote))));
    }
    ways
}

pub(super) fn transports(server: &Server) -> Vec<String> {
    let mut names: Vec<_> = ways(server)
        .iter()
        .map(|(transport, _)| name_of(transport))
        .collect();
    names.dedup();
    names
}

pub(super) fn of(
    listing: &Listing,
    wanted: Option<Transport>,
    name: Option<&str>,
) -> Result<Entry, Failure> {
    let server = &listing.server;
    if listing.status() == "deleted" {
        return Err(Failure::failed("the registry has deleted it"));
    }
    let last_part = server.name.rsplit('/').next().unwrap_or_default();
    let name = name.map_or_else(|| identifier(last_part), str::to_owned);
    if name.is_empty() || !name.chars().all(is_word) {
        return Err(Failure::failed("give a --name of letters, digits and `_`"));
    }
    let way = ways(server)
        .into_iter()
        .find(|(transport, _)| wanted.is_none_or(|wanted| wanted == *transport));
    let (transport, way) = way.ok_or_else(|| match transports(server).join(" and ") {
        offered if offered.is_empty() => {
            Failure::failed("it has no npm, PyPI or OCI package on stdio, and no remote")
        }
        offered => Failure::failed(format!("it offers only {offered}; change --transport")),
    })?;

    let mut tool = json!({"type": "mcp", "name": name});
    if !server.description.trim().is_empty() {
        tool["description"] = literal_text(&server.description).into();
    }
    tool["registry_name"] = literal_text(&server.name).into();
    let warnings =
        (listing.status() == "deprecated").then(|| format!("`{}` is deprecated", server.name));
    let mut entry = Entry {
        tool,
        values: Values::new(&name),
        warnings: Vec::from_iter(warnings),
        left_out: Vec::new(),
    };
    match way {
        Way::Package(package) => entry.package(package)?,
        Way::Remote(remote) => entry.remote(remote, transport)?,
    }
    if !entry.left_out.is_empty() {
        entry.warnings.push(format!(
            "these optional settings were left out: {}",
            entry.left_out.join(", ")
        ));
    }
    Ok(entry)
}

impl Entry {
    fn remote(&mut self, remote: &Remote, transport: Transport) -> Result<(), Failure> {
        self.tool["transport"] = name_of(&transport).into();
        self.tool["url"] = self.values.fill(&remote.url, &remote.variables)?.into();
        self.map("headers", &remote.headers).map(drop)
    }

    fn package(&mut self, package: &Package) -> Result<(), Failure> {
        let reference = reference(package)?;
        let (command, first): (_, &[_]) = match &*package.registry_type {
            "npm" => ("npx", &["-y"]),
            "pypi" => ("uvx", &[]),
            _ => ("docker", &["run", "-i", "--rm"]),
        };
        self.tool["command"] = command.into();
        let mut args: Vec<_> = first.iter().map(|&word| word.to_owned()).collect();
        // Some entries spell out the words that are always there.
        let own = self.arguments(&package.runtime_arguments)?;
        args.extend(
            own.into_iter()
                .skip_while(|word| first.contains(&word.as_str())),
        );
        self.tool["args"] = Value::Null;
        let variables = self.map("env", &package.environment_variables)?;
        if command == "docker" {
            args.extend(
                variables
                    .into_iter()
                    .flat_map(|name| ["-e".to_owned(), name]),
            );
        }
        args.push(reference);
        args.extend(self.arguments(&package.package_arguments)?);
        self.tool["args"] = args.into();
        if !package.file_sha256.is_empty() {
            self.warnings.push(format!(
                "the registry gives a hash of the package, which `{command}` does not check"
            ));
        }
        Ok(())
    }

    fn arguments(&mut self, inputs: &[Input]) -> Result<Vec<String>, Failure> {
        let mut words = Vec::new();
        for (number, input) in (1..).zip(inputs) {
            let flag = (input.kind == "named").then(|| literal_text(&input.name));
            let label = [&input.name, &input.value_hint]
                .into_iter()
                .find(|label| !identifier(label).is_empty());
            let label = label.cloned().unwrap_or(format!("argument {number}"));
            let is_switch = input.format == "boolean" && input.value.is_none();
            if flag.is_some() && is_switch {
                match input.is_required || input.default.as_deref() == Some("true") {
                    true => words.extend(flag),
                    false => self.left_out.push(label),
                }
                continue;
            }
            let Some(value) = self.values.of(input, &self.values.variable_for(&label))? else {
                self.left_out.push(label);
                continue;
            };
            if input.is_secret || input.variables.values().any(|blank| blank.is_secret) {
                self.warnings.push(format!(
                    "`{label}` is a secret argument, which this machine's other users can see"
                ));
            }
            words.extend(flag.into_iter().chain([value]));
        }
        Ok(words)
    }

    /// Sets `env` or `headers`, and returns its keys.
    fn map(&mut self, key: &str, inputs: &[Input]) -> Result<Vec<String>, Failure> {
        let mut map = Map::new();
        for input in inputs {
            let name = &input.name;
            if name.is_empty() || !name.chars().all(|c| is_word(c) || "-.".contains(c)) {
                return Err(Failure::failed(format!(
                    "`{name}` is not a name that `{key}` can have"
                )));
            }
            let keeps_name = key == "env"
                && name.chars().all(is_word)
                && !name.starts_with(|c: char| c.is_ascii_digit());
            let variable = if keeps_name {
                name.clone()
            } else {
                self.values.variable_for(name)
            };
            match self.values.of(input, &variable)? {
                Some(value) => drop(map.insert(name.clone(), value.into())),
                None => self.left_out.push(name.clone()),
            }
        }
        let names = map.keys().cloned().collect();
        if !map.is_empty() {
            self.tool[key] = map.into();
        }
        Ok(names)
    }
}

/// The word that names `package` and its version, which must not be read as a flag, a path or a URL.
fn reference(package: &Package) -> Result<String, Failure> {
    let (kind, name, version) = (
        &package.registry_type,
        &package.identifier,
        &package.version,
    );
    let is_made_of = |text: &str, more: &str| {
        text.chars()
            .all(|c| is_word(c) || "-.".contains(c) || more.contains(c))
    };
    let scoped = name.strip_prefix('@').and_then(|rest| rest.split_once('/'));
    let is_name = match (&**kind, scoped) {
        _ if name.is_empty() || name.starts_with(['-', '.', '/']) => false,
        ("npm", Some((scope, name))) => is_made_of(scope, "") && is_made_of(name, ""),
        ("oci", _) => is_made_of(name, "/:@"),
        _ => is_made_of(name, ""),
    };
    if !is_name || !is_made_of(version, "+!") || version.starts_with('.') {
        return Err(Failure::failed(format!(
            "`{name}` of version `{version}` is not a valid name for a package of {kind}"
        )));
    }
    let host = package
        .registry_base_url
        .trim_start_matches("https://")
        .trim_end_matches('/');
    let name = match (&**kind, host) {
        (_, "") | ("npm", "registry.npmjs.org") | ("pypi", "pypi.org") | ("oci", "docker.io") => {
            name.clone()
        }
        ("oci", _) if name.starts_with(&format!("{host}/")) => name.clone(),
        ("oci", _) if host.starts_with(is_word) && is_made_of(host, ":") => {
            format!("{host}/{name}")
        }
        // The public index may have another package of that name.
        _ => {
            return Err(Failure::failed(format!(
                "its package is on {host}, which is not the public index of {kind}"
            )));
        }
    };
    let has_tag = kind == "oci"
        && name
            .rsplit('/')
            .next()
            .is_some_and(|last| last.contains([':', '@']));
    Ok(match version.is_empty() || has_tag {
        true => name,
        false => format!("{name}{}{version}", if kind == "oci" { ':' } else { '@' }),
    })
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}
