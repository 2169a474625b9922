use std::fmt;
use std::path::Path;
use std::sync::Arc;

/// A place in a file.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Location {
    /// The file, as the user named it.
    pub file: Arc<Path>,
    /// The line, from 1; 0 stands for the file as a whole.
    pub line: u32,
    /// The column, from 1; 0 where it is not known.
    pub column: u32,
    /// The worksheet, in a workbook. `line` is then the row.
    pub sheet: Option<Arc<String>>,
}

impl Location {
    pub(crate) fn whole(file: &Path) -> Self {
        Self {
            file: file.into(),
            line: 0,
            column: 0,
            sheet: None,
        }
    }

    pub(crate) fn error(&self, message: impl Into<String>) -> LoadError {
        LoadError(vec![Diagnostic::new(self, message)])
    }

    #[cfg(feature = "documents")]
    pub(crate) fn in_sheet(&self, sheet: &Arc<String>, row: u32) -> Self {
        Self {
            file: self.file.clone(),
            line: row,
            column: 0,
            sheet: Some(sheet.clone()),
        }
    }

    pub(crate) fn at(&self, line: usize, column: usize) -> Self {
        // The lines within a cell are all in one row.
        if self.sheet.is_some() {
            return self.clone();
        }
        let narrow = |n| u32::try_from(n).unwrap_or(u32::MAX);
        Self {
            file: self.file.clone(),
            line: narrow(line),
            column: narrow(column),
            sheet: None,
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.file.display())?;
        if let Some(sheet) = &self.sheet {
            write!(f, ", sheet {sheet:?}")?;
        }
        match (self.line, self.column) {
            (0, _) => Ok(()),
            (row, _) if self.sheet.is_some() => write!(f, ", row {row}"),
            (line, 0) => write!(f, ":{line}"),
            (line, column) => write!(f, ":{line}:{column}"),
        }
    }
}

/// One error or warning about a file.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diagnostic {
    /// Where it is.
    pub location: Location,
    /// The cause and the fix.
    pub message: String,
    /// It is a warning that some check is lost or cannot fail.
    #[doc(hidden)]
    pub weakens_a_check: bool,
}

impl Diagnostic {
    /// A warning that a check is lost or cannot fail, which `--strict` refuses.
    pub(crate) fn weak(location: &Location, message: impl Into<String>) -> Self {
        Self {
            weakens_a_check: true,
            ..Self::new(location, message)
        }
    }

    pub(crate) fn new(location: &Location, message: impl Into<String>) -> Self {
        Self {
            location: location.clone(),
            message: message.into(),
            weakens_a_check: false,
        }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.location, self.message)
    }
}

/// Why files could not be loaded: one or more [`Diagnostic`]s.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LoadError(pub(crate) Vec<Diagnostic>);

impl LoadError {
    #[doc(hidden)]
    pub fn of(diagnostics: Vec<Diagnostic>) -> Result<(), Self> {
        if diagnostics.is_empty() {
            Ok(())
        } else {
            Err(Self(diagnostics))
        }
    }

    /// Says that the problems are those of the variant `name`, as their lines may be those of all.
    #[doc(hidden)]
    #[must_use]
    pub fn in_variant(mut self, name: &str) -> Self {
        for diagnostic in &mut self.0 {
            diagnostic.message += &format!(" (in the variant `{name}`)");
        }
        self
    }

    /// Each problem found. Never empty.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.0
    }
}

impl fmt::Display for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<_> = self.0.iter().map(Diagnostic::to_string).collect();
        f.write_str(&lines.join("\n"))
    }
}

impl std::error::Error for LoadError {}
