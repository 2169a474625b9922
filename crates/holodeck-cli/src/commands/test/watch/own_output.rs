//! The files that this process's output ends up in, as in `holodeck test --watch | tee out.txt`.

use std::fs;
use std::path::{Path, PathBuf};

const STREAMS: [&str; 2] = ["1", "2"];

/// Those that programs further down the pipeline are writing. Only Linux shows them.
pub(super) fn files() -> Vec<PathBuf> {
    let mut pipes = pipes_from(Path::new("/proc/self"));
    let (mut files, mut next) = (Vec::new(), 0);
    while let Some(pipe) = pipes.get(next).cloned() {
        next += 1;
        for process in entries(Path::new("/proc")) {
            if !opened_by(&process, false).any(|it| it == pipe) {
                continue;
            }
            files.extend(opened_by(&process, true));
            let mut onward = pipes_from(&process);
            onward.retain(|it| !pipes.contains(it));
            pipes.extend(onward);
        }
    }
    files
}

/// Its stdout and stderr, if they are pipes, by names such as `pipe:[7]`.
fn pipes_from(process: &Path) -> Vec<PathBuf> {
    let streams = STREAMS.map(|it| fs::read_link(process.join("fd").join(it)));
    let is_pipe = |it: &PathBuf| it.to_string_lossy().starts_with("pipe:");
    let mut pipes = Vec::from_iter(streams.into_iter().flatten().filter(is_pipe));
    pipes.dedup();
    pipes
}

/// What it has open to write, or else only to read. Each link's own mode tells which.
fn opened_by(process: &Path, to_write: bool) -> impl Iterator<Item = PathBuf> + use<> {
    entries(&process.join("fd")).filter_map(move |link| {
        let is_written = !link.symlink_metadata().ok()?.permissions().readonly();
        (is_written == to_write).then(|| fs::read_link(link).ok())?
    })
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}
