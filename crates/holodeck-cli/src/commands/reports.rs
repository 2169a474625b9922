//! The flags that ask for reports.

use std::io;
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use holodeck_core::real_path;
use holodeck_eval::viewer::HtmlReport;
use holodeck_eval::{JsonReport, JunitReport, Listener, MarkdownReport};

use super::old_reports::{DEFAULT_HTML, OldReports};
use super::sweep::Screen;
use crate::exit::Failure;
use crate::terminal::Terminal;

#[derive(Args)]
pub(crate) struct ReportFlags {
    /// Write a report to this file [default: none, or holodeck-report.html with --format html]
    #[arg(long, value_name = "PATH")]
    output: Option<PathBuf>,
    /// The report's format [default: markdown for .md, html for .html, else json]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// Write a JUnit XML report to this file
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Json,
    Markdown,
    Html,
}

impl ReportFlags {
    /// Where reports may be written.
    pub(crate) fn paths(&self) -> impl Iterator<Item = &Path> {
        let output = self.output.as_deref().unwrap_or(Path::new(DEFAULT_HTML));
        [output].into_iter().chain(self.junit.as_deref())
    }

    /// The terminal and each report, in place of the `old` ones. None of them may overwrite one of `inputs`.
    pub(crate) fn listeners(
        &self,
        old: OldReports,
        inputs: &[&Path],
        terminal: &Terminal,
    ) -> Result<Vec<Box<dyn Listener>>, Failure> {
        // They go last, so that a link to one still leads to where the new report belongs.
        let _old = old.sparing(inputs);
        let output = match (self.output.as_deref(), self.format) {
            (None, Some(Format::Html)) => Some(Path::new(DEFAULT_HTML)),
            (None, Some(_)) => return Err(Failure::usage("this --format needs --output <PATH>")),
            (output, _) => output,
        };
        refuse_overwriting(
            &[("--output", output), ("--junit", self.junit.as_deref())],
            inputs,
        )?;
        self.create(output, terminal).map_err(Failure::aborted)
    }

    fn create(
        &self,
        output: Option<&Path>,
        terminal: &Terminal,
    ) -> io::Result<Vec<Box<dyn Listener>>> {
        let mut listeners: Vec<Box<dyn Listener>> = vec![Box::new(Screen::new(terminal))];
        if let Some(path) = output {
            let by_name = match path
                .extension()
                .unwrap_or_default()
                .to_ascii_lowercase()
                .to_str()
            {
                _ if is_markdown(path) => Format::Markdown,
                Some("html" | "htm") => Format::Html,
                _ => Format::Json,
            };
            listeners.push(match self.format.unwrap_or(by_name) {
                Format::Json => Box::new(JsonReport::create(path)?),
                Format::Markdown => Box::new(MarkdownReport::create(path)?),
                Format::Html => Box::new(HtmlReport::create(path)?),
            });
        }
        if let Some(path) = &self.junit {
            listeners.push(Box::new(JunitReport::create(path)?));
        }
        Ok(listeners)
    }
}

/// Refuses a flag whose file is an input, or that of an earlier flag.
pub(super) fn refuse_overwriting(
    outputs: &[(&str, Option<&Path>)],
    inputs: &[&Path],
) -> Result<(), Failure> {
    // A suite may attach thousands of files.
    if outputs.iter().all(|(_, path)| path.is_none()) {
        return Ok(());
    }
    let identity = |path: &Path| real_path(path).ok();
    let mut taken: Vec<_> = inputs.iter().copied().map(identity).collect();
    for (flag, path) in outputs {
        let Some(path) = path.filter(|path| path.is_file() || !path.exists()) else {
            continue;
        };
        let is_settings = path.ends_with(".env")
            || path
                .extension()
                .is_some_and(|end| end == "yaml" || end == "yml");
        let is_taken = taken.contains(&identity(path));
        if is_taken || is_settings && path.exists() {
            let what = match is_taken {
                true => "is an input or the other report",
                false => "may hold your settings or cases",
            };
            let message = format!(
                "{flag} would overwrite {}, which {what}; name another file",
                path.display()
            );
            return Err(Failure::usage(message));
        }
        taken.push(identity(path));
    }
    Ok(())
}

pub(super) fn is_markdown(path: &Path) -> bool {
    path.extension()
        .is_some_and(|end| end.eq_ignore_ascii_case("md") || end.eq_ignore_ascii_case("markdown"))
}
