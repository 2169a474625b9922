//! `holodeck cases from`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args, Subcommand};
use holodeck_core::error_text::root_cause;
use holodeck_core::http_body::read_within;
use holodeck_core::http_client::client_for;
use holodeck_core::{BackendSelector, Environment, Project, is_loopback};
use holodeck_eval::counted;
use holodeck_eval::drafts::{self, Conversation, Drafter};
use holodeck_runtime::SavedChat;
use reqwest::{StatusCode, Url};
use serde_json::Value;

use crate::exit::{Exit, Failure};
use crate::list_text::Format;
use crate::new_file;
use crate::signals::run_interruptible;
use crate::terminal::Terminal;

const TOKEN: &str = "HOLODECK_SERVE_TOKEN";
/// A conversation of 64 MiB, with its images in Base64.
const MAX_SERVED_BYTES: usize = 128 * 1024 * 1024;
const AFTER_HELP: &str = "\
Variables:
  HOLODECK_SERVE_TOKEN  the token of a served conversation's owner

Exit codes:
    0  the drafts were written
    1  the file could not be written
    2  bad usage, or the source cannot be used
    3  the server was out of reach";

#[derive(Subcommand)]
pub(crate) enum CasesCommand {
    /// Draft test cases from conversations
    #[command(after_help = AFTER_HELP)]
    From(FromArgs),
}

#[derive(Args)]
pub(crate) struct FromArgs {
    /// A saved chat or its id, a saved run, OpenAI or Anthropic messages, OTLP JSON, or a server's /sessions/ID
    source: String,
    /// The agent that the drafts must fit, and whose secrets are masked [default: agent.yaml, if it is there]
    agent: Option<PathBuf>,
    /// Write to this .yaml, .json or .jsonl file, in place of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Replace that file, and keep the old one as FILE.bak
    #[arg(short, long, requires = "output")]
    force: bool,
    /// Draft a case for every turn, not only for the last of each conversation
    #[arg(long)]
    every_turn: bool,
}

pub(crate) fn run(
    CasesCommand::From(args): &CasesCommand,
    selector: &BackendSelector,
    terminal: &Terminal,
) -> Result<Exit, Failure> {
    let format = args.format()?;
    let usual = Some(Path::new("agent.yaml")).filter(|path| path.is_file());
    let agent = args.agent.as_deref().or(usual);
    let project = agent.map(|path| load(path, terminal)).transpose()?;
    let (env, drafter) = match &project {
        Some(project) => (project.env.clone(), Drafter::for_project(project, selector)),
        None => {
            let env = Environment::from_process().with_dotenv_files(Path::new("."))?;
            let redactor = env.redactor();
            terminal.redact_with(&redactor);
            (env, Drafter::new(redactor))
        }
    };

    let mut cases = Vec::new();
    for conversation in read(&args.source, project.as_ref(), &env, terminal)? {
        match args.every_turn {
            true => cases.extend(drafter.every_turn(&conversation)),
            false => cases.extend(drafter.last_turn(&conversation)),
        }
    }
    number_repeated_names(&mut cases);
    let text = match format {
        Format::Yaml => drafts::cases_yaml(&cases),
        Format::Json => format!("{:#}\n", drafts::yaml::literal(&cases.clone().into())),
        Format::JsonLines => cases.iter().map(|case| format!("{case}\n")).collect(),
    };
    match &args.output {
        Some(path) => new_file::write(path, &text, terminal)?,
        None => terminal.print(&text).map_err(Failure::aborted)?,
    }

    let mut summary = format!("drafted {}", counted(cases.len(), "case"));
    summary.extend(
        args.output
            .iter()
            .map(|path| format!(" in {}", path.display())),
    );
    match cases.iter().filter(|case| case["skip"].is_string()).count() {
        0 => {}
        skipped => summary += &format!("; {skipped} will not run yet, and `skip` says why"),
    }
    terminal.status(&summary);
    Ok(Exit::Success)
}

/// As much of the agent as can be read, since its cases file may be the one that is to be written.
fn load(path: &Path, terminal: &Terminal) -> Result<Project, Failure> {
    let mut loaded = None;
    let _ = Project::validate(path, Environment::from_process(), |project| {
        terminal.redact_with(project.redactor());
        loaded = Some(project);
        Ok(Vec::new())
    });
    loaded.map_or_else(|| super::load(path, terminal), Ok)
}

impl FromArgs {
    /// That of the output, which must be free.
    fn format(&self) -> Result<Format, Failure> {
        let Some(path) = &self.output else {
            return Ok(Format::Yaml);
        };
        let refused = |cause| Failure::usage(format!("{}: {cause}", path.display()));
        if path.is_dir() {
            return Err(refused("this is a folder; name a file"));
        }
        if new_file::is_taken(path) && !self.force {
            return Err(refused("it exists; name another file, or pass --force"));
        }
        Format::of(path).ok_or_else(|| refused("a row cannot hold a conversation; use .yaml"))
    }
}

