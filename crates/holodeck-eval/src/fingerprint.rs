//! Hashes that tell whether two runs are of the same agent and cases.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use holodeck_core::agent::{Metric, TestCase, Tool};
use holodeck_core::{IndexMap, Project, Secret, is_secret_name};
use holodeck_runtime::{digest_of, is_script, sha256_hex};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use xxhash_rust::xxh3::Xxh3;

use crate::report::masked_agent;

/// Settings that cannot change a result.
const IDLE_BLOCKS: [&str; 5] = ["author", "deployment", "description", "observability", "test_cases_file"];
const IDLE_EXECUTION_KEYS: [&str; 3] = ["parallel_test_cases", "quiet", "verbose"];
/// Keys whose value is a file that the run only reads. Only a `source` may be a folder.
const FILE_KEYS: [&str; 5] = ["file", "json_schema", "path", "prompt_file", "source"];

/// Keys that hold the user's own JSON, where an empty value differs from none and no key means a thing.
const DATA_KEYS: [&str; 4] = ["expected_tools", "returns", "turn_config", "when"];

/// A hash for each top-level key of the agent file, with the files that it names. Secrets
/// are left out, so a new key is no change.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Fingerprint(BTreeMap<String, String>);

impl Fingerprint {
    pub(crate) fn of<'a>(project: &Project, cases: impl Iterator<Item = &'a TestCase>) -> Self {
        Self::with(project, cases, |_| {})
    }

    /// One hash for the shards of a run, each of which may have a model server of its own.
    pub(crate) fn for_shards<'a>(project: &Project, cases: impl Iterator<Item = &'a TestCase>, repeats: u32) -> String {
        let parts = Self::with(project, cases, |agent| remove_key(agent, "endpoint"));
        sha256_hex(&json!([parts, repeats]).to_string())[..16].to_owned()
    }

    /// The keys under which `other` differs.
    pub(crate) fn changes<'a>(&'a self, other: &'a Self) -> BTreeSet<&'a str> {
        self.0
            .keys()
            .chain(other.0.keys())
            .filter(|key| self.0.get(*key) != other.0.get(*key))
            .map(|key| &**key)
            .collect()
    }

    fn with<'a>(project: &Project, cases: impl Iterator<Item = &'a TestCase>, trim: fn(&mut Value)) -> Self {
        let mut agent = masked_agent(project).unwrap_or_default();
        (agent["instructions"], agent["response_format"]) =
            (json!(project.prompt.text), json!(project.response_format));
        IDLE_EXECUTION_KEYS.iter().for_each(|key| remove_key(&mut agent["execution"], key));
        trim(&mut agent);

        let mut parts = BTreeMap::new();
        let blocks = agent.as_object().into_iter().flatten();
        // A key that a later version adds is empty in an agent that has not changed.
        for (key, block) in blocks.filter(|(key, block)| !IDLE_BLOCKS.contains(&&***key) && !is_empty(block)) {
            let mut digest = Digest::new(project);
            digest.add(key, block);
            match key.as_str() {
                "tools" => digest.add_variables(project.agent.tools.iter().filter_map(variables_of_tool)),
                "evaluations" => digest.add_graders(project.agent.evaluations.iter().flat_map(|block| &block.metrics)),
                _ => {}
            }
            parts.insert(key.clone(), digest.finish());
        }
        let mut digest = Digest::new(project);
        for case in cases {
            digest.add_graders(case.turns.iter().flatten().flat_map(|turn| &turn.evaluations).chain(&case.evaluations));
            let mut case = serde_json::to_value(case).unwrap_or_default();
            trim(&mut case);
            digest.add("", &case);
        }
        parts.insert("test_cases".to_owned(), digest.finish());
        Self(parts)
    }
}

/// A hash of the mocks in force in `case`, if there are any.
pub(crate) fn mocks_hash(project: &Project, case: &TestCase) -> Option<String> {
    let of_turns = case.turns.iter().flatten().map(|turn| &turn.mocks);
    let lists: Vec<_> = [&project.agent.mocks, &case.mocks].into_iter().chain(of_turns).collect();
    lists.iter().any(|list| !list.is_empty()).then(|| {
        let mut digest = Digest::new(project);
        digest.add("", &json!(lists));
        format!("{:016x}", digest.hasher.digest())
    })
}

