//! What `holodeck doctor` has to know of a tool, without running it.

use std::path::{Path, PathBuf};

use holodeck_core::agent::{ModelConfig, PromptTool};
use holodeck_core::{Checker, Project, Secret};
use indexmap::IndexMap;

use crate::tools::Prompt;

/// The model that answers a prompt tool, unless the tool is invalid.
pub fn prompt_model(tool: &PromptTool, project: &Project) -> Option<ModelConfig> {
    Prompt::read(tool, project, &mut Checker::default()).map(|(_, model)| model)
}

/// The executable file that a command tool or grader with this `command` and `env` would start.
pub fn find_program(command: &str, env: &IndexMap<String, Secret>, project: &Project) -> Option<PathBuf> {
    let inherited = project.env.iter().find(|(name, _)| name.eq_ignore_ascii_case("PATH")).map(|(_, path)| path);
    let folders: Vec<_> = match command.contains(std::path::is_separator) {
        true => vec![PathBuf::new()],
        false => {
            env.get("PATH").map(Secret::expose).or(inherited).into_iter().flat_map(std::env::split_paths).collect()
        }
    };
    let names = ["", std::env::consts::EXE_SUFFIX].map(|ending| format!("{command}{ending}"));
    let mut files =
        folders.iter().flat_map(|folder| names.iter().map(move |name| project.base_dir.join(folder).join(name)));
    files.find(|file| is_executable(file))
}

#[cfg(unix)]
fn is_executable(file: &Path) -> bool {
    use std::os::unix::fs::PermissionsExt;
    file.metadata().is_ok_and(|about| about.is_file() && about.permissions().mode() & 0o111 != 0)
}

#[cfg(not(unix))]
fn is_executable(file: &Path) -> bool {
    file.is_file()
}
