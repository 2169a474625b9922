//! Files with one case or label in each row: CSV, JSON Lines and Excel.
//!
//! Rows are data, often from elsewhere, so a `${VAR}` in one is text. Where a cell is not read
//! just as it was written, the user is told.

mod cells;
mod csv;
#[cfg(feature = "documents")]
mod excel;
mod header;
mod json_lines;
mod labels;
mod template;

use indexmap::IndexMap;

pub use self::labels::{Label, Labels};
pub(super) use self::template::Template;
use super::node::Node;
use crate::environment::expand::expand;
use crate::{Diagnostic, Environment, LoadError, Location, is_secret_name};

/// Takes one row, or what is wrong with it. Under a template that is its cells by title, and else its case.
type Add<'a> = dyn FnMut(Result<Node, LoadError>, &mut Remarks) -> Result<(), LoadError> + 'a;

/// The columns that are read as text from a table, which may have any others.
trait Columns {
    fn uses(&self, title: &str) -> bool;

    /// Refuses the `titles` in `file` if they lack a column that is needed.
    fn require(&self, titles: &[&str], file: &Location) -> Result<(), LoadError>;

    /// How a message speaks of any one of them.
    #[cfg(feature = "documents")]
    fn one_of_them(&self) -> &'static str;
}

/// Reads a whole file.
#[derive(Clone, Copy)]
pub(super) struct Reader(Read);

type Read =
    fn(&Location, Option<&dyn Columns>, &mut Remarks, &mut Add<'_>) -> Result<(), LoadError>;

impl Reader {
    pub(super) fn for_extension(extension: &str) -> Option<Self> {
        Some(Self(match extension {
            "csv" | "tsv" => csv::read,
            "jsonl" | "ndjson" => json_lines::read,
            #[cfg(feature = "documents")]
            "xlsx" | "xlsm" => excel::read,
            #[cfg(not(feature = "documents"))]
            "xlsx" | "xlsm" => {
                |file, _, _, _| Err(file.error(crate::error_text::not_built("documents")))
            }
            _ => return None,
        }))
    }

    /// Gives each case to `add`, and returns the warnings.
    pub(super) fn read(
        self,
        file: &Location,
        template: Option<&Template>,
        env: &Environment,
        mut add: impl FnMut(Result<Node, LoadError>) -> Result<(), LoadError>,
    ) -> Result<Vec<Diagnostic>, LoadError> {
        let mut remarks = Remarks::default();
        self.0(
            file,
            template.map(|it| it as &dyn Columns),
            &mut remarks,
            &mut |row: Result<Node, LoadError>, remarks: &mut Remarks| {
                let case = match template {
                    Some(template) => row.and_then(|row| template.fill(&row)),
                    None => row,
                };
                add(case.and_then(|case| review_variables(&case, env, remarks).map(|()| case)))
            },
        )?;
        Ok(remarks.into_warnings())
    }
}

/// The warnings about a file, in which one habit may run through a million rows.
#[derive(Default)]
struct Remarks {
    all: Vec<Diagnostic>,
    counted: IndexMap<&'static str, (Diagnostic, usize)>,
}

impl Remarks {
    /// Keeps the first warning of each `kind`, and counts the rest.
    fn once(&mut self, kind: &'static str, warning: impl FnOnce() -> Diagnostic) {
        self.counted.entry(kind).or_insert_with(|| (warning(), 0)).1 += 1;
    }

    fn into_warnings(mut self) -> Vec<Diagnostic> {
        for (mut first, count) in self.counted.into_values() {
            if count > 1 {
                first.message += &format!(" (the first of {count} such places)");
            }
            self.all.push(first);
        }
        self.all
    }
}

/// Points out text that an agent file would expand, since it may be meant as a variable.
fn review_variables(
    case: &Node,
    env: &Environment,
    remarks: &mut Remarks,
) -> Result<(), LoadError> {
    const FIX: &str = "put the cases in a YAML or JSON file";
    let mut refusals = Vec::new();
    case.each_scalar(&mut String::new(), &mut |path, scalar, at| {
        let (expanded, references) = expand(&scalar.text, |name| env.get(name).map(str::to_owned));
        if *expanded == *scalar.text {
            return;
        }
        let is_ban = path.split(['.', '[']).any(|key| {
            key.starts_with("not_") || matches!(key, "not" | "forbidden_tools" | "no_other_calls")
        });
        let set = references.iter().filter(|it| it.value.is_some());
        let secret = set.map(|it| &it.name).find(|name| is_secret_name(name));
        let message =
            || format!("`{path}` has a `${{`, which is read as it stands; for a variable, {FIX}");
        match secret {
            // It would pass while the secret leaks.
            Some(name) if is_ban => {
                let cause = format!(
                    "`{path}` would look for the text `${{{name}}}`, and not for the secret"
                );
                refusals.push(Diagnostic::new(at, format!("{cause}; {FIX}")));
            }
            _ if is_ban => remarks.once("variable in a ban", || Diagnostic::weak(at, message())),
            _ => remarks.once("variable", || Diagnostic::new(at, message())),
        }
    });
    LoadError::of(refusals)
}
