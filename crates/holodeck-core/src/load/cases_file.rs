//! `test_cases_file`, in each of its formats.

use std::io::{BufRead, Read};
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::document::{Document, review_variables};
use super::node::{Kind, Node};
use super::secrets::Secrets;
use super::{csv, de, json, normalize, yaml};
use crate::agent::TestCase;
use crate::text_file::{self, MAX_CASES_FILE_BYTES, MAX_FILE_BYTES};
use crate::{Diagnostic, Environment, LoadError, Location, MAX_CASES};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "only its shape is checked")]
struct Wrapped {
    test_cases: Vec<IgnoredAny>,
}

/// Reads the cases at `path`, and teaches `document` where each was written.
pub(super) fn read(
    path: &Path,
    env: &Environment,
    document: &mut Document,
    secrets: &mut Secrets,
) -> Result<Vec<TestCase>, LoadError> {
    let file = Location::whole(path);
    let extension = path.extension().unwrap_or_default();
    let extension = extension.to_string_lossy().to_lowercase();
    let is_one_per_row = matches!(&*extension, "jsonl" | "ndjson" | "csv" | "tsv");
    let (mut cases, mut places, mut of_variables) = (Vec::new(), Vec::new(), Vec::new());
    let Document {
        warnings, unset, ..
    } = document;
    let mut add = |mut node: Node| {
        if cases.len() == MAX_CASES {
            return Err(too_many(&node.at));
        }
        let path = format!("test_cases[{}]", cases.len());
        normalize::case(&mut node);
        secrets.add_case(&node);
        review_variables(&node, &path, unset, &mut of_variables);
        cases.push(de::read::<TestCase>(&node, &path)?);
        places.push(if is_one_per_row {
            node.condensed()
        } else {
            node
        });
        Ok(())
    };
    match &*extension {
        "jsonl" | "ndjson" => read_lines(&file, env, warnings, &mut add)?,
        "csv" | "tsv" => csv::read(&file, env, warnings, &mut add)?,
        "xlsx" | "xls" | "ods" => {
            return Err(file.error("workbooks cannot be read; save the sheet as CSV"));
        }
        _ => {
            let text = text_file::read(path, MAX_CASES_FILE_BYTES)?;
            let parse = if extension == "json" && !text.trim().is_empty() {
                json::parse
            } else {
                yaml::parse
            };
            let root = parse(&text, &file, Some(env), warnings)?;
            let list = list_of(&root)?;
            if let Some(extra) = list.get(MAX_CASES) {
                return Err(too_many(&extra.at));
            }
            list.iter().cloned().try_for_each(&mut add)?;
        }
    }
    document.warnings.append(&mut of_variables);
    document.root.set("test_cases", Node::list(file, places));
    Ok(cases)
}

pub(super) fn too_many(at: &Location) -> LoadError {
    at.error(
        "there are more than the limit of 1,000,000 test cases; split them over several agents",
    )
}

fn list_of(root: &Node) -> Result<&[Node], LoadError> {
    if matches!(root.kind, Kind::Map(_)) {
        de::read::<Wrapped>(root, "")?;
        return Ok(root.items_of("test_cases"));
    }
    de::read::<Vec<IgnoredAny>>(root, "")?;
    Ok(root.items())
}

fn read_lines(
    file: &Location,
    env: &Environment,
    warnings: &mut Vec<Diagnostic>,
    add: &mut impl FnMut(Node) -> Result<(), LoadError>,
) -> Result<(), LoadError> {
    let mut reader = text_file::open(&file.file, MAX_CASES_FILE_BYTES)?;
    let mut line = String::new();
    for lines_before in 0.. {
        line.clear();
        let at = file.at(lines_before + 1, 0);
        match reader.by_ref().take(MAX_FILE_BYTES).read_line(&mut line) {
            Err(error) => return Err(text_file::read_error(&at, &error)),
            Ok(0) => break,
            Ok(length) if length as u64 == MAX_FILE_BYTES => {
                return Err(at.error("this line is longer than the limit of 64 MiB"));
            }
            Ok(_) if line.trim().is_empty() => {}
            Ok(_) if text_file::is_fenced(&line) => return Err(at.error(text_file::FENCED)),
            Ok(_) if !line.trim_start().starts_with('{') || line.trim_end().contains('\r') => {
                let fix = "end lines with LF or CRLF, and name a file that holds one list `.json`";
                return Err(at.error(format!("each line must hold one case, as `{{…}}`; {fix}")));
            }
            Ok(_) => {
                let above = file.at(lines_before, 0);
                add(json::parse(line.trim_end(), &above, Some(env), warnings)?)?;
            }
        }
    }
    Ok(())
}
