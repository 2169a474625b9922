//! The MCP servers of one agent or config file, as they are written.

use std::fs;
use std::path::{Path, PathBuf};

use holodeck_core::agent::{MAX_TOOLS, Tool};
use holodeck_core::notation::as_text;
use holodeck_core::{Document, Environment, LoadError, Redactor, read_text, replace_file};
use serde_json::{Value, json};

use crate::exit::Failure;
use crate::list_text::{Format, with_item, without_item, yaml_item};

pub(super) struct ServerFile {
    pub(super) path: PathBuf,
    key: &'static str,
    /// The list at `key`, with no variable expanded.
    items: Vec<Value>,
    redactor: Redactor,
}

impl ServerFile {
    /// One that does not exist has no servers.
    pub(super) fn config(path: PathBuf) -> Result<Self, Failure> {
        let key = "mcp_servers";
        if path.exists() {
            return Self::read(path, key);
        }
        Ok(Self {
            path,
            key,
            items: Vec::new(),
            redactor: Redactor::default(),
        })
    }

    pub(super) fn read(path: PathBuf, key: &'static str) -> Result<Self, Failure> {
        let document = Document::read(&path, &Environment::default()).map_err(Failure::failed)?;
        let root: Value = document.parse().map_err(Failure::failed)?;
        if !(root.is_object() || root.is_null()) || !(root[key].is_array() || root[key].is_null()) {
            return Err(Failure::failed(format!(
                "{}: `{key}` must be a list at the top of the file",
                path.display()
            )));
        }
        let items = root[key].as_array().cloned().unwrap_or_default();
        Ok(Self {
            path,
            key,
            items,
            redactor: document.redactor().clone(),
        })
    }

    pub(super) fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    fn servers(&self) -> impl Iterator<Item = (usize, &Value)> {
        self.items
            .iter()
            .enumerate()
            .filter(|(_, item)| match item["type"].as_str() {
                Some(kind) => kind.eq_ignore_ascii_case("mcp"),
                None => self.key != "tools" && item.is_object(),
            })
    }

    /// Each server without its variables and headers.
    pub(super) fn summaries(&self) -> impl Iterator<Item = Value> {
        self.servers().map(|(_, server)| {
            let args = server["args"].as_array().into_iter().flatten();
            let words = [&server["url"], &server["command"]].into_iter().chain(args);
            let words = words.filter(|word| !word.is_null());
            json!({
                "name": as_text(&server["name"]),
                "transport": server["transport"].as_str().unwrap_or("stdio").to_lowercase(),
                "file": self.path.to_string_lossy(),
                "target": self.redactor.text(&words.map(as_text).collect::<Vec<_>>().join(" ")),
                "registry_name": server["registry_name"],
            })
        })
    }

    pub(super) fn add(&self, tool: &Value) -> Result<(), Failure> {
        let (name, shown) = (as_text(&tool["name"]), self.path.display());
        if self.items.iter().any(|item| as_text(&item["name"]) == name) {
            return Err(Failure::failed(format!(
                "{shown} has a tool named `{name}` already; remove it, or give --name"
            )));
        }
        if self.items.len() >= MAX_TOOLS {
            return Err(Failure::failed(format!(
                "{shown} has {MAX_TOOLS} tools, which is the most; remove one"
            )));
        }
        check(tool).map_err(|error| {
            let causes: Vec<_> = error
                .diagnostics()
                .iter()
                .map(|diagnostic| &*diagnostic.message)
                .collect();
            Failure::failed(format!(
                "`{name}` was not added, as it would not be valid: {}",
                causes.join("; ")
            ))
        })?;
        let by_hand = format!(
            "Add this under `{}` by hand:\n{}",
            self.key,
            yaml_item(tool, 0)
        );
        self.edit(&by_hand, |old| {
            let is_json = old
                .trim_start_matches('\u{feff}')
                .trim_start()
                .starts_with('{');
            with_item(
                old,
                self.key,
                tool,
                if is_json { Format::Json } else { Format::Yaml },
            )
        })
    }

    /// Removes the server with this name, here or in the registry, and returns its name here.
    pub(super) fn remove(&self, name: &str) -> Result<String, Failure> {
        let by = |key| {
            Vec::from_iter(
                self.servers()
                    .filter(|(_, server)| as_text(&server[key]) == name),
            )
        };
        let quoted = |(_, server): &(usize, &Value)| format!("`{}`", as_text(&server["name"]));
        let names = |servers: &[_]| Vec::from_iter(servers.iter().map(quoted)).join(", ");
        let shown = self.path.display();
        match (&*by("name"), &*by("registry_name")) {
            ([(index, server), ..], _) | ([], [(index, server)]) => {
                self.edit("Remove the server by hand", |old| {
                    without_item(old, self.key, *index)
                })?;
                Ok(as_text(&server["name"]))
            }
            ([], []) => {
                let known = names(&self.servers().collect::<Vec<_>>());
                let known = if known.is_empty() { "none" } else { &known };
                Err(Failure::failed(format!(
                    "{shown} has no MCP server `{name}`; it has {known}"
                )))
            }
            ([], several) => Err(Failure::failed(format!(
                "{shown} has `{name}` as {}; name one of them",
                names(several)
            ))),
        }
    }

    fn edit(
        &self,
        by_hand: &str,
        change: impl FnOnce(&str) -> Option<String>,
    ) -> Result<(), Failure> {
        let refused = |cause: &str| {
            Failure::failed(format!(
                "{} was not changed: {cause}. {by_hand}",
                self.path.display()
            ))
        };
        let old = match self.path.exists() {
            // The second reading keeps a byte order mark.
            true => read_text(&self.path)
                .ok()
                .and_then(|_| fs::read_to_string(&self.path).ok()),
            false => Some(String::new()),
        };
        let old = old.ok_or_else(|| refused("it is not saved as UTF-8"))?;
        if old.contains('\r') && !old.contains('\n') {
            return Err(refused("its lines end in CR alone, and not in LF or CRLF"));
        }
        let new = change(&old)
            .ok_or_else(|| refused("its layout or an anchor in it allows no safe edit"))?;
        let written = replace_file(&self.path, new.as_bytes());
        written.map_err(|error| refused(&error.to_string()))
    }
}

/// Holds a new entry to the rules that it will meet in the agent.
fn check(tool: &Value) -> Result<(), LoadError> {
    let document =
        Document::from_text(&yaml_item(tool, 0), Path::new(""), &Environment::default())?;
    let tools: Vec<Tool> = document.parse()?;
    let checked = document.check(|check| {
        check.each("", &tools, |tool, check| {
            if let Tool::Mcp(server) = tool {
                server.check(check);
                holodeck_mcp::check_tool(server, Path::new(""), check);
            }
        });
    });
    checked.map(drop)
}
