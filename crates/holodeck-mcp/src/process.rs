//! A program that a server or a tool runs.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use holodeck_core::Environment;
use holodeck_core::process::{Group, inherited_variables};
use tokio::process::{Child, Command};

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
        let env = inherited_variables(env);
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
        command.args(&self.args).env_clear().envs(&self.env);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        if let Some(folder) = &self.folder {
            command.current_dir(folder);
        }
        Group::spawn(&mut command, None).map_err(|error| self.explain(&error))
    }

    /// Says at once what [`Self::spawn`] would, if the program is not there.
    pub(crate) fn check_exists(&self) -> Result<(), String> {
        let on_path = |path: &String| {
            std::env::split_paths(path)
                .any(|folder| self.folder.clone().unwrap_or_default().join(folder).join(&self.command).exists())
        };
        let exists = if self.command.components().count() > 1 {
            self.command.exists()
        } else {
            self.env.get("PATH").is_none_or(on_path)
        };
        // Windows finds programs by rules of its own.
        if exists || cfg!(windows) { Ok(()) } else { Err(self.explain(&io::ErrorKind::NotFound.into())) }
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
        let cause =
            if error.kind() == io::ErrorKind::NotFound { "it was not found".to_owned() } else { error.to_string() };
        format!("cannot run `{command}`: {cause}. {fix}")
    }
}
