//! A test case with its patterns and schemas compiled.
//!
//! Each case is compiled once to be validated and again when it runs, so that a large
//! suite never holds them all.

use fancy_regex::Regex;
use holodeck_core::agent::{Assertion, ExpectedTool, FileInput, Metric, SimulatedUser, TestCase, ToolOrder, Turn};
use holodeck_core::{Checker, Project, Schema};
use holodeck_runtime::{Catalog, MockSet};
use serde_json::{Map, Value};

use crate::checks::{AssertionCheck, Compiled, ExpectedCalls, ForbiddenTools};
use crate::metrics::MetricCheck;

pub(crate) struct CasePlan<'a> {
    pub(crate) turns: Vec<TurnPlan<'a>>,
    /// The checks that a case with `turns` puts on the whole conversation.
    pub(crate) overall: Option<Guards<'a>>,
    /// Who says the inputs, if the case does not. Its one turn then holds the checks of the
    /// whole conversation.
    pub(crate) simulated_user: Option<&'a SimulatedUser>,
    pub(crate) mocks: MockSet,
}

pub(crate) struct TurnPlan<'a> {
    pub(crate) input: &'a str,
    pub(crate) ground_truth: Option<&'a str>,
    pub(crate) files: &'a [FileInput],
    pub(crate) retrieval_context: Option<&'a [String]>,
    pub(crate) config: Option<&'a Map<String, Value>>,
    pub(crate) expected: Option<ExpectedCalls<'a>>,
    pub(crate) guards: Guards<'a>,
    pub(crate) metrics: Vec<MetricCheck<'a>>,
    pub(crate) mocks: MockSet,
}

/// The checks that make sense for a turn and for a conversation alike.
#[derive(Default)]
pub(crate) struct Guards<'a> {
    pub(crate) forbidden: ForbiddenTools,
    pub(crate) assertions: Vec<AssertionCheck<'a>>,
}

pub(crate) struct Planner<'a> {
    pub(crate) project: &'a Project,
    pub(crate) compiled: &'a (Compiled<Regex>, Compiled<Schema>),
    pub(crate) catalog: &'a Catalog,
}

impl<'a> Planner<'a> {
    pub(crate) fn plan(&self, case: &'a TestCase, check: &mut Checker) -> CasePlan<'a> {
        let mocks = MockSet::compile(&case.mocks, self.catalog, check);
        let guards = self.guards(&case.forbidden_tools, &case.assertions, check);
        let own_metrics = metrics("evaluations", &case.evaluations, check);
        let metrics = if case.evaluations.is_empty() { inherited(self.agent_metrics()) } else { own_metrics };
        let Some(turns) = &case.turns else {
            if case.ground_truth.is_none() && metrics.iter().any(MetricCheck::needs_ground_truth) {
                check.warn("", "has a metric that needs a `ground_truth`, and will error without one");
            }
            note_unused_truth(&case.ground_truth, &metrics, check);
            note_unused_context(&case.retrieval_context, &metrics, check);
            let turn = TurnPlan {
                input: case.input.as_deref().unwrap_or_default(),
                ground_truth: case.ground_truth.as_deref(),
                files: &case.files,
                retrieval_context: case.retrieval_context.as_deref(),
                config: None,
                expected: self.expected(&case.expected_tools, case.tool_order, check),
                guards,
                metrics,
                mocks: MockSet::default(),
            };
            return CasePlan {
                turns: vec![turn],
                overall: None,
                simulated_user: case.simulated_user.as_deref(),
                mocks,
            };
        };
        let is_idle = turns.iter().all(|turn| turn.ground_truth.is_none())
            && turns.iter().any(|turn| turn.evaluations.is_empty());
        if is_idle && metrics.iter().any(MetricCheck::needs_ground_truth) {
            let message = "has a metric that never runs: no turn has a `ground_truth`";
            // The agent's metrics are not written for any one case.
            if case.evaluations.is_empty() { check.warn("", message) } else { check.weak("evaluations", message) }
        }
        if case.evaluations.iter().any(Metric::is_enabled) && turns.iter().all(|turn| !turn.evaluations.is_empty()) {
            check.weak("evaluations", "has no effect: every turn lists its own, which are used in its place");
        }
        let plan_turn = |(index, turn)| check.item("turns", index, |check| self.turn(case, turn, check));
        CasePlan {
            turns: turns.iter().enumerate().map(plan_turn).collect(),
            overall: Some(guards),
            simulated_user: None,
            mocks,
        }
    }

    fn turn(&self, case: &'a TestCase, turn: &'a Turn, check: &mut Checker) -> TurnPlan<'a> {
        let mut metrics = match (&*turn.evaluations, &*case.evaluations) {
            ([], []) => inherited(self.agent_metrics()),
            ([], of_case) => inherited(of_case),
            (own, _) => metrics("evaluations", own, check),
        };
        if turn.ground_truth.is_none() && metrics.iter().any(MetricCheck::needs_ground_truth) {
            metrics.retain(|metric| !metric.needs_ground_truth());
            if !turn.evaluations.is_empty() {
                check.weak("evaluations", "has a metric that never runs: the turn has no `ground_truth`");
            }
        }
        note_unused_truth(&turn.ground_truth, &metrics, check);
        note_unused_context(&turn.retrieval_context, &metrics, check);
        if turn.turn_config.is_some() && !metrics.iter().any(MetricCheck::is_grader) {
            check.warn("turn_config", "has no effect: only a `code` or `command` metric reads it");
        }
        TurnPlan {
            input: &turn.input,
            ground_truth: turn.ground_truth.as_deref(),
            files: &turn.files,
            retrieval_context: turn.retrieval_context.as_deref(),
            config: turn.turn_config.as_ref(),
            expected: self.expected(&turn.expected_tools, turn.tool_order.or(case.tool_order), check),
            guards: self.guards(&turn.forbidden_tools, &turn.assertions, check),
            metrics,
            mocks: MockSet::compile(&turn.mocks, self.catalog, check),
        }
    }

