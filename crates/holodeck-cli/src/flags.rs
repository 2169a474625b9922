//! Flags that several commands take.

use clap::Args;
use holodeck_core::agent::Tool;
use holodeck_eval::Selection;
use holodeck_knowledge::needs_embedder;

use crate::terminal::Terminal;

#[derive(Args)]
pub(crate) struct CaseFlags {
    /// Run only the cases whose name matches; may be repeated
    #[arg(long, value_name = "GLOB")]
    filter: Vec<String>,
    /// Run only the cases with this tag; may be repeated
    #[arg(long)]
    tag: Vec<String>,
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
        Selection { filters: self.filter.clone(), tags: self.tag.clone(), limit: self.limit, ..Selection::default() }
    }
}

#[derive(Args)]
pub(crate) struct IngestFlags {
    /// Embed the sources of search tools again
    #[arg(short, long)]
    force_ingest: bool,
    /// Use the embedded index, whatever database a search tool names
    #[arg(long)]
    embedded_index: bool,
}

impl IngestFlags {
    pub(crate) fn options(&self) -> holodeck_runtime::IngestOptions {
        let mut options = holodeck_runtime::IngestOptions::default();
        (options.force, options.embedded_index) = (self.force_ingest, self.embedded_index);
        options
    }

    /// `started` are the tools that the command will start.
    pub(crate) fn warn_if_idle(&self, started: &[Tool], terminal: &Terminal) {
        if self.force_ingest && !started.iter().any(needs_embedder) {
            terminal.warn("`--force-ingest` has no effect: no search tool embeds its source here");
        }
        let searches = |tool: &Tool| matches!(tool, Tool::Vectorstore(_) | Tool::HierarchicalDocument(_));
        if self.embedded_index && !started.iter().any(searches) {
            terminal.warn("`--embedded-index` has no effect: no search tool is started here");
        }
    }
}

pub(crate) fn provider_and_name(text: &str) -> Result<(String, String), &'static str> {
    let parts = text.split_once('/').filter(|(provider, name)| !provider.is_empty() && !name.is_empty());
    parts.map(|(provider, name)| (provider.into(), name.into())).ok_or("write PROVIDER/NAME, such as ollama/llama3.2")
}
