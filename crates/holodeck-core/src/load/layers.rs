//! `config.yaml`: defaults that several agents share.

use std::path::Path;

use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use super::node::Node;
use super::scalar::Scalar;
use super::{de, normalize, yaml};
use crate::agent::{DatabaseProvider, Execution, ModelConfig};
use crate::suggest::is_slip_for;
use crate::{Diagnostic, Environment, LoadError, Location, Secret, text_file};

/// The shape of the file. Its values reach the agent as nodes, which keep their positions.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct ConfigFile {
    providers: IndexMap<String, ModelConfig>,
    vectorstores: IndexMap<String, Vectorstore>,
    execution: Execution,
    mcp_servers: Vec<IgnoredAny>,
    deployment: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "only its shape is checked")]
struct Vectorstore {
    provider: DatabaseProvider,
    connection_string: Secret,
    options: Option<Map<String, Value>>,
}

/// The project's config over the user's, over the `HOLODECK_*` variables.
pub(super) fn read(folder: &Path, env: &Environment, warnings: &mut Vec<Diagnostic>) -> Result<Node, LoadError> {
    let mut config = Node::map(Location::whole(folder), Vec::new());
    for folder in [Some(folder.to_owned()), env.user_folder()].into_iter().flatten() {
        let mut paths =
            ["config.yml", "config.yaml"].map(|name| folder.join(name)).into_iter().filter(|path| path.is_file());
        let Some(path) = paths.next() else { continue };
        let unread = "this file is not read, since config.yml stands beside it; keep one";
        warnings.extend(paths.map(|other| Diagnostic::new(&Location::whole(&other), unread)));
        let text = text_file::read(&path, text_file::MAX_FILE_BYTES)?;
        let mut layer = yaml::parse(&text, &Location::whole(&path), Some(env), warnings)?;
        normalize::execution(&mut layer);
        de::read::<IndexMap<String, IgnoredAny>>(&layer, "")?;
        add_servers(&mut config, "mcp_servers", &layer);
        config.fill_from(&layer);
    }
    de::read::<ConfigFile>(&config, "")?;
    config.fill_from(&from_variables(env, warnings));
    Ok(config)
}

fn from_variables(env: &Environment, warnings: &mut Vec<Diagnostic>) -> Node {
    let at = Location::whole(Path::new("the environment"));
    let mut execution = Node::map(at.clone(), Vec::new());
    for key in ["llm_timeout", "file_timeout", "download_timeout", "cache_enabled", "cache_dir", "verbose", "quiet"] {
        let name = format!("HOLODECK_{}", key.to_uppercase());
        let Some(value) = env.get(&name).filter(|value| !value.is_empty()) else { continue };
        let at = Location::whole(Path::new(&name));
        let mut alone = Node::map(at.clone(), Vec::new());
        alone.set(key, Node::scalar(at, Scalar::quoted(value)));
        match de::read::<Execution>(&alone, "execution") {
            Ok(_) => execution.fill_from(&alone),
            Err(error) => warnings.extend(error.0.into_iter().map(|mut ignored| {
                ignored.message.push_str("; the variable is ignored");
                ignored
            })),
        }
    }
    let mut layer = Node::map(at, Vec::new());
    layer.set("execution", execution);
    layer
}

/// Fills what `agent` leaves out from `config`.
pub(super) fn apply(agent: &mut Node, config: &Node, warnings: &mut Vec<Diagnostic>) {
    fill_model(agent.get_mut("model"), config, warnings);
    fill_model(agent.get_mut("evaluations").and_then(|block| block.get_mut("model")), config, warnings);
    if let Some(base) = config.get("execution") {
        let mut execution = agent.get("execution").unwrap_or(base).clone();
        execution.fill_from(base);
        agent.set("execution", execution);
    }
    match (agent.get_mut("deployment"), config.get("deployment").filter(|base| !base.entries().is_empty())) {
        (Some(own), Some(base)) => own.fill_from(base),
        (None, Some(_)) => {
            let message = "`deployment` has no effect: HoloDeck does not deploy agents";
            warnings.push(Diagnostic::new(config.locate("deployment").1, message));
        }
        (_, None) => {}
    }
    add_servers(agent, "tools", config);
    for database in agent.get_mut("tools").into_iter().flat_map(Node::items_mut).filter_map(|t| t.get_mut("database")) {
        if let Some(store) = database.text().and_then(|name| config.get("vectorstores")?.get(name)) {
            let mut resolved = store.clone();
            resolved.entries_mut().into_iter().for_each(|entries| entries.retain(|entry| &*entry.key != "options"));
            store.get("options").into_iter().for_each(|options| resolved.fill_from(options));
            *database = resolved;
        }
    }
}

fn fill_model(model: Option<&mut Node>, config: &Node, warnings: &mut Vec<Diagnostic>) {
    let Some((model, providers)) = model.zip(config.get("providers")) else { return };
    let Some(wanted) = model.get("provider").and_then(Node::text) else { return };
    let is_wanted =
        |block: &&Node| block.get("provider").and_then(Node::text).is_some_and(|p| p.eq_ignore_ascii_case(wanted));
    let mut blocks = providers.get(wanted).into_iter().chain(providers.entries().iter().map(|entry| &entry.value));
    if let Some(block) = blocks.find(is_wanted) {
        let mut block = block.clone();
        // A price belongs to one model.
        let name_of = |model: &Node| model.get("name").and_then(Node::text).map(str::to_owned);
        if name_of(model).is_some_and(|name| Some(name) != name_of(&block)) {
            block.entries_mut().into_iter().for_each(|entries| entries.retain(|entry| &*entry.key != "pricing"));
        }
        return model.fill_from(&block);
    }
    // Any word may be a provider's name, but a slip here would send requests to the default endpoint.
    for entry in providers.entries() {
        let written = entry.value.get("provider").and_then(Node::text).unwrap_or_default();
        if &*entry.key == wanted || is_slip_for(written, wanted) {
            let message =
                format!("`providers.{}` is not used for `{wanted}`: its `provider` is `{written}`", entry.key);
            warnings.push(Diagnostic::new(entry.value.locate("provider").1, message));
        }
    }
}

/// Appends the `mcp_servers` of `config` to the list at `key`, unless the name is taken.
fn add_servers(target: &mut Node, key: &str, config: &Node) {
    let Some(servers) = config.get("mcp_servers") else { return };
    let own = target.get(key);
    if own.is_some_and(|own| de::read::<Vec<IgnoredAny>>(own, key).is_err()) {
        // Left as it is, to be refused with its position.
        return;
    }
    let mut list = own.map(|own| own.items().to_vec()).unwrap_or_default();
    let name = |tool: &Node| tool.get("name").and_then(Node::text).map(str::to_owned);
    let taken: Vec<_> = list.iter().filter_map(name).collect();
    for server in servers.items().iter().filter(|server| name(server).is_none_or(|name| !taken.contains(&name))) {
        let mut server = server.clone();
        if server.get("type").is_none() {
            server.set("type", Node::scalar(server.at.clone(), Scalar::plain("mcp")));
        }
        list.push(server);
    }
    if !list.is_empty() {
        target.set(key, Node::list(own.unwrap_or(servers).at.clone(), list));
    }
}
