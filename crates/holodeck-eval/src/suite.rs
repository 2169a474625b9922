//! The checks on an agent and its cases that come before any model call.

use holodeck_core::agent::{Metric, Mock, TestCase};
use holodeck_core::{BackendSelector, Checker, Diagnostic, LoadError, Notices, Project};
use holodeck_runtime::{Catalog, is_needed_to_run};

use crate::checks::is_built;
use crate::plan::{self, Planner};
use crate::run::RunError;
use crate::selection::{Selection, case_ids};

type Report = fn(&mut Checker, &str, String);

/// Checks all of `project` with no key, server or network, and returns the warnings.
/// What is valid but would stop `holodeck test` is a warning here.
pub fn validate(project: Project, selector: &BackendSelector) -> Result<Vec<Diagnostic>, LoadError> {
    let (suite, mut warnings) = Suite::with_all_cases(project)?;
    let report: Report = |check, key, what| check.warn(key, format!("{what}, which this version cannot run"));
    warnings.extend(suite.review(selector, report)?);
    let unset = suite.project.document().unset_variables().iter();
    warnings
        .extend(unset.filter(|variable| suite.needs(&variable.path, selector)).map(|variable| variable.diagnostic()));
    Ok(warnings)
}

/// An agent and the cases chosen from it, found fit to run.
#[derive(Debug)]
pub struct Suite {
    /// Without its cases, which are below.
    pub(crate) project: Project,
    pub(crate) cases: Vec<TestCase>,
    pub(crate) ids: Vec<String>,
    /// Ascending positions in `cases`.
    pub(crate) chosen: Vec<usize>,
    strict: bool,
}

impl Suite {
    /// Chooses the cases, and refuses whatever could not be run and checked in full.
    /// With `strict`, that includes a case with no check that can fail.
    pub fn new(
        project: Project,
        selector: &BackendSelector,
        selection: &Selection,
        strict: bool,
        notices: &Notices,
    ) -> Result<Self, RunError> {
        let (mut suite, warnings) = Self::with_all_cases(project)?;
        let (chosen, idle_flags) = selection.apply(&suite.cases, &suite.ids);
        (suite.chosen, suite.strict) = (chosen, strict);

        suite.project.require_variables(|path| suite.needs(path, selector))?;
        let refuse: Report = |check, key, what| {
            check.error(key, format!("{what}, which this version cannot run; remove it to test the rest"));
        };
        let more = suite.review(selector, refuse)?;
        warnings.iter().chain(&more).for_each(|warning| notices.warn(warning.to_string()));

        if suite.chosen.is_empty() {
            return Err(RunError::NoCases(match (&*suite.cases, &*idle_flags) {
                ([], _) => match &suite.project.agent.test_cases_file {
                    Some(file) => format!("{} has no test cases", file.display()),
                    None => format!("{} has no test cases; add some under `test_cases`", suite.project.path.display()),
                },
                (_, []) => "no case is selected: none meets all of --filter, --tag and --limit".to_owned(),
                (_, idle) => format!("no case is selected: {}", idle.join("; ")),
            }));
        }
        idle_flags.into_iter().for_each(|flag| notices.warn(flag));
        Ok(suite)
    }

    /// The agent, without its cases.
    pub fn project(&self) -> &Project {
        &self.project
    }

    fn with_all_cases(mut project: Project) -> Result<(Self, Vec<Diagnostic>), LoadError> {
        let cases = std::mem::take(&mut project.agent.test_cases);
        let mut ids = Vec::new();
        let repeats = project.document().check(|check| ids = case_ids(&cases, check))?;
        let warnings = [project.warnings(), &repeats].concat();
        Ok((Self { project, chosen: (0..cases.len()).collect(), cases, ids, strict: false }, warnings))
    }

