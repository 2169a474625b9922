//! `holodeck mcp`.

mod entry;
mod file;
mod login;
mod registry;
mod values;

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use holodeck_core::Environment;
use holodeck_eval::{aligned, printable};
use serde_json::{Value, json};

use self::entry::Transport;
use self::file::ServerFile;
use self::registry::Registry;
use super::config;
use crate::exit::{Exit, Failure};
use crate::list_text::yaml_item;
use crate::terminal::Terminal;

#[derive(Subcommand)]
pub(crate) enum McpCommand {
    /// Find servers in the MCP registry
    Search {
        /// A part of the server's name
        query: Option<String>,
        /// The most servers to show
        #[arg(long, value_name = "N", default_value_t = 25, value_parser = clap::value_parser!(u8).range(1..=100))]
        limit: u8,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show the servers of an agent
    List {
        #[command(flatten)]
        target: Target,
        /// Also those of the config files, which every agent gets
        #[arg(long, conflicts_with = "global")]
        all: bool,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Add a server from the registry to an agent
    Add {
        /// Its name in the registry, as `mcp search` shows it
        server: String,
        #[command(flatten)]
        target: Target,
        /// Its version in the registry
        #[arg(long, default_value = "latest")]
        version: String,
        /// How to reach it [default: the first of these that it offers]
        #[arg(long, ignore_case = true)]
        transport: Option<Transport>,
        /// Its name in the agent [default: the end of its name in the registry]
        #[arg(long)]
        name: Option<String>,
    },
    /// Take a server out of an agent
    Remove {
        /// Its name in the agent, or in the registry
        server: String,
        #[command(flatten)]
        target: Target,
    },
    /// Log in to a remote server through a browser
    Login {
        #[command(flatten)]
        server: login::Server,
        /// Only print the address to open
        #[arg(long)]
        no_browser: bool,
    },
    /// Revoke and delete the tokens of a server
    Logout(login::Server),
}

#[derive(Args)]
pub(crate) struct Target {
    /// The agent file
    #[arg(long, value_name = "FILE", default_value = "agent.yaml")]
    agent: PathBuf,
    /// Use ~/.holodeck/config.yaml, whose servers every agent gets
    #[arg(short, long, conflicts_with = "agent")]
    global: bool,
}

impl Target {
    fn open(&self) -> Result<ServerFile, Failure> {
        if self.global {
            ServerFile::config(config::user_file()?)
        } else {
            ServerFile::read(self.agent.clone(), "tools")
        }
    }
}

pub(crate) fn run(command: &McpCommand, terminal: &Terminal) -> Result<Exit, Failure> {
    match command {
        McpCommand::Search { query, limit, json } => {
            search(query.as_deref(), usize::from(*limit), *json, terminal)
        }
        McpCommand::Login { server, no_browser } => login::log_in(server, *no_browser, terminal),
        McpCommand::Logout(server) => login::log_out(server, terminal),
        McpCommand::List { target, all, json } => list(target, *all, *json, terminal),
        McpCommand::Add {
            server,
            target,
            version,
            transport,
            name,
        } => {
            let file = target.open()?;
            let listing = Registry::from_environment()?.get(server, version)?;
            let entry = entry::of(&listing, *transport, name.as_deref()).map_err(|cause| {
                Failure::failed(format!(
                    "`{server}` cannot be added: {}",
                    cause.messages.concat()
                ))
            })?;
            file.add(&entry.tool)?;
            entry
                .warnings
                .iter()
                .for_each(|warning| terminal.warn(warning));
            let env = Environment::from_process();
            let env = env.clone().with_dotenv_files(file.folder()).unwrap_or(env);
            let mut report = format!(
                "Added to {}:\n\n{}",
                file.path.display(),
                yaml_item(&entry.tool, 2)
            );
            for (name, about) in &entry.values.variables {
                if env.get(name).is_some() {
                    terminal.warn(&format!(
                        "{name} is already set, and this server will be given its value"
                    ));
                } else {
                    report += &format!(
                        "\nSet {name}, for instance in .env. {}\n",
                        printable(about, false)
                    );
                }
            }
            super::report(terminal, &report)
        }
        McpCommand::Remove { server, target } => {
            let file = target.open()?;
            let name = file.remove(server)?;
            super::report(
                terminal,
                &format!("Removed `{name}` from {}\n", file.path.display()),
            )
        }
    }
}

fn search(
    query: Option<&str>,
    limit: usize,
    as_json: bool,
    terminal: &Terminal,
) -> Result<Exit, Failure> {
    let (found, has_more) = Registry::from_environment()?.search(query, limit)?;
    let servers = found.iter().map(|listing| {
        let server = &listing.server;
        json!({
            "name": server.name,
            "version": server.version,
            "transports": entry::transports(server),
            "status": listing.status(),
            "description": server.description,
        })
    });
    let servers: Vec<_> = servers.collect();
    if as_json {
        return print_json(&json!({"servers": servers, "has_more": has_more}), terminal);
    }
    let more = if has_more {
        "\nThere are more; narrow the search, or raise --limit.\n"
    } else {
        ""
    };
    let columns = ["name", "version", "transports", "status", "description"];
    let table = table(&servers, &columns).map(|table| table + more);
    super::print(
        terminal,
        table.as_deref().unwrap_or("No server was found.\n"),
    )
}

fn list(target: &Target, all: bool, as_json: bool, terminal: &Terminal) -> Result<Exit, Failure> {
    let mut files = Vec::new();
    if !all || target.agent.exists() || target.agent != Path::new("agent.yaml") {
        files.push(target.open()?);
    }
    if all {
        files.push(ServerFile::config(config::file_in(
            &target.agent.with_file_name(""),
        ))?);
        files.extend(
            config::user_file()
                .ok()
                .map(ServerFile::config)
                .transpose()?,
        );
    }
    let servers: Vec<_> = files.iter().flat_map(ServerFile::summaries).collect();
    if as_json {
        return print_json(&json!({"servers": servers}), terminal);
    }
    let none = "There are no MCP servers here. `holodeck mcp search` finds some.\n";
    let table = table(&servers, &["name", "transport", "file", "target"]);
    super::print(terminal, table.as_deref().unwrap_or(none))
}

fn print_json(value: &Value, terminal: &Terminal) -> Result<Exit, Failure> {
    // JSON may leave some characters bare that a terminal would obey.
    let escape = |c: char| match printable(&c.to_string(), true) {
        std::borrow::Cow::Borrowed(_) => c.to_string(),
        std::borrow::Cow::Owned(_) => format!("\\u{:04x}", u32::from(c)),
    };
    super::print(
        terminal,
        &format!("{value:#}\n")
            .chars()
            .map(escape)
            .collect::<String>(),
    )
}

/// The `keys` of each row in columns, unless there is no row.
fn table(rows: &[Value], keys: &[&str]) -> Option<String> {
    let cell = |value: &Value| {
        let items = value
            .as_array()
            .map_or(std::slice::from_ref(value), |items| items);
        let text = Vec::from_iter(items.iter().filter_map(Value::as_str)).join(",");
        printable(&holodeck_runtime::cut(&text, 200), false).into_owned()
    };
    let titles = keys.iter().map(|key| key.to_uppercase());
    let mut grid = vec![Vec::from_iter(titles)];
    grid.extend(
        rows.iter()
            .map(|row| Vec::from_iter(keys.iter().map(|key| cell(&row[*key])))),
    );
    (!rows.is_empty()).then(|| aligned(&grid).join("\n") + "\n")
}
