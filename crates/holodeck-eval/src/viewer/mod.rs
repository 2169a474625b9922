//! Runs as pages: one report in a file, or all saved runs from a server.

use std::io;
use std::path::Path;

use crate::report::{Listener, Output, RunEvent};

/// Writes the report as one page.
pub struct HtmlReport(Output);

impl HtmlReport {
    /// A report that will be written to `path`.
    pub fn create(path: &Path) -> io::Result<Self> {
        Output::create(path).map(Self)
    }
}

impl Listener for HtmlReport {
    fn on(&mut self, _: &RunEvent<'_>) -> io::Result<()> {
        self.0.push("")
    }
}
