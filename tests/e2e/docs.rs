//! The manual, held against the binary.

#[cfg(unix)]
mod commands;

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use crate::support::repository;

fn pages() -> Vec<PathBuf> {
    let docs = fs::read_dir(repository().join("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    docs.filter(|path| path.is_file())
        .chain([repository().join("README.md")])
        .collect()
}

/// The text between each pair of tags that `starts` picks, with what it returned.
fn texts<T>(page: &Path, starts: fn(&Tag<'_>) -> Option<T>) -> Vec<(T, String)> {
    let (markdown, mut found, mut is_inside) =
        (fs::read_to_string(page).unwrap(), Vec::new(), false);
    for event in Parser::new_ext(&markdown, Options::ENABLE_TABLES) {
        match event {
            Event::Start(tag) => {
                if let Some(label) = starts(&tag) {
                    found.push((label, String::new()));
                    is_inside = true;
                }
            }
            Event::Text(text) | Event::Code(text) if is_inside => {
                found.last_mut().unwrap().1.push_str(&text)
            }
            Event::End(TagEnd::CodeBlock | TagEnd::Heading(_) | TagEnd::Link | TagEnd::Image) => {
                is_inside = false
            }
            _ => {}
        }
    }
    found
}

/// Each fenced block's language and text.
fn blocks(page: &Path) -> Vec<(String, String)> {
    texts(page, |tag| match tag {
        Tag::CodeBlock(CodeBlockKind::Fenced(language)) => Some(language.to_string()),
        _ => None,
    })
}

fn anchors(page: &Path) -> Vec<String> {
    let headings = texts(page, |tag| matches!(tag, Tag::Heading { .. }).then_some(()));
    let is_kept = |c: &char| c.is_alphanumeric() || "-_".contains(*c);
    headings
        .iter()
        .map(|(_, text)| {
            text.to_lowercase()
                .replace(' ', "-")
                .chars()
                .filter(is_kept)
                .collect()
        })
        .collect()
}

#[test]
fn every_link_leads_somewhere() {
    let mut broken = Vec::new();
    for page in pages() {
        let links = texts(&page, |tag| match tag {
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => Some(dest_url.to_string()),
            _ => None,
        });
        for (link, _) in links.iter().filter(|(link, _)| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                page.clone()
            } else {
                page.with_file_name(file)
            };
            if !target.exists()
                || !(anchor.is_empty() || anchors(&target).iter().any(|known| known == anchor))
            {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}
