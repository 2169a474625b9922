//! Child processes that cannot outlive this one.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use holodeck_core::Environment;
use tokio::process::{Child, Command};

/// What a program needs to run at all, and to reach the network as its user does.
const INHERITED: [&str; 33] = [
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "TERM",
    "LANG",
    "LC_ALL",
    "LC_CTYPE",
    "TZ",
    "TMPDIR",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "NPM_CONFIG_REGISTRY",
    "UV_DEFAULT_INDEX",
    "UV_INDEX_URL",
    "APPDATA",
    "COMSPEC",
    "HOMEDRIVE",
    "HOMEPATH",
    "LOCALAPPDATA",
    "PATHEXT",
    "PROCESSOR_ARCHITECTURE",
    "PROGRAMFILES",
    "SYSTEMDRIVE",
    "SYSTEMROOT",
    "TEMP",
    "USERNAME",
    "USERPROFILE",
];

/// A program to run, with its whole environment.
#[derive(Clone)]
pub(crate) struct Program {
    pub(crate) command: PathBuf,
    pub(crate) args: Vec<OsString>,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) folder: Option<PathBuf>,
}

impl Program {
    /// `command`, with the few variables of `env` that every program needs.
    pub(crate) fn new(command: impl Into<PathBuf>, env: &Environment) -> Self {
        let env = env
            .iter()
            .filter(|(name, _)| INHERITED.iter().any(|inherited| inherited.eq_ignore_ascii_case(name)))
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .collect();
        Self { command: command.into(), args: Vec::new(), env, folder: None }
    }

    /// Runs in `folder`, from where a relative path to the program is resolved too.
    pub(crate) fn in_folder(mut self, folder: &Path) -> Self {
        let folder = std::path::absolute(folder.join(".")).unwrap_or_else(|_| folder.to_owned());
        if self.command.is_relative() && self.command.components().count() > 1 {
            self.command = folder.join(&self.command).components().collect();
        }
        self.folder = Some(folder);
        self
    }

    /// Starts the program with its three streams piped, or says why not and what to do.
    pub(crate) fn spawn(&self) -> Result<(Child, Group), String> {
        let mut command = Command::new(&self.command);
        command.args(&self.args).env_clear().envs(&self.env).kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        if let Some(folder) = &self.folder {
            command.current_dir(folder);
        }
        #[cfg(unix)]
        command.process_group(0);
        let child = command.spawn().map_err(|error| self.explain(&error))?;
        let group = Group::of(&child);
        Ok((child, group))
    }

    fn explain(&self, error: &io::Error) -> String {
        let command = self.command.display().to_string();
        let fix = match (error.kind(), command.as_str()) {
            (io::ErrorKind::NotFound, "npx" | "node") => "Install Node.js",
            (io::ErrorKind::NotFound, "uvx" | "uv") => "Install uv",
            (io::ErrorKind::NotFound, _) if self.command.is_absolute() && self.command.exists() => {
                "Install the interpreter named on its first line, and end that line with LF alone"
            }
            (io::ErrorKind::NotFound, _) if command.contains(' ') => {
                "Give only the program as `command`, and the rest as `args`"
            }
            (io::ErrorKind::NotFound, _) => "Install it and put it on PATH, or give its full path",
            _ => "Check that it is a program and that you may execute it",
        };
        format!("cannot run `{command}`: {error}. {fix}")
    }
}

/// A child's process group. Dropping it kills every member, so that a server started through a
/// launcher such as `npx` goes too.
#[cfg(unix)]
pub(crate) struct Group {
    id: Option<nix::unistd::Pid>,
    _watchdog: Option<Child>,
}

#[cfg(unix)]
impl Group {
    /// Waits for its input to close, which happens even when this process gets SIGKILL. As a
    /// member of the group it also keeps the group's id from being given to another.
    const WATCHDOG: &str = "trap '' TERM INT HUP; read line; sleep 1; kill -TERM 0; sleep 1; kill -KILL 0";

    fn of(leader: &Child) -> Self {
        let id = leader.id().and_then(|id| i32::try_from(id).ok());
        let watchdog = id.and_then(|id| {
            let mut shell = Command::new("/bin/sh");
            shell.args(["-c", Self::WATCHDOG]).env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
            shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
            shell.process_group(id).spawn().ok()
        });
        Self { id: id.map(nix::unistd::Pid::from_raw), _watchdog: watchdog }
    }

    pub(crate) fn terminate(&self) {
        self.signal(nix::sys::signal::SIGTERM);
    }

    fn signal(&self, signal: nix::sys::signal::Signal) {
        if let Some(id) = self.id {
            // This fails only when no member is left.
            let _ = nix::sys::signal::killpg(id, signal);
        }
    }
}

#[cfg(unix)]
impl Drop for Group {
    fn drop(&mut self) {
        self.signal(nix::sys::signal::SIGKILL);
    }
}

/// Without process groups only the child itself is killed, when it is dropped.
#[cfg(not(unix))]
pub(crate) struct Group;

#[cfg(not(unix))]
impl Group {
    fn of(_: &Child) -> Self {
        Self
    }

    pub(crate) fn terminate(&self) {}
}
