//! Flags that several commands take.

use std::path::Path;

use clap::Args;
use holodeck_core::agent::Tool;
use holodeck_core::{BackendSelector, Project};
use holodeck_eval::Selection;
use holodeck_knowledge::needs_embedder;
use holodeck_runtime::{IngestOptions, StartOptions, ToolSource, is_needed_to_run};
use holodeck_telemetry::{Exporting, apply_variables};

use crate::exit::Failure;
use crate::terminal::Terminal;
use crate::variants::Choice;

#[derive(Args)]
pub(crate) struct CaseFlags {
    /// Run only the cases whose name matches; may be repeated
    #[arg(long, value_name = "GLOB")]
    filter: Vec<String>,
    /// Run only the cases with this tag; may be repeated
    #[arg(long)]
    tag: Vec<String>,
    /// Leave out the cases with this tag; may be repeated
    #[arg(long, value_name = "TAG")]
    exclude_tag: Vec<String>,
    /// Run only the first N of those cases
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,
    /// Refuse a check that cannot fail, and a case that has none that can
    #[arg(long)]
    pub(crate) strict: bool,
    /// Let a case with no check leave the exit code at 0
    #[arg(long, conflicts_with = "strict")]
    pub(crate) allow_unchecked: bool,
}

impl CaseFlags {
    pub(crate) fn selection(&self) -> Selection {
        Selection {
            filters: self.filter.clone(),
            tags: self.tag.clone(),
            excluded_tags: self.exclude_tag.clone(),
            limit: self.limit,
            ..Selection::default()
        }
    }
}

#[derive(Args)]
pub(crate) struct AgentFlags {
    /// Use this model in place of the agent's
    #[arg(long, value_name = "PROVIDER/NAME", value_parser = provider_and_name)]
    model: Vec<(String, String)>,
    /// Turn telemetry on; with no exporter in the agent file it goes to stderr
    #[arg(short, long)]
    observability: bool,
    /// Turn telemetry on, with messages, tool arguments and results in it
    #[arg(long)]
    debug: bool,

    /// Embed the sources of search tools again
    #[arg(short, long)]
    force_ingest: bool,
    /// Use the embedded index, whatever database a search tool names
    #[arg(long)]
    embedded_index: bool,
}

impl AgentFlags {
    /// The agent, with the flags and the `OTEL_*` variables laid over its settings, which its backend reads too.
    pub(crate) fn load(&self, path: &Path, terminal: &Terminal) -> Result<Project, Failure> {
        if self.model.len() > 1 {
            return Err(Failure::usage(
                "only `holodeck test` takes more than one --model",
            ));
        }
        let project = self.load_variants(path, &[], terminal)?.swap_remove(0);
        Ok(project.with_all_cases()?)
    }

    /// The same, for each of `variants` on each `--model`, to make suites of. There is at least one.
    pub(crate) fn load_variants(
        &self,
        path: &Path,
        variants: &[String],
        terminal: &Terminal,
    ) -> Result<Vec<Project>, Failure> {
        let choices = Choice::all(path, variants, &self.model)?;
        let load = |choice: &Choice| Ok(self.with_telemetry(choice.load(path)?, terminal));
        choices.iter().map(load).collect()
    }

    fn with_telemetry(&self, mut project: Project, terminal: &Terminal) -> Project {
        terminal.redact_with(project.redactor());
        let agent = &mut project.agent;
        if self.observability || self.debug {
            let settings = agent.observability.get_or_insert_default();
            settings.enabled = true;
            settings.traces.capture_content |= self.debug;
            settings.traces.capture_evaluation_content |= self.debug;
        }
        if let Some(settings) = &mut agent.observability {
            apply_variables(settings, &agent.name, &project.env, &terminal.notices());
        }
        project
    }

    /// The agent for people to talk to, which needs none of its test cases.
    pub(crate) fn load_live(
        &self,
        path: &Path,
        selector: &BackendSelector,
        terminal: &Terminal,
    ) -> Result<Project, Failure> {
        let (mut project, ingest) = (self.load(path, terminal)?, self.ingest());
        // Only a test needs a fresh world.
        project
            .agent
            .target
            .iter_mut()
            .for_each(|it| it.shared = true);
        let agent = &project.agent;
        self.warn_if_idle(&agent.tools, terminal);
        project.require_variables(|path| is_needed_to_run(agent, selector, &ingest, path))?;
        let warnings = project.document().check(|check| {
            holodeck_runtime::validate(&project, selector, check);
            holodeck_runtime::unsupported(agent, &ingest, check, |check, key, cause| {
                check.error(key, cause)
            });
        })?;
        for warning in project.warnings().iter().chain(&warnings) {
            terminal.warn(&warning.to_string());
        }
        Ok(project)
    }

    /// Hosted servers outlive a conversation, and their tools and prompts can be listed.
    pub(crate) fn live_options(&self, exporting: &Exporting) -> StartOptions {
        StartOptions {
            offline: None,
            isolation: None,
            telemetry: exporting.telemetry.clone(),
            tools: ToolSource::AllHosted,
            ingest: self.ingest(),
        }
    }

    pub(crate) fn ingest(&self) -> IngestOptions {
        let mut options = IngestOptions::default();
        (options.force, options.embedded_index) = (self.force_ingest, self.embedded_index);
        options
    }

    /// `started` are the tools that the command will start.
    pub(crate) fn warn_if_idle(&self, started: &[Tool], terminal: &Terminal) {
        if self.force_ingest && !started.iter().any(needs_embedder) {
            terminal.warn("`--force-ingest` has no effect: no search tool embeds its source here");
        }
        let searches =
            |tool: &Tool| matches!(tool, Tool::Vectorstore(_) | Tool::HierarchicalDocument(_));
        if self.embedded_index && !started.iter().any(searches) {
            terminal.warn("`--embedded-index` has no effect: no search tool is started here");
        }
    }
}

pub(crate) fn provider_and_name(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('/') {
        None | Some(("", _) | (_, "")) => Err("write PROVIDER/NAME, such as ollama/llama3.2"),
        Some((provider, name)) => Ok((provider.into(), name.into())),
    }
}
