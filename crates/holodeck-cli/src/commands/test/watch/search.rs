//! Finds the files that a run depends on.

use std::path::{Path, PathBuf};

use holodeck_core::agent::Tool;
use holodeck_core::{Environment, Project, real_path};
use holodeck_knowledge::is_read_in_a_folder;
use holodeck_runtime::RecordingMode;
use holodeck_runtime::identity::{NamedFiles, program_files};
use walkdir::{DirEntry, WalkDir};

use super::inputs::{Inputs, Role};
use crate::commands::test::TestFlags;
use crate::imports::{self, Language, is_installed, normalized};
use crate::terminal::Terminal;

/// In all the folders that are named, together.
const MAX_LISTED: usize = 20_000;
/// How the names of logs and of editors' backups end.
const SCRATCH_ENDINGS: [&str; 5] = ["~", "#", ".log", ".tmp", "___"];

pub(super) struct Search<'a> {
    flags: &'a TestFlags,
    agent: &'a Path,
    variants: Vec<String>,
    terminal: &'a Terminal,
}

impl<'a> Search<'a> {
    pub(super) fn new(
        flags: &'a TestFlags,
        agent: &'a Path,
        variants: Vec<String>,
        terminal: &'a Terminal,
    ) -> Self {
        Self {
            flags,
            agent,
            variants,
            terminal,
        }
    }

    pub(super) fn inputs(&self) -> Inputs {
        let (flags, env) = (self.flags, Environment::from_process());
        let (read, written) = match flags.recording.mode() {
            RecordingMode::Record(folder) | RecordingMode::Update(folder) => (None, Some(folder)),
            mode => (mode.folder().cloned(), None),
        };
        let outputs = flags.reports.paths().chain(written.as_deref());
        let outputs = outputs.chain(["/dev/stdout", "/dev/stderr"].map(Path::new));
        let mut found = Found {
            outputs: outputs.map(real).collect(),
            ..Found::default()
        };

        // These come before loading, so that an edit meanwhile shows at the next look.
        let pointer = self.agent.with_file_name(Project::FOLDER_FILE);
        let named = [self.agent, &pointer, Path::new(".env")];
        for path in named.into_iter().chain(flags.baseline.path()) {
            found.source(path);
        }
        let folder = self.agent.parent().map(Path::to_owned);
        for folder in folder.into_iter().chain(env.user_folder()) {
            found.settings_in(&folder);
        }

        match (flags.agent).load_variants(self.agent, &self.variants, self.terminal) {
            Ok(projects) => projects.iter().for_each(|it| found.project(it)),
            // The run shows the errors. What can still be read tells which files may mend them.
            Err(_) => {
                let checked = Project::validate(self.agent, env, |project| {
                    found.project(&project);
                    Ok(Vec::new())
                });
                for error in checked.err().iter().flat_map(|it| it.diagnostics()) {
                    found.source(&error.location.file);
                }
            }
        }
        if let Some(recordings) = read {
            found.file_or_folder(&absolute(&recordings), Role::Document);
        }
        if found.listed > MAX_LISTED {
            self.terminal.warn(&format!(
                "the folders that the agent names hold more than {MAX_LISTED} files, and the rest are not watched; name smaller ones"
            ));
        }
        found.inputs
    }
}

#[derive(Default)]
struct Found {
    inputs: Inputs,
    /// The files and folders that HoloDeck writes.
    outputs: Vec<PathBuf>,
    /// The agent's folder.
    base: PathBuf,
    listed: usize,
}

impl Found {
    fn source(&mut self, path: &Path) {
        self.inputs.add_file(&absolute(path), Role::Source);
    }

    fn settings_in(&mut self, folder: &Path) {
        for name in [".env", "config.yaml", "config.yml"] {
            self.source(&folder.join(name));
        }
    }

    fn project(&mut self, project: &Project) {
        let (agent, base) = (&project.agent, real(&project.base_dir));
        self.base.clone_from(&base);
        self.inputs.add_folder(&base);
        let outputs = [Path::new("results"), &agent.execution.cache_dir];
        self.outputs.extend(outputs.map(|it| real(&base.join(it))));

        self.settings_in(&base);
        let env_files = agent.mcp_servers().flat_map(|server| &server.env_file);
        let files = [&agent.instructions.file, &agent.test_cases_file];
        for name in files.into_iter().flatten().chain(env_files) {
            self.source(&base.join(name));
        }
        let named = NamedFiles::of(project);
        for name in &named.code {
            let is_only_searched = agent.tools.iter().any(|tool| searches(tool, name))
                && !named.workspaces.contains(name);
            let name = name.to_string_lossy();
            let path = normalized(&base.join(name.strip_prefix("file://").unwrap_or(&name)));
            match Language::of(&path) {
                Some(_) => self.script(path),
                None if is_only_searched && path.is_dir() && !path.join("__init__.py").exists() => {
                    self.folder(&path, Role::Document, is_read_in_a_folder)
                }
                None => self.file_or_folder(&path, Role::Document),
            }
        }
        // It may import these in ways that its text does not show.
        for path in agent.target.iter().flat_map(|it| program_files(it, &base)) {
            self.file(&path, Role::Document);
        }
        for name in named.data.iter().chain(&named.others) {
            self.data(&normalized(&base.join(name)));
        }
    }

