//! The files that settings name.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use holodeck_core::agent::{SchemaSource, Target};
use holodeck_core::{Project, is_secret_name};
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use walkdir::WalkDir;

use super::differing_keys;
use super::digester::DATA_KEYS;
use crate::digest::{digest_of, is_script, sha256_hex};
use crate::text::is_identifier;

/// Keys whose value is a file, or for `source` a folder, that a run only reads.
pub(super) const FILE_KEYS: [&str; 5] = ["file", "json_schema", "path", "prompt_file", "source"];
/// A larger data file counts by its size, since every run would have to read it first.
const MAX_DIGESTED_BYTES: u64 = 64 << 20;
/// The watched files are looked at after every call.
const MAX_WATCHED: usize = 256;
/// An agent file may lie in a home folder.
const MAX_SEARCHED: usize = 20_000;

/// Names of files, which need not exist.
#[derive(Clone, Default)]
pub struct NamedFiles {
    /// Scripts, modules, templates and documents.
    pub code: BTreeSet<PathBuf>,
    /// The folders among those that cases get a copy of.
    pub workspaces: BTreeSet<PathBuf>,
    /// Whatever else a program is given, which it may read or write.
    pub data: IndexSet<String>,
    /// The other files in commands and variables, such as compiled programs. They differ from
    /// machine to machine, so they are in no identity, and only [`of`](Self::of) looks for them.
    pub others: IndexSet<String>,
}

impl NamedFiles {
    /// Those that the agent's settings and all of its cases name, but for its instructions and its file of cases.
    pub fn of(project: &Project) -> Self {
        let (mut files, agent, base_dir) = (Self::default(), &project.agent, &project.base_dir);
        let cases = project.cases().map(|case| super::row(&case));
        let of_agent = Value::Object(super::settings(project));
        for settings in [of_agent].into_iter().chain(cases) {
            files.find("", &settings, base_dir);
            files.find_others(false, &settings, base_dir);
        }
        if let Some(SchemaSource::File(file)) = &agent.response_format {
            files.code.insert(file.clone());
        }
        match agent.target.as_ref().and_then(Target::entry) {
            Some((file, _)) if is_script(file, base_dir) => _ = files.code.insert(file.into()),
            Some((module, _)) => files.module(module, base_dir),
            None => {}
        }
        files
    }

    fn find_others(&mut self, is_within: bool, value: &Value, base_dir: &Path) {
        match value {
            Value::String(word) if is_within && base_dir.join(word).is_file() => {
                self.others.insert(word.clone());
            }
            Value::Array(items) => {
                for item in items {
                    self.find_others(is_within, item, base_dir);
                }
            }
            Value::Object(entries) => {
                for (key, value) in entries {
                    let starts = matches!(&**key, "command" | "env" | "setup" | "teardown");
                    self.find_others(is_within || starts, value, base_dir);
                }
            }
            _ => {}
        }
    }

    /// Adds those that the setting `key` names, at any depth.
    pub(super) fn find(&mut self, key: &str, value: &Value, base_dir: &Path) {
        match (key, value) {
            ("args", Value::Array(words)) => {
                let mut before = "";
                for word in words.iter().map(|word| word.as_str().unwrap_or_default()) {
                    self.argument(before, word, base_dir);
                    before = word;
                }
            }
            ("workspace", Value::String(folder)) => {
                self.code.insert(folder.into());
                self.workspaces.insert(folder.into());
            }
            ("setup" | "teardown" | "command", Value::Array(words)) => {
                let words = words.iter().filter_map(Value::as_str);
                self.code.extend(
                    words
                        .filter(|word| is_script(word, base_dir))
                        .map(Into::into),
                );
            }
            ("command", Value::String(word)) => self
                .code
                .extend(is_script(word, base_dir).then(|| word.into())),
            ("grader", Value::String(name)) => {
                self.module(name.split(':').next().unwrap_or_default(), base_dir)
            }
            (_, Value::String(name)) if FILE_KEYS.contains(&key) || key == "state" => {
                _ = self.code.insert(name.into())
            }
            ("config" | "options", _) => {
                let names = FILE_KEYS.iter().filter_map(|key| value[key].as_str());
                self.data.extend(names.map(str::to_owned));
            }
            ("database" | "env" | "headers" | "log" | "rewrite", _) => {}
            _ if DATA_KEYS.contains(&key) => {}
            (_, Value::Array(items)) => items.iter().for_each(|item| self.find("", item, base_dir)),
            (_, Value::Object(entries)) => entries
                .iter()
                .for_each(|(key, value)| self.find(key, value, base_dir)),
            _ => {}
        }
    }

    fn argument(&mut self, before: &str, word: &str, base_dir: &Path) {
        let (flag, word) = word
            .split_once('=')
            .filter(|_| word.starts_with('-'))
            .unwrap_or((before, word));
        if flag == "-m" {
            self.module(word, base_dir);
        }
        let holds_a_key = flag.starts_with('-') && is_secret_name(flag.trim_end_matches("-file"));
        if is_script(word, base_dir) {
            self.code.insert(word.into());
        } else if !word.is_empty() && !word.starts_with('-') && !holds_a_key {
            self.data.insert(word.to_owned());
        }
    }

