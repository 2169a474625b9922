use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::{de, yaml};
use crate::agent::Instructions;
use crate::{Diagnostic, LoadError, Location, text_file};

/// The agent's instructions, as read.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Prompt {
    /// All that the model is sent, front matter included.
    pub text: String,
    /// The file, if it came from one.
    pub file: Option<PathBuf>,
    /// The file's YAML front matter.
    pub front_matter: Map<String, Value>,
    body_start: usize,
}

impl Prompt {
    /// The text after the front matter.
    pub fn body(&self) -> &str {
        self.text.get(self.body_start..).unwrap_or(&self.text)
    }

    pub(super) fn read(
        instructions: &Instructions,
        folder: &Path,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<Self, LoadError> {
        let Some(file) = instructions.file.as_ref().map(|file| folder.join(file)) else {
            return Ok(Self {
                text: instructions.inline.clone().unwrap_or_default(),
                ..Self::default()
            });
        };
        let text = text_file::read_text(&file)?;
        let origin = Location::whole(&file);
        if text.trim().is_empty() {
            return Err(
                origin.error("the instructions file is empty; write the system prompt in it")
            );
        }
        let mut prompt = Self {
            text,
            file: Some(file),
            ..Self::default()
        };
        if let Some((header, body_start)) = split_front_matter(&prompt.text) {
            match read_front_matter(header, &origin.at(1, 0), warnings) {
                Ok(front_matter) => {
                    (prompt.front_matter, prompt.body_start) = (front_matter, body_start)
                }
                Err(_) => {
                    let message = "the front matter is not a YAML map; it is read as text";
                    warnings.push(Diagnostic::new(&origin, message));
                }
            }
        }
        Ok(prompt)
    }
}

fn split_front_matter(text: &str) -> Option<(&str, usize)> {
    let mut lines = text.split_inclusive('\n');
    let start = lines.next().filter(|line| line.trim_end() == "---")?.len();
    let mut end = start;
    for line in lines {
        if line.trim_end() == "---" {
            return Some((&text[start..end], end + line.len()));
        }
        end += line.len();
    }
    None
}

fn read_front_matter(
    header: &str,
    origin: &Location,
    warnings: &mut Vec<Diagnostic>,
) -> Result<Map<String, Value>, LoadError> {
    let mut node = yaml::parse(header, origin, None, warnings)?;
    // Version 1.10 is not version 1.1.
    if let Some(version) = node.text_of("version").map(str::to_owned) {
        node.set_text("version", &version);
    }
    de::read(&node, "")
}