    /// With all that it imports or names.
    fn script(&mut self, path: PathBuf) {
        let mut waiting = vec![path];
        while let Some(script) = waiting.pop() {
            if !self.file(&script, Role::Source) {
                continue;
            }
            for named in imports::named_by(&script, &self.base) {
                let named = normalized(&named);
                if is_installed(named.strip_prefix(&self.base).unwrap_or(&named)) {
                    continue;
                }
                match Language::of(&named) {
                    Some(_) => waiting.push(named),
                    None => self.data(&named),
                }
            }
        }
    }

    /// A word that may name a file. A folder such as `.` or `/tmp` changes for many other reasons.
    fn data(&mut self, path: &Path) {
        let is_below_base = path.starts_with(&self.base) && path != self.base;
        if self.is_output(path) || is_scratch(path) {
            return;
        }
        if is_below_base && path.exists() {
            self.file_or_folder(path, Role::Data);
        } else if path.is_file() {
            self.inputs.add_file(path, Role::Data);
        } else if is_below_base && let Some(folder) = path.ancestors().find(|it| it.is_dir()) {
            // It may be made later.
            self.inputs.add_folder(folder);
        }
    }

    fn file(&mut self, path: &Path, role: Role) -> bool {
        self.inputs.add_folder(path.parent().unwrap_or(path));
        self.inputs.add_file(path, role)
    }

    fn file_or_folder(&mut self, path: &Path, role: Role) {
        match path.is_dir() {
            true => self.folder(path, role, |_| true),
            false => _ = self.file(path, role),
        }
    }

    fn folder(&mut self, path: &Path, role: Role, is_read: fn(&Path) -> bool) {
        self.inputs.add_folder(path);
        let root = real(path);
        // A folder that the user names is listed, wherever it is.
        let outputs = Vec::from_iter(self.outputs.iter().filter(|it| !root.starts_with(it)));
        let is_wanted = |entry: &DirEntry| {
            let is_output = outputs.iter().any(|it| entry.path().starts_with(it));
            entry.depth() == 0 || !(is_output || is_left_out(entry))
        };
        let walk = WalkDir::new(&root).follow_links(true).sort_by_file_name();
        for entry in walk.into_iter().filter_entry(is_wanted).flatten() {
            self.listed += 1;
            if self.listed > MAX_LISTED {
                break;
            } else if entry.file_type().is_dir() {
                self.inputs.add_folder(entry.path());
            } else if is_read(entry.path()) {
                self.inputs.add_file(entry.path(), role);
            }
        }
    }

    fn is_output(&self, path: &Path) -> bool {
        self.outputs.iter().any(|output| path.starts_with(output))
    }
}

fn searches(tool: &Tool, name: &Path) -> bool {
    match tool {
        Tool::Vectorstore(tool) => Path::new(&tool.source) == name,
        Tool::HierarchicalDocument(tool) => Path::new(&tool.source) == name,
        _ => false,
    }
}

fn is_left_out(entry: &DirEntry) -> bool {
    let (path, name) = (entry.path(), entry.file_name().to_string_lossy());
    let marks = ["pyvenv.cfg", "CACHEDIR.TAG"];
    name.starts_with('.')
        || name.starts_with("~$")
        || is_scratch(path)
        || is_installed(entry.file_name().as_ref())
        || entry.file_type().is_dir() && marks.iter().any(|it| path.join(it).exists())
}

fn is_scratch(path: &Path) -> bool {
    let name = path.to_string_lossy();
    SCRATCH_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// Links are kept, since one may be pointed elsewhere.
fn absolute(path: &Path) -> PathBuf {
    normalized(&std::path::absolute(path).unwrap_or_default())
}

fn real(path: &Path) -> PathBuf {
    real_path(path).map_or_else(|_| path.to_owned(), |it| normalized(&it))
}
