//! `holodeck import`: a promptfoo project as agent files. None of its code is run.

mod agents;
mod assertions;
mod cases;
mod csv;
mod files;
mod pattern;
mod prompts;
mod providers;
mod schema;
mod settings;
mod template;
mod test_list;

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::Args;
use holodeck_core::{BackendSelector, LoadError, Redactor, credentials_in};
use holodeck_eval::counted;
use serde_json::{Value, json};

use self::files::Folder;
use crate::exit::{Exit, Failure};
use crate::new_file;
use crate::terminal::Terminal;

const EXIT_CODES: &str = "\
Exit codes:
    0  the files were written and are valid, though cases may be skipped
    1  a file could not be written
    2  bad usage, the configuration cannot be used, a file is in the way, or the new agent is not valid";

#[derive(Args)]
#[command(after_help = EXIT_CODES)]
pub(crate) struct ImportArgs {
    /// promptfoo's configuration, as YAML or JSON
    #[arg(default_value = "promptfooconfig.yaml")]
    config: PathBuf,
    /// The folder to write to
    #[arg(short, long, value_name = "DIR", default_value = ".")]
    output: PathBuf,
}

/// Why something has no counterpart here. It becomes the `skip` of a case.
#[derive(Debug, Clone, PartialEq)]
struct Unmapped(String);

type Mapped<T> = Result<T, Unmapped>;

fn unmapped<T>(reason: impl Into<String>) -> Mapped<T> {
    Err(Unmapped(reason.into()))
}

impl From<Failure> for Unmapped {
    fn from(failure: Failure) -> Self {
        Self(failure.messages.join("; "))
    }
}

impl From<LoadError> for Unmapped {
    fn from(error: LoadError) -> Self {
        Failure::from(error).into()
    }
}

/// The differences that skip no case, each once.
#[derive(Default)]
struct Notes(Vec<String>);

impl Notes {
    fn add(&mut self, note: impl Into<String>) {
        let note = note.into();
        if !self.0.contains(&note) {
            self.0.push(note);
        }
    }
}

/// The items of a list, or a value that stands for a list of one.
fn listed(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        one => std::slice::from_ref(one),
    }
}

/// The keys of `value` that are set, and are not among `known`.
fn other_keys<'a>(value: &'a Value, known: &'a [&str]) -> impl Iterator<Item = &'a str> {
    let entries = value.as_object().into_iter().flatten();
    entries
        .filter(move |(key, value)| !value.is_null() && !known.contains(&key.as_str()))
        .map(|(key, _)| key.as_str())
}

pub(crate) fn run(
    args: &ImportArgs,
    selector: &BackendSelector,
    terminal: &Terminal,
) -> Result<Exit, Failure> {
    let path = args.config.display();
    if files::is_code(&path.to_string()) {
        let fix = "write it as YAML or JSON";
        return Err(Failure::usage(format!(
            "{path} is code, which is not run; {fix}"
        )));
    }
    let config = files::read_data(&args.config)?;
    if ["prompts", "providers", "targets", "tests"].map(|key| config[key].is_null()) == [true; 4] {
        return Err(Failure::usage(format!(
            "{path} has no `prompts`, `providers` or `tests`; name promptfoo's configuration"
        )));
    }
    let folder = Folder::of(&args.config).within(config["basePath"].as_str().unwrap_or_default());
    let providers = providers::entries(&config, &folder)?;
    let list = test_list::read(&config, &args.config, &folder)?;
    let tests = list
        .tests
        .iter()
        .map(|it| json!([it.vars.as_ref().ok(), it.keys["options"]]));
    let secrets = json!([config["env"], providers, Vec::from_iter(tests)]);
    let redactor = Redactor::new(credentials_in(secrets));
    terminal.redact_with(&redactor);

    let mut notes = Notes::default();
    let agents = agents::build(&config, &providers, &list, &folder, &redactor, &mut notes)?;
    let files = Vec::from_iter(agents.iter().flat_map(|agent| agent.files(&args.output)));
    if let Some((path, _)) = files.iter().find(|(path, _)| new_file::is_taken(path)) {
        return Err(Failure::usage(format!(
            "{} exists; choose another folder with --output",
            path.display()
        )));
    }
    for (path, text) in &files {
        new_file::write(path, text, terminal)?;
    }
    for note in &notes.0 {
        terminal.warn(note);
    }
    for agent in &agents {
        let path = agent.path(&args.output);
        let summary = summary(agent, terminal.is_verbose());
        super::report(terminal, &format!("Wrote {}: {summary}", path.display()))?;
        super::validate(&path, selector, terminal)?;
    }
    Ok(Exit::Success)
}

/// How many cases are ready, and the commonest reasons why the others are not.
fn summary(agent: &agents::Agent, is_verbose: bool) -> String {
    let shown = if is_verbose { usize::MAX } else { 10 };
    let (mut ready, mut unchecked, mut skipped) = (0, 0, 0);
    let mut reasons = BTreeMap::<&str, usize>::new();
    for case in &agent.cases {
        let mut own = agent.skip.iter().chain(&case.lost).peekable();
        match own.peek() {
            Some(_) => skipped += 1,
            None if case.checks.is_empty() => unchecked += 1,
            None => ready += 1,
        }
        own.for_each(|reason| *reasons.entry(&reason.0).or_default() += 1);
    }
    let mut reasons = Vec::from_iter(reasons);
    reasons.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    let mut text = format!(
        "{} with every check, {unchecked} that had none, {skipped} skipped\n",
        counted(ready, "case")
    );
    for (reason, count) in reasons.iter().take(shown) {
        text += &format!("{count:>6}  {reason}\n");
    }
    if reasons.len() > shown {
        text +=
            "        --verbose shows the other reasons, which are also in each case's `skip`.\n";
    }
    text
}