type Variables = IndexMap<String, Secret>;

fn variables_of_tool(tool: &Tool) -> Option<&Variables> {
    match tool {
        Tool::Mcp(server) => Some(&server.env),
        Tool::Command(tool) => Some(&tool.env),
        _ => None,
    }
}

fn is_empty(value: &Value) -> bool {
    value.is_null() || value.as_array().is_some_and(Vec::is_empty)
}

fn remove_key(value: &mut Value, key: &str) {
    if let Value::Object(entries) = value {
        entries.shift_remove(key);
        let settings = entries.iter_mut().filter(|(inner, _)| !DATA_KEYS.contains(&inner.as_str()));
        settings.for_each(|(_, value)| remove_key(value, key));
    }
    value.as_array_mut().into_iter().flatten().for_each(|item| remove_key(item, key));
}

struct Digest<'a> {
    project: &'a Project,
    folder: String,
    hasher: Xxh3,
    files: BTreeSet<PathBuf>,
    is_in_data: bool,
}

impl<'a> Digest<'a> {
    fn new(project: &'a Project) -> Self {
        let folder = project.base_dir.to_string_lossy().into_owned();
        Self { project, folder, hasher: Xxh3::new(), files: BTreeSet::new(), is_in_data: false }
    }

    fn add(&mut self, key: &str, value: &Value) {
        match value {
            Value::Object(entries) => {
                for (key, value) in entries {
                    let is_data = DATA_KEYS.contains(&&**key) && !value.is_null();
                    if self.is_in_data || is_data || !is_empty(value) {
                        let outside = self.is_in_data;
                        self.is_in_data |= is_data;
                        self.token(b'k', key);
                        self.add(key, value);
                        self.is_in_data = outside;
                    }
                }
                self.token(b'}', "");
            }
            Value::Array(items) => {
                items.iter().for_each(|item| self.add(key, item));
                self.token(b']', "");
            }
            Value::String(text) => {
                let named = file_named_by(key, text, &self.project.base_dir)
                    .filter(|_| !self.is_in_data)
                    .map(|file| self.project.base_dir.join(file));
                self.files.extend(named.filter(|path| path.is_file() || key == "source" && path.is_dir()));
                // The checkout is in another place on each machine.
                let text = text.strip_prefix(&self.folder).unwrap_or(text);
                self.token(b's', &self.project.redactor().masking(holodeck_core::Masking::Known).text(text));
            }
            other => self.token(b'v', &other.to_string()),
        }
    }

    fn add_graders<'m>(&mut self, metrics: impl Iterator<Item = &'m Metric>) {
        self.add_variables(
            metrics.filter_map(|metric| if let Metric::Command(grader) = metric { Some(&grader.env) } else { None }),
        );
    }

    /// Every value under `env` serialises as a mask, though most are settings.
    fn add_variables<'v>(&mut self, blocks: impl Iterator<Item = &'v Variables>) {
        let settings = blocks.flatten().filter(|(name, _)| !is_secret_name(name)).map(|(_, value)| value.expose());
        // A path differs from one machine to the next.
        settings.filter(|value| !Path::new(value).is_absolute()).for_each(|value| self.add("", &value.into()));
    }

    fn token(&mut self, kind: u8, text: &str) {
        [&[kind], &(text.len() as u64).to_le_bytes()[..], text.as_bytes()]
            .iter()
            .for_each(|part| self.hasher.update(part));
    }

    fn finish(mut self) -> String {
        let skipped = [self.project.base_dir.join("results")];
        self.files.iter().for_each(|path| self.hasher.update(digest_of(path, &skipped).as_bytes()));
        format!("{:032x}", self.hasher.digest128())
    }
}

pub(crate) fn file_named_by(key: &str, text: &str, base_dir: &Path) -> Option<PathBuf> {
    match key {
        "grader" => text.split_once(':').map(|(module, _)| format!("{}.py", module.replace('.', "/")).into()),
        "args" | "command" => is_script(text, base_dir).then(|| text.into()),
        _ => FILE_KEYS.contains(&key).then(|| text.into()),
    }
}
