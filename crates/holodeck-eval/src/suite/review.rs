//! The checks on an agent and its cases that come before any model call.

use holodeck_core::agent::{FileInput, Metric, ModelConfig, TestCase};
use holodeck_core::{BackendSelector, Checker, Diagnostic, LoadError, Notices, Project};
use holodeck_knowledge::{attach, needs_embedder};
use holodeck_runtime::Catalog;

use super::Suite;
use crate::metrics::{Reference, is_judged, is_similarity, review_judge};
use crate::models::user_model;

pub(super) type Report = fn(&mut Checker, &str, String);

/// Checks all of `project` with no key, server or network, and returns the warnings.
/// What is valid but would stop `holodeck test` is a warning here.
pub fn validate(
    project: Project,
    selector: &BackendSelector,
) -> Result<Vec<Diagnostic>, LoadError> {
    let (suite, mut warnings) = Suite::with_all_cases(project)?;
    warnings.extend(suite.review(selector, |check, key, message| check.warn(key, message))?);
    warnings.extend(
        suite
            .project
            .document()
            .check(|check| suite.note_missing_files(check))?,
    );
    let own = &suite.project;
    if own.variant.is_some() && suite.borrows_models() {
        let base = Project::load(&own.path, own.env.clone())?;
        let warn: Report = |check, key, message| check.warn(key, message);
        let review = |check: &mut _| suite.review_beside(&base, warn, check);
        warnings.extend(own.document().check(review)?);
    }
    let needs = suite.needs(selector);
    let unset = suite.project.document().unset_variables().iter();
    warnings.extend(
        unset
            .filter(|variable| needs(&variable.path))
            .map(|variable| variable.diagnostic()),
    );
    warnings.sort_by_key(|warning| !warning.weakens_a_check);
    Ok(warnings)
}

impl Suite {
    /// Shows `warnings`. Those about a weak check come first, or under `--strict` are errors.
    pub(super) fn announce(
        &self,
        warnings: Vec<Diagnostic>,
        notices: &Notices,
    ) -> Result<(), LoadError> {
        let (weak, others): (Vec<_>, Vec<_>) = warnings
            .into_iter()
            .partition(|warning| warning.weakens_a_check);
        if self.options.strict {
            LoadError::of(weak.clone())?;
        }
        weak.iter()
            .chain(&others)
            .for_each(|warning| notices.warn(warning.to_string()));
        Ok(())
    }

    /// Reviews the cases again, now that `catalog` has the tools of the servers.
    pub(crate) fn review_again(
        &self,
        catalog: &Catalog,
        notices: &Notices,
    ) -> Result<(), LoadError> {
        self.announce(
            self.project.document().check(|check| {
                self.each_case(check, |case, check| self.review_plan(case, catalog, check))
            })?,
            notices,
        )
    }

    pub(super) fn review(
        &self,
        selector: &BackendSelector,
        unsupported: Report,
    ) -> Result<Vec<Diagnostic>, LoadError> {
        let agent = &self.project.agent;
        let review_judges = |key: &str, metrics: &[Metric], check: &mut Checker| {
            check.each(key, metrics, |metric, check| {
                review_judge(metric, &self.project, selector, check)
            });
        };
        let review_exchange = |metrics: &[Metric], files: &[FileInput], check: &mut Checker| {
            review_judges("evaluations", metrics, check);
            check.each("files", files, attach::validate);
        };
        let catalog = Catalog::declared(agent, selector);
        self.project.document().check(|check| {
            holodeck_runtime::validate(&self.project, selector, check);
            holodeck_runtime::unsupported(agent, &self.options.ingest, check, unsupported);
            if let Some(evaluations) = &agent.evaluations {
                self.planner(&catalog, None).metrics(
                    "evaluations.metrics",
                    &evaluations.metrics,
                    Reference::default(),
                    check,
                );
                review_judges("evaluations.metrics", &evaluations.metrics, check);
                let is_replaced = !self.cases.is_empty() && self.cases.iter().all(|case| has_own_metrics(&case));
                if is_replaced && evaluations.metrics.iter().any(Metric::is_enabled) {
                    let message = "has no effect: every case lists its own `evaluations`, which are used in its place";
                    check.warn("evaluations.metrics", message);
                }
            }
            self.review_shared_models(selector, check);
            self.each_case(check, |case, check| {
                review_exchange(&case.evaluations, &case.files, check);
                if let Some(folder) = &case.workspace && !self.options.recording.replays_tools() && !self.project.base_dir.join(folder).is_dir() {
                    let message = format!("is {}, which is not a folder; give a path from the agent's folder", folder.display());
                    unsupported(check, "workspace", message);
                }
                let turns = case.turns.as_deref().unwrap_or_default();
                check.each("turns", turns, |turn, check| review_exchange(&turn.evaluations, &turn.files, check));
                self.review_plan(case, &catalog, check);
            });
        })
    }

    /// A judge or an embedder that nothing uses may be incomplete.
    fn review_shared_models(&self, selector: &BackendSelector, check: &mut Checker) {
        let (agent, metrics) = (&self.project.agent, self.metrics());
        if let Some(judge) = agent
            .evaluations
            .as_ref()
            .and_then(|block| block.model.as_ref())
        {
            check.at("evaluations.model", |check| {
                if self.simulates_users()
                    || metrics
                        .iter()
                        .any(|metric| is_judged(metric) && metric.judge().is_none())
                {
                    return selector.validate(judge, check);
                }
                selector.validate_provider(judge, check);
                check.warn("", "has no effect: no metric here needs it as a judge");
            });
        }
        let ModelConfig { provider, name, .. } = user_model(agent);
        if self.simulates_users() && (provider.is_empty() || name.is_empty()) {
            check.error(
                "target",
                "names no model that could play a user; set `evaluations.model`",
            );
        }
        let Some(embedder) = &agent.embedding_provider else {
            if agent.model.provider.is_empty() && metrics.iter().copied().any(is_similarity) {
                check.error(
                    "target",
                    "names no model that could embed text; set `embedding_provider`",
                );
            }
            return;
        };
        // The embedder of a tool is checked with the agent.
        if agent.tools.iter().any(needs_embedder) {
            return;
        }
        if metrics.iter().copied().any(is_similarity) {
            check.at("embedding_provider", |check| {
                holodeck_runtime::validate_embedder(embedder, selector, check)
            });
        } else {
            check.warn(
                "embedding_provider",
                "has no effect: no tool or metric here embeds text",
            );
        }
    }

    /// Compiles `case` against the tools that are known so far.
    fn review_plan(&self, case: &TestCase, catalog: &Catalog, check: &mut Checker) {
        if !self.planner(catalog, None).plan(case, check).can_fail() {
            let fix = "add `assert`, `expected_tools` or `evaluations`, or `skip: REASON`";
            check.weak("", format!("has no check that can fail; {fix}"));
        }
    }
}

fn has_own_metrics(case: &TestCase) -> bool {
    !case.evaluations.is_empty()
        || case
            .turns
            .as_ref()
            .is_some_and(|turns| turns.iter().all(|turn| !turn.evaluations.is_empty()))
}