    /// Whether a test run reads the key at `path`.
    fn needs(&self, path: &str, selector: &BackendSelector) -> bool {
        // No metric that this version scores has a judge.
        let is_judge = path.contains("evaluations") && path.contains("].model.");
        match path.strip_prefix("test_cases[").and_then(|rest| rest.split_once(']')) {
            Some((_, key)) if key == ".name" || key.starts_with(".tags") => true,
            Some((index, _)) => !is_judge && index.parse().is_ok_and(|index| self.chosen.binary_search(&index).is_ok()),
            None if path.starts_with("evaluations.metrics") => !is_judge,
            None => is_needed_to_run(&self.project.agent, selector, path),
        }
    }

    fn review(&self, selector: &BackendSelector, unbuilt: Report) -> Result<Vec<Diagnostic>, LoadError> {
        let agent = &self.project.agent;
        self.project.document().check(|check| {
            holodeck_runtime::validate(&self.project, selector, check);
            holodeck_runtime::unbuilt(agent, check, unbuilt);
            let review_metrics = |key, metrics: &[Metric], check: &mut Checker| {
                check.each(key, metrics, |metric, check| {
                    metric
                        .judge()
                        .into_iter()
                        .for_each(|judge| check.at("model", |c| selector.validate_provider(judge, c)));
                    if metric.is_enabled() && !is_built(metric) {
                        unbuilt(check, "", format!("is the metric `{}`", metric.name()));
                    }
                });
            };
            if let Some(evaluations) = &agent.evaluations {
                plan::metrics("evaluations.metrics", &evaluations.metrics, check);
                review_metrics("evaluations.metrics", &evaluations.metrics, check);
                if let Some(judge) = &evaluations.model {
                    check.at("evaluations.model", |check| selector.validate_provider(judge, check));
                    check.warn("evaluations.model", "has no effect: no metric of this version needs a judge");
                }
            }
            self.each_case(check, |case, check| {
                let review_exchange = |metrics, has_files, check: &mut Checker| {
                    review_metrics("evaluations", metrics, check);
                    if has_files {
                        unbuilt(check, "files", "is a list of attached files".to_owned());
                    }
                };
                review_exchange(&case.evaluations, !case.files.is_empty(), check);
                for (index, turn) in case.turns.iter().flatten().enumerate() {
                    check.item("turns", index, |check| {
                        review_exchange(&turn.evaluations, !turn.files.is_empty(), check)
                    });
                }
                if case.simulated_user.is_some() {
                    unbuilt(check, "simulated_user", "is a simulated user".to_owned());
                }
                if case.min_pass_rate.is_some_and(|rate| rate < 1.0) {
                    check.warn("min_pass_rate", "has no effect: each case runs once, and must pass");
                }
            });
            self.review_plans(&Catalog::declared(agent, selector), check);
        })
    }

    /// Compiles each chosen case against the tools that are known so far.
    pub(crate) fn review_plans(&self, catalog: &Catalog, check: &mut Checker) {
        let planner = Planner { project: &self.project, catalog };
        self.each_case(check, |case, check| {
            if !planner.plan(case, check).can_fail() {
                let alone = if case.ground_truth.is_some() { " (`ground_truth` needs a metric)" } else { "" };
                let message =
                    format!("has no check that can fail{alone}; add `assert`, `expected_tools` or `evaluations`");
                if self.strict { check.error("", message) } else { check.warn("", message) }
            }
        });
    }

    fn each_case<'a>(&'a self, check: &mut Checker, mut visit: impl FnMut(&'a TestCase, &mut Checker)) {
        for index in &self.chosen {
            check.item("test_cases", *index, |check| visit(&self.cases[*index], check));
        }
    }

    /// The mocks of the chosen cases and of their turns.
    pub(crate) fn mocks(&self) -> Vec<&Mock> {
        let cases = self.chosen.iter().map(|index| &self.cases[*index]);
        cases
            .flat_map(|case| case.mocks.iter().chain(case.turns.iter().flatten().flat_map(|turn| &turn.mocks)))
            .collect()
    }
}
