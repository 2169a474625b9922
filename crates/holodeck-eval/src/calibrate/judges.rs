//! Which metrics are measured, and on which labels.

use std::collections::HashSet;

use holodeck_core::agent::Metric;
use holodeck_core::{BackendSelector, Checker, Label, Notices, Project};
use indexmap::IndexMap;
use serde_json::json;

use crate::error::RunError;
use crate::metrics::{MetricCheck, Reference, is_judged, review_judge};
use crate::text::counted;

pub(super) struct Judge<'a> {
    pub(super) metric: &'a Metric,
    /// The metric's name, with a number if another has it too.
    pub(super) name: String,
    /// `None` if it checks nothing.
    pub(super) threshold: Option<f64>,
    /// It reads tool calls or state, which no label holds.
    pub(super) reads_actions: bool,
    pub(super) labels: Vec<&'a Label>,
}

/// A metric, and where in the agent file it is.
type Placed<'a> = (String, &'a Metric);

/// Those that are `named`. By default, the judges that the agent's cases share and those that a
/// label names; or with none of those, every judge.
pub(super) fn choose<'a>(
    project: &'a Project,
    labels: &'a [Label],
    named: &[String],
    selector: &BackendSelector,
    notices: &Notices,
) -> Result<Vec<Judge<'a>>, RunError> {
    let all = distinct_metrics(project);
    let known = Vec::from_iter(all.iter().map(|((_, metric), _)| metric.name()));
    let of_labels = labels
        .iter()
        .filter_map(|it| Some((it.metric.as_ref()?, it.at.to_string())));
    let of_flags = named.iter().map(|name| (name, "--metric".to_owned()));
    if let Some((name, place)) = of_flags
        .chain(of_labels)
        .find(|(name, _)| !known.contains(name))
    {
        let known = if known.is_empty() {
            "none".to_owned()
        } else {
            known.join(", ")
        };
        let cause = format!("{place}: the agent has no metric `{name}`; it has: {known}");
        return Err(RunError::NoCases(cause));
    }

    let is_wanted = |metric: &Metric, is_shared: bool| match named {
        [] => {
            let name = Some(metric.name());
            is_shared && is_judged(metric) || labels.iter().any(|it| it.metric == name)
        }
        _ => named.contains(&metric.name()),
    };
    let (mut chosen, mut rest): (Vec<_>, Vec<_>) = all
        .into_iter()
        .partition(|((_, metric), is_shared)| is_wanted(metric, *is_shared));
    rest.retain(|((_, metric), _)| is_judged(metric));
    if chosen.is_empty() {
        chosen = rest;
    } else if named.is_empty() && !rest.is_empty() {
        let count = counted(rest.len(), "judge");
        notices.warn(format!(
            "this leaves out {count} of single cases; name one with --metric"
        ));
    }
    if chosen.is_empty() {
        let fix = "add a metric with `criteria` or `metric_type` under `evaluations`";
        let cause = format!("{} has no judge; {fix}", project.path.display());
        return Err(RunError::NoCases(cause));
    }
    let chosen = Vec::from_iter(chosen.into_iter().map(|(placed, _)| placed));
    review(&chosen, project, selector, notices)?;

    let labels = distinct_labels(labels, notices)?;
    let mut judges = Vec::<Judge>::new();
    for (_, metric) in chosen {
        let check =
            MetricCheck::compile(metric, Reference::default(), None, &mut Checker::default());
        let (name, reads_actions) = (metric.name(), check.reads_actions());
        let namesakes = judges.iter().filter(|it| it.metric.name() == name).count();
        judges.push(Judge {
            metric,
            threshold: check.bar().filter(|bar| *bar > 0.0),
            reads_actions,
            labels: if reads_actions {
                Vec::new()
            } else {
                labels_for(&name, &labels)
            },
            name: if namesakes == 0 {
                name
            } else {
                format!("{name} ({})", namesakes + 1)
            },
        });
    }
    Ok(judges)
}

/// The enabled metrics, each with whether it is the agent's own or several cases have it.
pub(super) fn distinct_metrics(project: &Project) -> Vec<(Placed<'_>, bool)> {
    let mut distinct = IndexMap::<String, (Placed, bool)>::new();
    for (path, metric) in project.agent.enabled_metrics() {
        let is_the_agents = path.starts_with("evaluations");
        distinct
            .entry(json!(metric).to_string())
            .and_modify(|(_, is_shared)| *is_shared = true)
            .or_insert(((path, metric), is_the_agents));
    }
    distinct.into_values().collect()
}

/// Holds the metrics and their judges to the rules that `test` holds them to.
fn review(
    chosen: &[Placed<'_>],
    project: &Project,
    selector: &BackendSelector,
    notices: &Notices,
) -> Result<(), RunError> {
    let is_shared_judge = |metric: &Metric| is_judged(metric) && metric.judge().is_none();
    let needs_shared_judge = chosen.iter().any(|(_, metric)| is_shared_judge(metric));
    project.require_variables(|key| {
        needs_shared_judge && key.starts_with("evaluations.model")
            || chosen
                .iter()
                .any(|(path, _)| key.starts_with(path.as_str()))
    })?;
    let shared = project
        .agent
        .evaluations
        .as_ref()
        .and_then(|it| it.model.as_ref());
    let warnings = project.document().check(|check| {
        for (path, metric) in chosen {
            check.at(path, |check| {
                MetricCheck::compile(metric, Reference::default(), None, check);
                review_judge(metric, project, selector, check);
            });
        }
        if let Some(judge) = shared.filter(|_| needs_shared_judge) {
            check.at("evaluations.model", |check| selector.validate(judge, check));
        }
    })?;
    for warning in warnings {
        notices.warn(warning.to_string());
    }
    Ok(())
}

/// All that a judge is shown of a label.
fn content(label: &Label) -> String {
    let Label {
        history,
        input,
        reply,
        ground_truth,
        retrieval_context,
        ..
    } = label;
    json!([history, input, reply, ground_truth, retrieval_context]).to_string()
}

/// A row that is there twice is no more evidence than one.
fn distinct_labels<'a>(labels: &'a [Label], notices: &Notices) -> Result<Vec<&'a Label>, RunError> {
    let mut distinct = IndexMap::new();
    for label in labels {
        let first: &Label = distinct
            .entry((content(label), &label.metric))
            .or_insert(label);
        if first.is_pass != label.is_pass {
            let (at, first) = (&label.at, &first.at);
            let cause = format!("{at}: this reply has the opposite label at {first}; keep one");
            return Err(RunError::NoCases(cause));
        }
    }
    if distinct.len() < labels.len() {
        let count = counted(labels.len() - distinct.len(), "repeat");
        notices.warn(format!("each reply counts once, which leaves out {count}"));
    }
    Ok(distinct.into_values().collect())
}

/// A label for this metric takes the place of one for the whole reply.
fn labels_for<'a>(name: &str, labels: &[&'a Label]) -> Vec<&'a Label> {
    let own = labels
        .iter()
        .filter(|it| it.metric.as_deref() == Some(name));
    let own: HashSet<_> = own.map(|it| content(it)).collect();
    let applies = |label: &&Label| match &label.metric {
        Some(metric) => metric == name,
        None => !own.contains(&content(label)),
    };
    labels.iter().copied().filter(applies).collect()
}
