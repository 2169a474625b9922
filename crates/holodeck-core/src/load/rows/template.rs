//! `case_template`: a case with `{{Column}}` in it, filled in from each row.

use std::sync::Arc;

use indexmap::IndexMap;

use super::Columns;
use crate::agent::braced;
use crate::load::node::{Entry, Kind, Node};
use crate::load::scalar::Scalar;
use crate::suggest::did_you_mean;
use crate::typography::plain;
use crate::{Diagnostic, LoadError, Location};

/// It is filled in when the case runs.
const NOT_A_COLUMN: &str = "workspace";
/// Keys that a row may leave out. Elsewhere an empty cell could leave a check with nothing to check.
const OPTIONAL_KEYS: [&str; 4] = ["min_pass_rate", "name", "skip", "tags"];

pub(in crate::load) struct Template {
    case: Node,
    /// Each column that it names, and the first place that does.
    columns: IndexMap<String, Location>,
}

/// A title as it is compared: a spreadsheet may have changed its spaces and quotes.
pub(super) fn column_name(title: &str) -> String {
    plain(title).trim().to_owned()
}

fn placeholders(text: &str) -> impl Iterator<Item = (std::ops::Range<usize>, String)> {
    let all = braced(text).filter(|(_, name)| !name.is_empty() && *name != NOT_A_COLUMN);
    all.map(|(range, name)| (range, column_name(name)))
}

impl Template {
    pub(in crate::load) fn new(case: &Node) -> Self {
        let mut columns = IndexMap::new();
        add_columns(case, &mut columns);
        let case = case.clone();
        Self { case, columns }
    }

    pub(in crate::load) fn names_no_column(&self) -> bool {
        self.columns.is_empty()
    }

    /// The case with stand-ins for its cells, so that its shape is checked once, and not in each row.
    pub(in crate::load) fn with_stand_ins(&self) -> Node {
        let mut case = self.case.clone();
        add_stand_ins(&mut case);
        case
    }

    /// The case of a `row`, which maps titles to cells. All of it counts as written in that row.
    pub(super) fn fill(&self, row: &Node) -> Result<Node, LoadError> {
        let mut filling = Filling {
            row,
            empty: Vec::new(),
            errors: Vec::new(),
        };
        let (mut entries, mut needed) = (Vec::new(), IndexMap::new());
        for entry in self.case.entries() {
            let mut value = filling.node(&entry.value);
            let empty = std::mem::take(&mut filling.empty);
            let is_blank = |node: &Node| node.text().is_some_and(|it| it.trim().is_empty());
            if OPTIONAL_KEYS.contains(&&*entry.key) && !empty.is_empty() {
                if is_blank(&value) {
                    continue;
                }
                if matches!(value.kind, Kind::List(_)) {
                    let filled = value.items().iter().filter(|it| !is_blank(it));
                    value = Node::list(row.at.clone(), filled.cloned().collect());
                }
            } else if &*entry.key != "input" || is_blank(&value) {
                needed.extend(empty.into_iter().map(|column| (column, &entry.key)));
            }
            entries.push(Entry::new(entry.key.clone(), row.at.clone(), value));
        }
        let mut case = Node::map(row.at.clone(), entries);
        if case.get("skip").is_some() {
            needed.values().for_each(|key| case.remove(key));
            // It still has to be a case.
            if needed
                .values()
                .any(|key| matches!(&***key, "input" | "turns"))
            {
                case.set_text("input", "(empty)");
            }
            needed.clear();
        }
        for (column, key) in needed {
            let fix = "fill it in, or give the row a `skip`";
            let message = format!("`{column}` is empty, and `case_template.{key}` needs it; {fix}");
            filling.errors.push(Diagnostic::new(&row.at, message));
        }
        LoadError::of(filling.errors).map(|()| case)
    }
}

impl Columns for Template {
    fn uses(&self, title: &str) -> bool {
        self.columns.contains_key(&column_name(title))
    }

    fn require(&self, titles: &[&str], file: &Location) -> Result<(), LoadError> {
        let unknown = self
            .columns
            .iter()
            .filter(|(name, _)| !titles.contains(&name.as_str()));
        let refusal = |(name, at): (&String, &Location)| {
            let advice = did_you_mean(name, titles);
            let cause = format!("`case_template` names the column `{name}`, which {file} lacks");
            Diagnostic::new(at, format!("{cause}; {advice}"))
        };
        LoadError::of(unknown.map(refusal).collect())
    }

    #[cfg(feature = "documents")]
    fn one_of_them(&self) -> &'static str {
        "a column of `case_template`"
    }
}

fn add_columns(node: &Node, columns: &mut IndexMap<String, Location>) {
    let keys = node.entries().iter().map(|it| (&*it.key, &it.key_at));
    for (text, at) in keys.chain(node.text().map(|text| (text, &node.at))) {
        for (_, name) in placeholders(text) {
            columns.entry(name).or_insert_with(|| at.clone());
        }
    }
    let values = node.entries().iter().map(|entry| &entry.value);
    values
        .chain(node.items())
        .for_each(|child| add_columns(child, columns));
}

fn add_stand_ins(node: &mut Node) {
    if let Kind::Scalar(scalar) = &mut node.kind
        && placeholders(&scalar.text).next().is_some()
    {
        *scalar = Scalar::stand_in(&scalar.text);
    }
    node.items_mut().iter_mut().for_each(add_stand_ins);
    let entries = node.entries_mut().into_iter().flatten();
    entries.for_each(|entry| add_stand_ins(&mut entry.value));
}

struct Filling<'a> {
    row: &'a Node,
    /// The columns that were asked for, and whose cells are empty.
    empty: Vec<String>,
    errors: Vec<Diagnostic>,
}

impl Filling<'_> {
    fn node(&mut self, node: &Node) -> Node {
        let at = self.row.at.clone();
        match &node.kind {
            Kind::Scalar(scalar) => match self.text(&scalar.text) {
                Some(text) => Node::scalar(at, scalar.with_text(text)),
                None => Node::scalar(at, scalar.clone()),
            },
            Kind::List(items) => Node::list(at, items.iter().map(|it| self.node(it)).collect()),
            Kind::Map(entries) => {
                let mut filled = Vec::<Entry>::new();
                for entry in entries.iter() {
                    let key = self.text(&entry.key).unwrap_or_else(|| entry.key.clone());
                    if filled.iter().any(|earlier| earlier.key == key) {
                        let message =
                            format!("this row gives `case_template` the key `{key}` twice");
                        self.errors.push(Diagnostic::new(&at, message));
                    }
                    filled.push(Entry::new(key, at.clone(), self.node(&entry.value)));
                }
                Node::map(at, filled)
            }
        }
    }

    /// `None` if it names no column. What a cell brings is not searched again.
    fn text(&mut self, template: &str) -> Option<Arc<str>> {
        let (mut filled, mut done) = (String::new(), 0);
        for (range, column) in placeholders(template) {
            let cell = self.row.text_of(&column).unwrap_or_default();
            filled.extend([template.get(done..range.start)?, cell]);
            done = range.end;
            if plain(cell).trim().is_empty() {
                self.empty.push(column);
            }
        }
        (done > 0).then(|| (filled + &template[done..]).into())
    }
}