/// A name is a case's id.
fn number_repeated_names(cases: &mut [Value]) {
    let mut taken = HashSet::new();
    for case in cases {
        let first = case["name"].as_str().unwrap_or_default().to_owned();
        let numbered = (2..).map(|number| format!("{first} ({number})"));
        let mut names = [first.clone()].into_iter().chain(numbered);
        case["name"] = names.find(|name| taken.insert(name.clone())).into();
    }
}

fn read(
    source: &str,
    project: Option<&Project>,
    env: &Environment,
    terminal: &Terminal,
) -> Result<Vec<Conversation>, Failure> {
    let (notices, path) = (terminal.notices(), Path::new(source));
    let url = Url::parse(source).ok();
    let read = match url.filter(|url| ["http", "https"].contains(&url.scheme())) {
        Some(url) => {
            let id = session_of(&url)?;
            let text = run_interruptible(async |stop| {
                let fetched = stop.run_until_cancelled(fetch(&url, env)).await;
                fetched.ok_or_else(Failure::interrupted)?
            })?;
            drafts::read_json(&text, url.as_str(), id, &notices)
        }
        None => {
            let chat = project.and_then(|project| SavedChat::new(project, source).ok());
            let chat = chat.filter(|chat| chat.path().is_file() && !path.is_file());
            drafts::read_file(chat.as_ref().map_or(path, SavedChat::path), &notices)
        }
    };
    read.map_err(Failure::usage)
}

/// The id at the end of `url`. The error does not repeat a URL, which may hold a token.
fn session_of(url: &Url) -> Result<&str, Failure> {
    if !url.username().is_empty() || url.password().is_some() || url.query().is_some() {
        return Err(Failure::usage(format!(
            "the URL has a user, a password or a query, which other users of this machine can see; put the token in {TOKEN}"
        )));
    }
    let id = url.path().rsplit_once("/sessions/").map(|(_, id)| id);
    id.filter(|id| !id.is_empty()).ok_or_else(|| {
        Failure::usage("the URL must end in /sessions/ID, at a server of `holodeck serve`")
    })
}

async fn fetch(url: &Url, env: &Environment) -> Result<String, Failure> {
    let unreachable = |error: reqwest::Error| {
        Failure::aborted(format!("{url}: no answer came ({})", root_cause(&error)))
    };
    let client = client_for(url)
        .connect_timeout(Duration::from_secs(30))
        .read_timeout(Duration::from_secs(60));
    let token = token_for(url, env)?;
    let mut request = client.build().map_err(unreachable)?.get(url.clone());
    if let Some(token) = token {
        request = request.bearer_auth(token);
    }
    let response = request.send().await.map_err(unreachable)?;
    let refused = |cause: &str| Err(Failure::usage(format!("{url}: {cause}")));
    match response.status() {
        StatusCode::OK => {}
        StatusCode::UNAUTHORIZED => {
            return refused(&format!(
                "it needs a token that it knows; set {TOKEN} to the owner's"
            ));
        }
        StatusCode::NOT_FOUND => {
            return refused(
                "there is no such conversation; it may have expired, or belong to another token",
            );
        }
        status if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => {
            return Err(Failure::aborted(format!(
                "{url}: it answered {status}; try again"
            )));
        }
        status => return refused(&format!("it answered {status}; check the URL")),
    }
    let body = read_within(response.bytes_stream(), MAX_SERVED_BYTES).await;
    match body.map_err(unreachable)? {
        Some(body) => Ok(String::from_utf8_lossy(&body).into_owned()),
        None => refused("it sent more than the limit of 128 MiB"),
    }
}

/// The variable is the server's own, so on one machine it is set once.
fn token_for<'a>(url: &Url, env: &'a Environment) -> Result<Option<&'a str>, Failure> {
    let entry = env
        .get(TOKEN)
        .unwrap_or_default()
        .trim()
        .trim_end_matches(',');
    if entry.is_empty() {
        return Ok(None);
    }
    if entry.contains(',') {
        return Err(Failure::usage(format!(
            "{TOKEN} lists several tokens; for this command, set it to that of the conversation's owner"
        )));
    }
    if url.scheme() == "http" && !is_loopback(url) {
        return Err(Failure::usage(format!(
            "{url}: the token would be sent in clear; use https, or a tunnel to this machine"
        )));
    }
    Ok(Some(
        entry
            .split_once(':')
            .map_or(entry, |(_, token)| token)
            .trim(),
    ))
}
