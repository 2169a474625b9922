//! Paths for a child process, which may run in another folder than the agent's.

use std::path::Path;

/// `command`, with a relative path made to start from `base_dir`. A bare name is left for `PATH`.
pub(crate) fn program_path(base_dir: &Path, command: &str) -> String {
    if command.contains(std::path::is_separator) {
        from_folder(base_dir, command)
    } else {
        command.to_owned()
    }
}

pub(crate) fn from_folder(base_dir: &Path, path: &str) -> String {
    let joined = base_dir.join(path);
    let absolute = std::path::absolute(&joined).unwrap_or(joined);
    absolute.to_string_lossy().into_owned()
}
