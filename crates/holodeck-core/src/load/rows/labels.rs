//! Replies that were labelled good or bad, to measure a judge against.

use std::path::Path;

use indexmap::IndexSet;

use super::cells::{is_list, structure};
use super::header::key_of;
use super::{Columns, Reader, Remarks};
use crate::agent::HistoryMessage;
use crate::load::node::{Kind, Node};
use crate::load::recovery::Errors;
use crate::load::{de, json, yaml};
use crate::text_file::{self, MAX_CASES_FILE_BYTES};
use crate::typography::plain;
use crate::{Diagnostic, LoadError, Location, MAX_CASES, quoted};

/// Each column, and the other titles that it goes by.
const COLUMNS: [(&str, &str); 7] = [
    ("input", "question prompt query user_input test_input"),
    (
        "reply",
        "response output answer actual_output agent_response completion",
    ),
    (
        "label",
        "human_label verdict pass passed pass/fail correct is_correct",
    ),
    ("ground_truth", "expected_answer reference"),
    ("retrieval_context", "context contexts retrieved_contexts"),
    ("history", ""),
    ("metric", ""),
];
const REQUIRED: [&str; 3] = ["input", "reply", "label"];

const PASSES: &str = "pass passed yes y true 1 1.0 1,0 good ok correct right ✓ ✔ ✅ 👍";
const FAILS: &str = "fail failed no n false 0 0.0 0,0 bad incorrect wrong ✗ ✘ ❌ 👎";

/// One labelled reply.
#[derive(Debug, Clone)]
pub struct Label {
    /// Where it was written.
    pub at: Location,
    /// What the user said.
    pub input: String,
    /// What the agent answered, which may be nothing.
    pub reply: String,
    /// The reply is good.
    pub is_pass: bool,
    /// The right answer.
    pub ground_truth: Option<String>,
    /// What the reply should rest on.
    pub retrieval_context: Option<Vec<String>>,
    /// What was said before the input.
    pub history: Vec<HistoryMessage>,
    /// The one metric that the label is for.
    pub metric: Option<String>,
}

/// A file of labels.
#[derive(Debug, Clone)]
pub struct Labels {
    /// In the file's order.
    pub rows: Vec<Label>,
    /// What was skipped, or not read just as it was written.
    pub warnings: Vec<Diagnostic>,
}

impl Labels {
    /// Reads CSV, Excel, JSON Lines, JSON or YAML. It is data, so a `${VAR}` in it is text.
    pub fn read(path: &Path) -> Result<Self, LoadError> {
        let file = Location::whole(path);
        let extension = path.extension().unwrap_or_default();
        let extension = extension.to_string_lossy().to_lowercase();
        let (mut rows, mut errors, mut remarks) =
            (Vec::new(), Errors::default(), Remarks::default());
        let mut add = |row: Result<Node, LoadError>, remarks: &mut Remarks| {
            let label = row.and_then(|row| read_label(&row, remarks));
            rows.extend(errors.keep(label).flatten());
            if errors.is_full() {
                Err(file.error("reading stopped, after too many errors"))
            } else if rows.len() > MAX_CASES {
                Err(file.error("there are more than the limit of 1,000,000 labels"))
            } else {
                Ok(())
            }
        };
        let ending = match (Reader::for_extension(&extension), &*extension) {
            (Some(Reader(read)), _) => read(&file, Some(&LabelColumns), &mut remarks, &mut add),
            (_, "json" | "yaml" | "yml") => listed(&file, extension == "json", &mut remarks)
                .and_then(|list| {
                    list.into_iter()
                        .try_for_each(|it| add(Ok(it), &mut remarks))
                }),
            _ => Err(file.error("labels are read from .csv, .tsv, .xlsx, .jsonl, .json or .yaml")),
        };
        errors.keep(ending);
        LoadError::of(errors.take())?;
        let warnings = remarks.into_warnings();
        Ok(Self { rows, warnings })
    }
}

struct LabelColumns;

impl Columns for LabelColumns {
    fn uses(&self, title: &str) -> bool {
        column_of(title).is_some()
    }

    fn require(&self, titles: &[&str], file: &Location) -> Result<(), LoadError> {
        let faults = COLUMNS.iter().filter_map(|(column, _)| {
            let mut own = titles.iter().filter(|it| column_of(it) == Some(*column));
            match (own.next(), own.next()) {
                (Some(one), Some(other)) => Some(format!(
                    "`{one}` and `{other}` could both be the `{column}`; start the title of one with `#`"
                )),
                (None, _) if REQUIRED.contains(column) => Some(format!(
                    "there is no `{column}` column; labels need `input`, `reply` and `label`"
                )),
                _ => None,
            }
        });
        LoadError::of(faults.map(|fault| Diagnostic::new(file, fault)).collect())
    }

