//! The files of a search: `best.yaml`, `trials.jsonl` and `report.md`.

use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use holodeck_core::notation::as_text;
use holodeck_core::{Notices, Project, replace_file};
use serde_json::{Value, json};

use super::OptimizeError;
use super::lab::Candidate;
use super::live::Base;
use super::search::Search;
use super::split::Split;
use crate::report::{cell, naming};
use crate::run::Spent;
use crate::text::{counted, printable};

const BEST: &str = "best.yaml";
const TRIALS: &str = "trials.jsonl";
const REPORT: &str = "report.md";

pub(super) struct Output<'a> {
    pub(super) folder: &'a Path,
    pub(super) base: &'a Base<'a>,
    pub(super) split: &'a Split,
    pub(super) search: &'a Search<'a>,
    pub(super) spent: Spent,
    /// Why the search is unfinished, if it is.
    pub(super) stop: Option<&'a OptimizeError>,
}

impl Output<'_> {
    pub(super) fn artifacts(&self) -> Value {
        let path = |name| self.folder.join(name).display().to_string();
        json!({"best_yaml": path(BEST), "trials_jsonl": path(TRIALS), "report_md": path(REPORT)})
    }

    /// What was shown, in a few sentences.
    pub(super) fn conclusion(&self) -> String {
        let trials = counted(self.search.trials.len(), "trial");
        match (self.stop, &self.search.holdout) {
            (Some(stop), _) => format!("No gain shown: the search is unfinished ({stop})."),
            (_, Some(test)) if test.gain => format!("Gain shown. {}", test.describe()),
            (_, Some(test)) => format!("No gain shown. {}", test.describe()),
            _ if self.search.trials.is_empty() => {
                "No gain shown: the base leaves nothing to gain on the search's cases.".to_owned()
            }
            _ => {
                format!("No gain shown: in {trials}, nothing beat the base on the search's cases.")
            }
        }
    }

    pub(super) fn write(&self, notices: &Notices) -> io::Result<()> {
        let project = &self.base.suite.project;
        let write = |name: &str, text: &str| {
            let path = self.folder.join(name);
            replace_file(&path, text.as_bytes()).map_err(naming(&path))
        };
        let winner = self.search.winner().filter(|_| self.stop.is_none());
        let file = winner.and_then(|it| self.base.space.file_of(&it.candidate));
        let (best, hidden) = file.as_ref().unwrap_or(&self.base.space.file).to_yaml();
        for (path, name) in hidden {
            notices.warn(format!(
                "`{path}` spells out a secret, so {BEST} has `${{{name}}}` there; set that variable to run it"
            ));
        }
        write(BEST, &best)?;
        let way = way_between(
            &fs::canonicalize(self.folder)?,
            &fs::canonicalize(&project.base_dir)?,
        );
        write(Project::FOLDER_FILE, &format!("{}\n", way.display()))?;

        let lines = self.search.trials.iter().map(|trial| {
            let mut line = json!(trial);
            project.redactor().json(&mut line);
            format!("{line}\n")
        });
        write(TRIALS, &String::from_iter(lines))?;
        write(REPORT, &project.redactor().text(&self.report()))
    }

    fn report(&self) -> String {
        let (search, suite) = (self.search, &self.base.suite);
        let is_shown = search.winner().is_some() && self.stop.is_none();
        let mut lines = vec![
            format!(
                "# Optimization Report: {}\n",
                printable(&suite.project.agent.name, false)
            ),
            format!(
                "{}\n",
                printable(&self.conclusion(), false).replace('<', "&lt;")
            ),
            format!(
                "`{BEST}` is the agent {}.\n",
                if is_shown {
                    "with the changes below"
                } else {
                    "as it was"
                }
            ),
            format!(
                "- Cases: {} searched, {} held out",
                self.split.search.len(),
                self.split.held_out_cases().len()
            ),
            format!("- Cycles run: {}", search.cycles),
            format!(
                "- Spent: {} tokens, ${:.4} where prices are known",
                self.spent.tokens, self.spent.cost_usd
            ),
        ];
        lines.extend(
            search
                .pool
                .first()
                .map(|base| format!("- Baseline loss on the search's cases: {:.3}", base.loss)),
        );
        lines.extend(search.is_cut_short.then(|| {
            "- The search stopped early, to leave enough of the budget for the test".to_owned()
        }));
        if let Some(finalist) = search.finalist() {
            let title = if is_shown {
                "Changes"
            } else {
                "Best candidate, not shown to be better"
            };
            lines.push(format!("\n## {title}\n"));
            lines.extend(changes(&finalist.candidate));
        }
        lines.push("\n## Trials\n".to_owned());
        lines.push(
            "These losses are on the search's cases, and flatter the trials that they chose.\n"
                .to_owned(),
        );
        lines.push("| Trial | Cycle | Phase | Change | Loss | To beat | Outcome |\n|--:|--:|---|---|--:|--:|---|".to_owned());
        for trial in &search.trials {
            let it = &trial.proposal;
            let change = it.params.as_ref().map(|params| json!(params).to_string());
            let change = change
                .or(it.edit_summary.clone())
                .or(it.textual_axis.clone());
            lines.push(format!(
                "| {} | {} | {} | {} | {:.3} | {:.3} | {} |",
                it.trial_id,
                it.cycle,
                it.phase.name(),
                cell(&change.unwrap_or_default()),
                trial.loss,
                it.baseline_loss,
                cell(&trial.outcome())
            ));
        }
        lines.push("\n## Held-out cases\n".to_owned());
        let ids = self
            .split
            .held_out_cases()
            .into_iter()
            .map(|it| cell(&suite.stored_id(it)));
        lines.push(Vec::from_iter(ids).join(", ") + "\n");
        lines.join("\n")
    }
}

/// Each value as an indented block, which no text can break out of.
fn changes(candidate: &Candidate) -> impl Iterator<Item = String> {
    candidate.iter().map(|(path, value)| {
        format!(
            "{}:\n\n    {}\n",
            cell(path),
            printable(&as_text(value), true).replace('\n', "\n    ")
        )
    })
}

/// A relative path, so that the project can be moved with its results.
fn way_between(from: &Path, to: &Path) -> PathBuf {
    let shared = from
        .components()
        .zip(to.components())
        .take_while(|(a, b)| a == b)
        .count();
    if shared < 2 {
        return to.to_owned();
    }
    let up = from.components().skip(shared).map(|_| Component::ParentDir);
    up.chain(to.components().skip(shared)).collect()
}