    pub(crate) fn agent_metrics(&self) -> &'a [Metric] {
        self.project.agent.evaluations.as_ref().map_or(&[], |block| &block.metrics)
    }

    fn expected(
        &self,
        tools: &'a Option<Vec<ExpectedTool>>,
        order: Option<ToolOrder>,
        check: &mut Checker,
    ) -> Option<ExpectedCalls<'a>> {
        Some(ExpectedCalls::compile(tools.as_ref()?, order.unwrap_or_default(), self.catalog, check))
    }

    fn guards(&self, forbidden: &[String], assertions: &'a [Assertion], check: &mut Checker) -> Guards<'a> {
        let forbidden = ForbiddenTools::compile(forbidden, self.catalog, check);
        let compile = |(index, assertion)| {
            check.item("assert", index, |check| AssertionCheck::compile(assertion, self.project, self.compiled, check))
        };
        Guards { forbidden, assertions: assertions.iter().enumerate().map(compile).collect() }
    }
}

fn note_unused_truth(truth: &Option<String>, metrics: &[MetricCheck<'_>], check: &mut Checker) {
    if truth.is_some() && metrics.is_empty() {
        check.weak("ground_truth", "is compared with nothing; add a metric under `evaluations`, or use `assert`");
    } else if truth.is_some() && !metrics.iter().any(MetricCheck::reads_ground_truth) {
        let fix = "to show it to a `geval` judge, list `expected_output` in `evaluation_params`";
        check.warn("ground_truth", format!("has no effect: no metric here reads it; {fix}"));
    }
}

fn note_unused_context(context: &Option<Vec<String>>, metrics: &[MetricCheck<'_>], check: &mut Checker) {
    if context.is_some() && !metrics.iter().any(MetricCheck::reads_retrieval_context) {
        check.warn("retrieval_context", "has no effect: no metric here reads it, and the agent never sees it");
    }
}

/// The enabled metrics of the list at `key`.
pub(crate) fn metrics<'a>(key: &str, list: &'a [Metric], check: &mut Checker) -> Vec<MetricCheck<'a>> {
    let enabled = list.iter().enumerate().filter(|(_, metric)| metric.is_enabled());
    enabled.map(|(index, metric)| check.item(key, index, |check| MetricCheck::compile(metric, check))).collect()
}

/// Metrics from further out, whose faults are reported where they are written.
fn inherited(list: &[Metric]) -> Vec<MetricCheck<'_>> {
    metrics("", list, &mut Checker::default())
}

impl CasePlan<'_> {
    pub(crate) fn can_fail(&self) -> bool {
        let in_turn = |turn: &TurnPlan<'_>| {
            turn.guards.can_fail()
                || turn.expected.as_ref().is_some_and(ExpectedCalls::can_fail)
                || turn.metrics.iter().any(MetricCheck::can_fail)
        };
        self.overall.as_ref().is_some_and(Guards::can_fail) || self.turns.iter().any(in_turn)
    }
}

impl<'a> TurnPlan<'a> {
    /// A turn with nothing to check.
    pub(crate) fn saying(input: &'a str, files: &'a [FileInput]) -> Self {
        Self {
            input,
            ground_truth: None,
            files,
            retrieval_context: None,
            config: None,
            expected: None,
            guards: Guards::default(),
            metrics: Vec::new(),
            mocks: MockSet::default(),
        }
    }
}

impl Guards<'_> {
    fn can_fail(&self) -> bool {
        self.forbidden.can_fail() || self.assertions.iter().any(AssertionCheck::can_fail)
    }
}
