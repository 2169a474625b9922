//! Writes `docs/reference` from the code, and checks that the committed pages are current.

mod commands;
mod keys;

use std::fs;

use crate::support::{Sandbox, repository};

const UPDATE: &str = "HOLODECK_UPDATE_DOCS=1 cargo test --workspace --test e2e docs::reference";

/// `text` on one line, with all that Markdown would read in a table's cell escaped.
fn cell(text: &str) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let parts = line.split('`').enumerate().map(|(index, part)| {
        let is_code = index % 2 == 1;
        match is_code {
            true => part.to_owned(),
            false => part.replace('*', "\\*").replace('<', "\\<"),
        }
    });
    parts.collect::<Vec<_>>().join("`").replace('|', "\\|")
}

/// The values that a key or a flag takes, each with its meaning if it has one.
fn choices(values: &[(String, Option<String>)]) -> String {
    if values.iter().any(|(_, meaning)| meaning.is_some()) {
        let line = |(value, meaning): &(String, Option<String>)| {
            format!("<br>`{value}`: {}", cell(meaning.as_deref().unwrap_or("")))
        };
        return values.iter().map(line).collect::<Vec<_>>().concat();
    }
    let names: Vec<_> = values.iter().map(|(it, _)| format!("`{it}`")).collect();
    match names.is_empty() {
        true => String::new(),
        false => format!("<br>Values: {}", names.join(", ")),
    }
}

/// A link to the guide that `guides` has for `topic`, under that guide's title.
fn guide(guides: &[(&str, &str)], topic: &str) -> String {
    let Some((_, link)) = guides.iter().find(|(known, _)| *known == topic) else {
        return String::new();
    };
    let file = link.split('#').next().unwrap();
    let title = super::headings(&repository().join("docs").join(file)).remove(0);
    format!(" See [{title}](../{link}).")
}

#[test]
fn the_reference_says_what_the_code_does() {
    let folder = repository().join("docs/reference");
    let mut pages = keys::pages();
    pages.push(("commands.md", commands::page()));
    let mut stale = Vec::new();
    for (name, text) in pages {
        let text = format!("<!-- Generated from the code. To update: {UPDATE} -->\n\n{text}");
        if std::env::var_os("HOLODECK_UPDATE_DOCS").is_some() {
            fs::create_dir_all(&folder).unwrap();
            fs::write(folder.join(name), &text).unwrap();
        }
        let committed = fs::read_to_string(folder.join(name)).unwrap_or_default();
        if !committed.lines().eq(text.lines()) {
            stale.push(name);
        }
    }
    assert!(
        stale.is_empty(),
        "{stale:?} in docs/reference differ from the code. To write them again, run:\n{UPDATE}"
    );
}

#[test]
fn a_key_has_its_own_values_and_its_own_section() {
    let pages = String::from_iter(keys::pages().into_iter().map(|(_, text)| text));
    let row = |heading: &str, key: &str| {
        let section = pages.split_once(&format!("\n## `{heading}`\n")).unwrap().1;
        let start = format!("| `{key}` |");
        section.lines().find(|it| it.starts_with(&start)).unwrap()
    };
    let levels = ["`none`", "`minimal`", "`low`", "`xhigh`"];
    let has = |backend| levels.map(|level| row(backend, "effort").contains(level));
    assert_eq!(has("claude"), [false, false, true, true]);
    assert_eq!(has("openai"), [true; 4]);
    assert!(row("evaluations.optimizer", "textual_phase").contains("textual_phase)"));
}

#[test]
fn a_commands_help_is_about_that_command() {
    let help = |command: &str| Sandbox::new().run(&format!("{command} --help")).exits(0);
    for command in ["validate", "import", "rescore", "proxy"] {
        help(command).says("Exit codes:");
    }
    let test = help("test").says("[AGENT]").never_says("[AGENT]...");
    test.says("compare models");
    help("chat").says("--model").never_says("compare");
    assert!(!commands::page().contains("[default"));
}
