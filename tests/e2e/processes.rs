//! The processes of a sandbox, as `/proc` shows them.

use std::fs;
use std::path::Path;

use holodeck_mcp_fixtures::wait_until;

use crate::support::Sandbox;

/// The command line of each process that works in `folder`, whoever its parent now is.
pub(crate) fn running_in(folder: &Path) -> Vec<String> {
    let folder = folder.canonicalize().unwrap();
    let processes = fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .map(|entry| entry.path());
    processes
        .filter(|process| {
            process
                .join("cwd")
                .read_link()
                .is_ok_and(|cwd| cwd.starts_with(&folder))
        })
        .filter_map(|process| fs::read(process.join("cmdline")).ok())
        .map(|line| String::from_utf8_lossy(&line).replace('\0', " "))
        .collect()
}

/// A process that was killed takes a moment to go.
pub(crate) fn assert_none_left(sandbox: &Sandbox) {
    let left = || running_in(&sandbox.path(""));
    wait_until(&format!("these have ended: {:?}", left()), || {
        left().is_empty()
    });
}