    /// A Python module, or all of a package, and the `__init__.py`s that run before it.
    fn module(&mut self, name: &str, base_dir: &Path) {
        if !name.split('.').all(is_identifier) {
            return;
        }
        for root in [Path::new(""), Path::new("src")] {
            let path = root.join(name.replace('.', "/"));
            let parents = path.ancestors().skip(1).take_while(|it| *it != root);
            let package = WalkDir::new(base_dir.join(&path)).into_iter().flatten();
            let files = package
                .filter_map(|entry| Some(entry.path().strip_prefix(base_dir).ok()?.to_owned()))
                .chain(parents.map(|parent| parent.join("__init__.py")))
                .chain([path.with_extension("py")]);
            let is_code = |file: &PathBuf| {
                file.extension() == Some("py".as_ref()) && base_dir.join(file).is_file()
            };
            self.code.extend(files.filter(is_code));
        }
    }
}

/// The scripts, modules, templates and documents that `settings` name, relative to `base_dir`.
pub fn code_named_by(settings: &impl Serialize, base_dir: &Path) -> BTreeSet<PathBuf> {
    let mut files = NamedFiles::default();
    let settings = serde_json::to_value(settings).unwrap_or_default();
    files.find("", &settings, base_dir);
    files.code
}

/// A digest of a target's code.
pub(super) fn program_digest(target: &Target, base_dir: &Path) -> String {
    if target.url.is_some() {
        return String::new();
    }
    let files = program_files(target, base_dir);
    let digests: String = files.iter().map(|file| digest_of(file, &[])).collect();
    sha256_hex(&digests)[..16].to_owned()
}

/// A target's code. Any source file in the folder of the agent or of the program may be part of it.
pub fn program_files(target: &Target, base_dir: &Path) -> BTreeSet<PathBuf> {
    let named = [&target.python, &target.node, &target.command];
    let Some(name) = named.into_iter().flatten().next() else {
        return BTreeSet::new();
    };
    let entry = base_dir.join(name.rsplit_once(':').map_or(&**name, |(file, _)| file));
    let own_folder = entry
        .parent()
        .filter(|_| entry.is_file() && !Path::new(name).is_absolute());
    let is_own = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let is_installed = entry.file_type().is_dir()
            && (name == "node_modules"
                || ["pyvenv.cfg", "CACHEDIR.TAG"]
                    .iter()
                    .any(|it| entry.path().join(it).exists()));
        entry.depth() == 0 || !name.starts_with('.') && name != "results" && !is_installed
    };
    let mut files = BTreeSet::from_iter(own_folder.and(entry.canonicalize().ok()));
    for folder in [base_dir]
        .into_iter()
        .chain(own_folder)
        .flat_map(Path::canonicalize)
    {
        let entries = WalkDir::new(folder)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(is_own);
        let paths = entries
            .flatten()
            .take(MAX_SEARCHED)
            .map(walkdir::DirEntry::into_path);
        files.extend(paths.filter(|path| is_script(&path.to_string_lossy(), base_dir)));
    }
    files
}

/// The data files of tools and graders. Only a run shows which of them are input and which output.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct DataFiles {
    /// The digest of each that was there as the run began.
    data_files: BTreeMap<String, String>,
    pub(super) output_files: BTreeSet<String>,
    #[serde(skip)]
    watched: Vec<(String, PathBuf, Stamp)>,
}

/// The size and time of a file, and of the log in which SQLite keeps changes until it closes.
type Stamp = [Option<(u64, Option<SystemTime>)>; 2];

impl DataFiles {
    pub(super) fn of(files: impl Iterator<Item = (String, PathBuf)>) -> Self {
        let mut all = Self::default();
        for (name, path) in files {
            let stamp = stamp(&path);
            if let Some((size, _)) = stamp[0] {
                let digest = match size {
                    ..=MAX_DIGESTED_BYTES => digest_of(&path, &[]),
                    _ => format!("{size} bytes"),
                };
                all.data_files.insert(name.clone(), digest);
            }
            if all.watched.len() < MAX_WATCHED {
                all.watched.push((name, path, stamp));
            }
        }
        all
    }

    pub(super) fn outputs(&self) -> BTreeSet<String> {
        let mut outputs = self.output_files.clone();
        for (name, path, before) in &self.watched {
            if stamp(path) != *before {
                outputs.insert(name.clone());
            }
        }
        outputs
    }

    pub(super) fn changes<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = String> {
        let is_output =
            |name| self.output_files.contains(name) || other.output_files.contains(name);
        differing_keys(&self.data_files, &other.data_files)
            .filter(move |name| !is_output(*name))
            .map(|name| format!("the file {name}"))
    }
}

fn stamp(path: &Path) -> Stamp {
    ["", "-wal"].map(|ending| {
        let file = fs::metadata(format!("{}{ending}", path.display()))
            .ok()
            .filter(fs::Metadata::is_file)?;
        Some((file.len(), file.modified().ok()))
    })
}
