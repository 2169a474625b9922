use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use holodeck_eval::Selection;

use crate::commands;

/// Test AI agents from one YAML file.
#[derive(Parser)]
#[command(name = "holodeck", version)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Option<Command>,
    /// Show passing cases in full, and every warning
    #[arg(short, long, global = true, display_order = 100)]
    pub(crate) verbose: bool,
    /// Show only what went wrong, and the totals
    #[arg(short, long, global = true, display_order = 100)]
    pub(crate) quiet: bool,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Make a new agent project
    Init(commands::init::InitArgs),
    /// Run an agent's test cases
    #[command(after_help = EXIT_CODES)]
    Test(Box<TestCommand>),
    /// Talk to an agent
    #[command(after_help = crate::chat::AFTER_HELP)]
    Chat(crate::chat::ChatArgs),
    /// Serve an agent over HTTP
    Serve(commands::serve::ServeArgs),
    /// Tell whether a run is worse than an earlier one, or only differs by chance
    Compare(commands::compare::CompareArgs),
    /// Apply today's checks to an earlier run, without running the agent
    Rescore(commands::rescore::RescoreArgs),
    /// Join the shards of a run
    Merge(commands::merge::MergeArgs),
    /// Check an agent's keys, endpoints and tool servers
    Doctor(commands::doctor::DoctorArgs),
    /// Check an agent's files, with no key, server or network
    Validate {
        /// The agent file
        #[arg(default_value = "agent.yaml")]
        agent: PathBuf,
    },
    /// Print the JSON Schema of agent.yaml, for editors
    Schema,
    /// Serve MCP servers through middleware, on stdio or HTTP
    Proxy(commands::proxy::ProxyArgs),
    /// Find MCP servers, and add them to an agent
    Mcp(commands::mcp::McpArgs),
    /// Make a file of shared settings
    Config(commands::config::ConfigArgs),
    /// Print a completion script for a shell
    Completions(commands::completions::CompletionsArgs),
    #[command(hide = true)]
    Deploy(Unavailable),
}

const MAX_REPEATS: i64 = 1000;

const EXIT_CODES: &str = "\
Exit codes:
    0  every checked case passed
    1  a case failed, or the agent errored in one
    2  bad configuration or usage, or no case selected
    3  the run could not start or finish
    4  nothing failed, but a check could not be made, or every case was unchecked
  130  interrupted; finished cases are kept";

/// The arguments of a command of the Python product that this one lacks.
#[derive(Args)]
#[command(disable_help_flag = true)]
pub(crate) struct Unavailable {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    ignored: Vec<std::ffi::OsString>,
}

#[derive(Subcommand)]
pub(crate) enum TestSubcommand {
    /// Look at saved runs in a browser
    View(commands::view::ViewArgs),
    #[command(hide = true)]
    Optimize(Unavailable),
}

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true, disable_help_subcommand = true)]
pub(crate) struct TestCommand {
    #[command(subcommand)]
    pub(crate) subcommand: Option<TestSubcommand>,
    /// `test run AGENT` is another way to write `test AGENT`.
    #[arg(value_name = "AGENT", num_args = 0..=2, help = "The agent file [default: agent.yaml]")]
    words: Vec<PathBuf>,
    #[command(flatten)]
    flags: TestFlags,
}

impl TestCommand {
    /// The files that were named, and the flags.
    pub(crate) fn into_run(mut self: Box<Self>) -> (Vec<PathBuf>, TestFlags) {
        if self.words.first().is_some_and(|word| word.as_os_str() == "run") {
            self.words.remove(0);
        }
        (self.words, self.flags)
    }
}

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
}

impl CaseFlags {
    pub(crate) fn selection(&self) -> Selection {
        Selection { filters: self.filter.clone(), tags: self.tag.clone(), limit: self.limit, ..Selection::default() }
    }
}

#[derive(Args)]
pub(crate) struct TestFlags {
    #[command(flatten)]
    pub(crate) cases: CaseFlags,
    /// Run only share I of N of those cases; `holodeck merge` joins the shares
    #[arg(long, value_name = "I/N", value_parser = shard)]
    pub(crate) shard: Option<(usize, usize)>,
    /// Run each case N times, to tell flaky cases from sound ones
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=MAX_REPEATS))]
    pub(crate) repeat: Option<u32>,
    /// Go on with the agent's latest unfinished run
    #[arg(long)]
    pub(crate) resume: bool,
    /// Stop once the run's models have cost this much
    #[arg(long, value_name = "USD", value_parser = above_zero)]
    pub(crate) max_cost: Option<f64>,
    /// Stop once the run's models have used this many tokens
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub(crate) max_tokens: Option<u64>,
    /// Use this model in place of the agent's
    #[arg(long, value_name = "PROVIDER/NAME", value_parser = provider_and_name)]
    pub(crate) model: Option<(String, String)>,
    /// How many cases run at once
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub(crate) parallel_test_cases: Option<u32>,
    /// The time limit of one turn
    #[arg(long, value_name = "SECONDS", value_parser = above_zero)]
    pub(crate) timeout: Option<f64>,
    /// Stop at the first case that fails or errors
    #[arg(long)]
    pub(crate) fail_fast: bool,

    #[command(flatten)]
    pub(crate) reports: commands::reports::ReportFlags,
    #[command(flatten)]
    pub(crate) baseline: commands::compare::BaselineFlags,
    #[command(flatten)]
    pub(crate) recording: commands::recording::RecordingFlags,
    #[command(flatten)]
    pub(crate) observe: crate::observe::ObserveFlags,
    #[command(flatten)]
    pub(crate) ingest: IngestFlags,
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
}

pub(crate) fn provider_and_name(text: &str) -> Result<(String, String), &'static str> {
    let parts = text.split_once('/').filter(|(provider, name)| !provider.is_empty() && !name.is_empty());
    parts.map(|(provider, name)| (provider.into(), name.into())).ok_or("write PROVIDER/NAME, such as ollama/llama3.2")
}

fn above_zero(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|number: &f64| number.is_finite() && *number > 0.0).ok_or("write a number above 0")
}

fn shard(text: &str) -> Result<(usize, usize), &'static str> {
    let numbers = text.split_once('/').and_then(|(index, count)| index.parse().ok().zip(count.parse().ok()));
    numbers.filter(|(index, count)| (1..=*count).contains(index)).ok_or("write I/N with I from 1 to N, such as 2/4")
}
