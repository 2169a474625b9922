use std::path::Path;

use holodeck_core::{BackendSelector, Environment, Project};
use holodeck_eval::{counted, printable};

use crate::exit::{Exit, Failure};
use crate::terminal::Terminal;

pub(crate) fn run(path: &Path, selector: &BackendSelector, terminal: &Terminal) -> Result<Exit, Failure> {
    let project = Project::load(path, Environment::from_process())?;
    terminal.redact_with(project.redactor());
    let contents = format!(
        "{}, {}",
        counted(project.agent.tools.len(), "tool"),
        counted(project.agent.test_cases.len(), "test case")
    );

    holodeck_eval::validate(project, selector)?.iter().for_each(|warning| terminal.warn(&warning.to_string()));
    if terminal.is_quiet() {
        return Ok(Exit::Success);
    }
    super::print(terminal, &format!("{} is valid: {contents}\n", printable(&path.to_string_lossy(), false)))
}
