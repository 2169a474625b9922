//! `test optimize`: a search for better instructions and settings, and one test of what it found.

mod axes;
mod error;
mod events;
mod graded;
mod holdout;
mod lab;
mod live;
mod log;
mod numeric;
mod output;
mod pareto;
mod reflect;
mod search;
mod settings;
#[cfg(test)]
mod simulation;
mod split;
#[cfg(test)]
mod tests;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use holodeck_core::agent::Optimizer;
use holodeck_core::{AgentText, BackendSelector, LoadError, Project};
use holodeck_runtime::{HelperModel, traced};
use parking_lot::Mutex;
use serde_json::json;

use self::axes::Space;
pub use self::error::OptimizeError;
pub use self::events::Event;
use self::lab::Lab;
use self::live::{Base, LiveLab};
use self::log::{Header, Log};
use self::output::Output;
use self::search::Search;
pub use self::settings::Overrides;
use self::settings::Settings;
use self::split::Split;
use crate::run::{Meter, ResumeError, RunOptions, Spent, damaged, metered, warn_of_lost_flags};
use crate::suite::{Suite, SuiteOptions};
use crate::text::counted;

/// How to search.
pub struct OptimizeOptions {
    /// Which cases there are.
    pub suite: SuiteOptions,
    /// The budget of the whole search, and what else its runs share.
    pub run: RunOptions,
    /// The flags that take the place of the file's settings.
    pub overrides: Overrides,
    /// Each search has a folder in this one.
    pub output_dir: PathBuf,
    /// Go on with the agent's latest unfinished search.
    pub resume: bool,
}

/// How a search ended.
pub struct Optimized {
    /// Whether `best.yaml` was shown to be better than the agent. If not, it is the agent.
    pub is_gain: bool,
    /// What was shown, in a few sentences.
    pub conclusion: String,
    /// Where its files are.
    pub folder: PathBuf,
}

