//! The copy of every run under `results/`: the report, and what it was made with.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use holodeck_core::{Cases, Project, Prompt, remove_abandoned_drafts};
use holodeck_runtime::{python_str, sha256_hex};
use serde_json::{Value, json};

use super::{HOLODECK_VERSION, JsonReport, Listener, RunEvent, RunInfo, naming};
use crate::suite::Suite;
use crate::text::ascii_words;

const MAX_SLUG_LENGTH: usize = 100;

pub(crate) struct SavedRun {
    report: JsonReport,
    metadata: Value,
    /// Its place among several variants.
    place: Option<usize>,
    /// Whether the events are of another variant.
    is_waiting: bool,
}

impl SavedRun {
    /// The new file of a run's journal, which also reserves the name of the saved run.
    pub(crate) fn reserve(project: &Project, info: &RunInfo) -> io::Result<(File, PathBuf)> {
        Self::reserve_in(&results_folder(project), info)
    }

    pub(crate) fn reserve_in(folder: &Path, info: &RunInfo) -> io::Result<(File, PathBuf)> {
        fs::create_dir_all(folder).map_err(naming(folder))?;
        remove_abandoned_drafts(folder);
        reserve(folder, &info.timestamp.replace(':', "-"))
    }

    /// The saved run that goes with `journal`. Each of several variants has a `place` and a file of its own.
    pub(crate) fn beside(
        journal: &Path,
        place: Option<usize>,
        suite: &Suite,
        cli_args: &[String],
    ) -> io::Result<Self> {
        let mut path = journal.with_extension("").into_os_string();
        if let Some((place, name)) = place.zip(suite.project.variant.as_ref()) {
            let name = slug(&suite.project.redactor().text(name));
            path.push(format!("-{}-{name}", place + 1));
        }
        path.push(".json");
        Ok(Self {
            report: JsonReport::nested(path.as_ref(), 1)?,
            place,
            is_waiting: false,
            metadata: metadata(&suite.project, &suite.cases, cli_args)?,
        })
    }

    pub(crate) fn path(&self) -> &Path {
        self.report.output.path()
    }
}

impl Listener for SavedRun {
    fn on(&mut self, event: &RunEvent<'_>) -> io::Result<()> {
        if let RunEvent::Started(RunInfo {
            variant: Some(variant),
            ..
        }) = event
        {
            self.is_waiting = self.place.is_some_and(|place| place != variant.index);
        }
        if self.is_waiting {
            return Ok(());
        }
        self.report.write(event)?;
        if let RunEvent::Finished(_) = event {
            self.report.entry(",", 1, "metadata", &self.metadata)?;
            let version = self.report.version();
            self.report.entry(",", 1, "format_version", &version)?;
            self.report.output.push("\n}\n")?;
            self.report.output.finish("{\n  \"report\": ")?;
        }
        Ok(())
    }
}

/// Where the runs of an agent are saved.
pub(crate) fn results_folder(project: &Project) -> PathBuf {
    project
        .base_dir
        .join("results")
        .join(slug(&project.redactor().text(&project.agent.name)))
}

fn reserve(folder: &Path, stem: &str) -> io::Result<(File, PathBuf)> {
    let mut suffixes = (0..=u16::MAX).map(|number| format!("-{number:04x}"));
    let mut suffix = String::new();
    loop {
        let path = folder.join(format!("{stem}{suffix}.jsonl"));
        let created = match path.with_extension("json").exists() {
            true => Err(io::ErrorKind::AlreadyExists.into()),
            false => File::create_new(&path),
        };
        match (created, suffixes.next()) {
            (Err(error), Some(next)) if error.kind() == io::ErrorKind::AlreadyExists => {
                suffix = next
            }
            (created, _) => return Ok((created.map_err(naming(&path))?, path)),
        }
    }
}

fn slug(name: &str) -> String {
    let lower: String = name.to_lowercase().chars().take(MAX_SLUG_LENGTH).collect();
    match ascii_words(&lower, "-") {
        slug if slug.is_empty() => "agent".to_owned(),
        slug => slug,
    }
}

fn metadata(project: &Project, cases: &Cases, cli_args: &[String]) -> io::Result<Value> {
    let mut agent = serde_json::to_value(&project.agent)?;
    // A cases file may hold a million, and the results already show those that ran.
    if project.agent.test_cases_file.is_none() {
        agent["test_cases"] = serde_json::to_value(Vec::from_iter(cases.iter()))?;
    }

    let mut metadata = json!({
        "agent_config": agent,
        "prompt_version": prompt_version(&project.prompt),
        "holodeck_version": HOLODECK_VERSION,
        "cli_args": cli_args,
    });
    project.redactor().json(&mut metadata);
    metadata["git_commit"] = git_commit(&project.base_dir).into();
    Ok(metadata)
}

pub(super) fn prompt_version(prompt: &Prompt) -> Value {
    let mut extra = prompt.front_matter.clone();
    let mut text = |key| {
        extra
            .shift_remove(key)
            .filter(|value| !value.is_null())
            .map(|value| python_str(&value).into_owned())
    };
    let (version, author, description) = (text("version"), text("author"), text("description"));
    let tags = match extra.shift_remove("tags") {
        Some(Value::Array(tags)) => tags,
        one => one.into_iter().filter(|tag| !tag.is_null()).collect(),
    };
    let hash = sha256_hex(if prompt.file.is_some() {
        prompt.body().trim()
    } else {
        prompt.body()
    });
    json!({
        "version": version.unwrap_or_else(|| format!("auto-{}", &hash[..8])),
        "author": author,
        "description": description,
        "tags": tags,
        "source": if prompt.file.is_some() { "file" } else { "inline" },
        "file_path": prompt.file.as_ref().map(|file| file.display().to_string()),
        "body_hash": hash,
        "extra": extra,
    })
}

fn git_commit(folder: &Path) -> Option<String> {
    folder
        .ancestors()
        .find(|ancestor| ancestor.join(".git").exists())?;
    let output = Command::new(holodeck_core::process::executable("git"))
        .args(["rev-parse", "HEAD"])
        .current_dir(folder)
        .stdin(Stdio::null())
        .output()
        .ok()?;
    output
        .status
        .success()
        .then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_lead_out_of_the_results_folder() {
        assert_eq!(slug(" Bike  Shop_2! "), "bike-shop-2");
        assert_eq!(slug("../../etc"), "etc");
        assert_eq!(slug("自転車"), "agent");
    }

    #[test]
    fn runs_that_start_together_get_their_own_files() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("09.5.json"), "").unwrap();
        let names = [(); 2].map(|()| {
            reserve(folder.path(), "09.5")
                .unwrap()
                .1
                .file_name()
                .unwrap()
                .to_owned()
        });
        assert_eq!(names, ["09.5-0000.jsonl", "09.5-0001.jsonl"]);
    }
}