    #[cfg(feature = "documents")]
    fn one_of_them(&self) -> &'static str {
        "an `input`, `reply` or `label` column"
    }
}

fn is_among(words: &str, word: &str) -> bool {
    words.split_whitespace().any(|it| it == word)
}

fn column_of(title: &str) -> Option<&'static str> {
    let key = key_of(title.trim().trim_end_matches([':', '?']));
    let mut columns = COLUMNS.iter();
    let found = columns.find(|(column, others)| *column == key || is_among(others, &key));
    found.map(|(column, _)| *column)
}

/// The rows of a JSON or YAML file: a list, alone or under `labels`.
fn listed(file: &Location, is_json: bool, remarks: &mut Remarks) -> Result<Vec<Node>, LoadError> {
    let text = text_file::read(&file.file, MAX_CASES_FILE_BYTES)?;
    let parse = if is_json { json::parse } else { yaml::parse };
    let root = parse(&text, file, None, &mut remarks.all)?;
    let list = root.get("labels").unwrap_or(&root);
    if !matches!(list.kind, Kind::List(_)) {
        return Err(list
            .at
            .error("must be a list of labels, alone or under `labels`"));
    }
    let entries = list.items().iter().flat_map(Node::entries);
    let titles: IndexSet<&str> = entries.map(|entry| &*entry.key).collect();
    LabelColumns.require(&Vec::from_iter(titles), file)?;
    Ok(list.items().to_vec())
}

/// `None` if the row has no label yet.
fn read_label(row: &Node, remarks: &mut Remarks) -> Result<Option<Label>, LoadError> {
    let at = &row.at;
    if !matches!(row.kind, Kind::Map(_)) {
        return Err(at.error("must be a map with `input`, `reply` and `label`"));
    }
    let cell = |column: &str| {
        let mut entries = row.entries().iter();
        let value = &entries.find(|it| column_of(&it.key) == Some(column))?.value;
        let is_blank = value.is_null() || value.text().is_some_and(|it| it.trim().is_empty());
        (!is_blank).then_some(value)
    };
    // A structured reply is graded as its JSON text.
    let text_of = |node: &Node| match node.text() {
        Some(text) => text.to_owned(),
        None => node.to_json(crate::Variables::Expanded).to_string(),
    };
    let text = |column: &str| cell(column).map(text_of);

    let Some(label) = text("label") else {
        let warning = || Diagnostic::new(at, "this row has no `label`, and is skipped");
        remarks.once("no label", warning);
        return Ok(None);
    };
    let word = plain(&label).trim().to_lowercase();
    let is_pass = is_among(PASSES, &word);
    if !is_pass && !is_among(FAILS, &word) {
        let fix = "write `pass` or `fail`, or leave it empty";
        return Err(at.error(format!("the label {} is unknown; {fix}", quoted(&label))));
    }
    let input = text("input").ok_or_else(|| at.error("`input` is empty; fill it in"))?;
    if cell("reply").is_none() {
        let warning = || Diagnostic::new(at, "`reply` is empty, and is judged as silence");
        remarks.once("no reply", warning);
    }
    let retrieval_context = match cell("retrieval_context").map(|node| (node, node.text())) {
        None => None,
        Some((_, Some(cell))) if is_list(cell, at) => {
            let list = structure("retrieval_context", cell, at, remarks)?;
            Some(list.items().iter().map(text_of).collect())
        }
        Some((node, _)) if matches!(node.kind, Kind::List(_)) => {
            Some(node.items().iter().map(text_of).collect())
        }
        Some((node, _)) => Some(vec![text_of(node)]),
    };
    let history = match cell("history").map(|node| (node, node.text())) {
        None => Vec::new(),
        Some((_, Some(cell))) => de::read(&structure("history", cell, at, remarks)?, "history")?,
        Some((node, None)) => de::read(node, "history")?,
    };
    Ok(Some(Label {
        at: at.clone(),
        input,
        reply: text("reply").unwrap_or_default(),
        is_pass,
        ground_truth: text("ground_truth"),
        retrieval_context,
        history,
        metric: text("metric"),
    }))
}