/// Searches for a better agent than `project`. Whatever can be refused is, before any model is asked.
pub async fn optimize(
    project: Project,
    selector: &BackendSelector,
    mut options: OptimizeOptions,
    listener: &mut dyn FnMut(&Event<'_>) -> io::Result<()>,
) -> Result<Optimized, OptimizeError> {
    let notices = options.run.notices.without_repeats();
    let (redactor, file) = (project.redactor().clone(), AgentText::read(&project)?);
    let name = redactor.text(&project.agent.name).into_owned();
    let block = project
        .agent
        .evaluations
        .as_ref()
        .and_then(|it| it.optimizer.clone());
    let block = &block.unwrap_or_default();
    let resumed = options
        .resume
        .then(|| Log::latest(&options.output_dir, &name))
        .transpose()?;
    let mut settings = Settings::of(block);
    if let Some((_, earlier)) = &resumed {
        options.suite.selection = options.suite.selection.or(&earlier.selection);
        settings = earlier.settings;
    }
    let settings = settings.with(options.overrides);

    let suite = Suite::new(project, selector, options.suite, &notices)?;
    let space = Space::new(&suite, block, file);
    let base = &Base {
        suite,
        space,
        selector,
    };
    let suite = &base.suite;
    review(base, block)?;
    let split = &Split::of(suite, selector, &settings)?;

    let meter = Arc::new(Meter::new(options.run.budget));
    let reflector = match base.space.axes.textual.is_empty() {
        true => None,
        false => {
            let (model, selector) = (
                reflect::model(&suite.project.agent, block),
                traced(
                    &metered(selector, &meter),
                    &options.run.telemetry,
                    &suite.project,
                ),
            );
            let started = HelperModel::start(
                "reflection",
                &model,
                reflect::INSTRUCTIONS,
                &suite.project,
                Some(&selector),
                &notices,
            );
            let started = options.run.interrupt.run_until_cancelled(started).await;
            let started = started.ok_or(OptimizeError::Interrupted)?;
            Some(started.map_err(|error| OptimizeError::Reflector(error.into()))?)
        }
    };
    let searching = async {
        let cli_args = options
            .run
            .cli_args
            .iter()
            .map(|it| redactor.text(it).into())
            .collect();
        let selection = suite.options.selection.redacted(&redactor);
        let today = Header::new(name, cli_args, settings, selection, suite.identity.clone());
        let (log, header) = match resumed {
            Some((log, earlier)) => continued(log, earlier, today, &options.run)?,
            None => (Log::start(&options.output_dir, &today)?, today),
        };
        meter.keep_in(&log.journal, [&header.identity]);
        let lab = LiveLab {
            base,
            identity: header.identity.clone(),
            weights: &block.loss,
            options: RunOptions {
                notices: notices.clone(),
                ..options.run.clone()
            },
            meter,
            log: Arc::new(Mutex::new(log)),
            reflector: reflector.as_ref(),
            listener,
            costliest: Spent::default(),
        };
        search(lab, &header, split).await
    };
    let result = searching.await;
    futures::future::join_all(reflector.iter().map(HelperModel::shutdown)).await;
    result
}

fn review(base: &Base<'_>, block: &Optimizer) -> Result<(), LoadError> {
    let Base { suite, space, .. } = base;
    let agent = &suite.project.agent;
    let (rewrites, model) = (!space.axes.textual.is_empty(), reflect::model(agent, block));
    let key = match agent.evaluations.as_ref().and_then(|it| it.model.as_ref()) {
        _ if block.model.is_some() => "evaluations.optimizer.model",
        Some(_) => "evaluations.model",
        None => "model",
    };
    let is_needed = |path: &str| match path.starts_with(key) {
        true => rewrites,
        false => path.starts_with("evaluations.optimizer") && !path.contains(".model."),
    };
    suite.project.require_variables(is_needed)?;
    let checked = suite.project.document().check(|check| {
        check.at("evaluations.optimizer", |check| {
            space.review(suite, block, |it| base.fault_in(it), check);
            if rewrites && (model.provider.is_empty() || model.name.is_empty()) {
                check.error("model", "must name the model that rewrites texts");
            }
        });
        if rewrites && key != "model" {
            check.at(key, |check| base.selector.validate(&model, check));
        }
    });
    checked.map(drop)
}

/// The earlier search, unless going on with it would mix two agents or two searches.
fn continued(
    log: Log,
    mut earlier: Header,
    today: Header,
    run: &RunOptions,
) -> Result<(Log, Header), ResumeError> {
    let progress = log
        .journal
        .read_progress()
        .map_err(|cause| damaged(&log.journal, cause))?;
    let identity = today.identity.with_output_files(progress.output_files);
    let mut changes = Vec::from_iter(earlier.identity.changes(&identity));
    changes.extend((earlier.settings != today.settings).then(|| "a flag of the search".to_owned()));
    if !changes.is_empty() {
        return Err(ResumeError::Changed {
            path: log.folder,
            changes,
            command: earlier.cli_args.join(" "),
        });
    }
    warn_of_lost_flags("search", &earlier.cli_args, &today.cli_args, &run.notices);
    let kept = counted(log.results.len(), "result");
    run.notices.note(format!(
        "resuming the search of {}, which has {kept}",
        earlier.started_at
    ));
    earlier.identity = identity;
    Ok((log, earlier))
}

/// Writes the files however the search ends.
async fn search(
    mut lab: LiveLab<'_>,
    header: &Header,
    split: &Split,
) -> Result<Optimized, OptimizeError> {
    let (base, folder) = (lab.base, lab.log.lock().folder.clone());
    let run_id = &folder
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned();
    let (agent, held_out) = (&header.agent_name, split.held_out.len());
    lab.tell(&Event::RunStarted {
        run_id,
        agent,
        max_cycles: header.settings.max_cycles,
        axes: json!(base.space.axes),
        loss_weights: lab.weights,
        started_at: &header.started_at,
        plan: format!(
            "Optimizing {agent} (run {run_id}) on {}, with {held_out} held out. To show a gain, a candidate must do \
             better on at least {} of those.",
            counted(split.search.len(), "case"),
            holdout::fewest_to_mend()
        ),
    })?;
    let mut search = Search::new(&base.space.axes, header.settings, split);
    let ended = search.run(&mut lab).await;
    let output = Output {
        folder: &folder,
        base,
        split,
        search: &search,
        spent: lab.meter.spent(),
        stop: ended.as_ref().err(),
    };
    let notices = lab.options.notices.clone();
    output.write(&notices)?;
    let (conclusion, artifacts) = (output.conclusion(), output.artifacts());
    match &ended {
        Ok(()) | Err(OptimizeError::Unscored { .. }) => lab.log.lock().journal.clone().discard(),
        Err(_) => notices
            .warn("the search is unfinished; add --resume to the same command to go on with it"),
    }
    ended?;

    // Without a gain, nothing here may read as one.
    let is_gain = search.winner().is_some();
    let of_base = search.pool.first().map_or(1.0, |base| base.loss);
    let test = search.holdout.as_ref().filter(|_| is_gain);
    let (baseline_loss, best_loss) =
        test.map_or((of_base, of_base), |it| (it.baseline_loss, it.loss));
    lab.tell(&Event::RunCompleted {
        run_id,
        baseline_loss,
        best_loss,
        accepted: search
            .trials
            .iter()
            .filter(|it| is_gain && it.accepted)
            .count(),
        cycles: search.cycles,
        artifacts,
    })?;
    Ok(Optimized {
        is_gain,
        conclusion,
        folder,
    })
}
