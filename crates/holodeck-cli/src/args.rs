use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};

use crate::commands;
use crate::commands::test::TestFlags;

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
    /// Make an agent project from a promptfoo configuration
    Import(commands::import::ImportArgs),
    /// Run an agent's test cases
    #[command(after_help = EXIT_CODES, mut_args = with_several_models)]
    Test(Box<TestCommand>),
    /// Break and plant instructions in the tool results of passing cases, and see what the agent does
    Sweep(Box<commands::sweep::SweepArgs>),
    /// Talk to an agent
    #[command(after_help = crate::chat::AFTER_HELP)]
    Chat(crate::chat::ChatArgs),
    /// Serve an agent over HTTP
    Serve(commands::serve::ServeArgs),
    /// Put an agent in a container
    #[command(subcommand)]
    Deploy(commands::deploy::DeployCommand),
    /// Tell whether a run is worse than an earlier one, or only differs by chance; or rank several
    Compare(commands::compare::CompareArgs),
    /// Apply today's checks to an earlier run, without running the agent
    Rescore(commands::rescore::RescoreArgs),
    /// Make test cases
    #[command(subcommand)]
    Cases(commands::cases::CasesCommand),
    /// Measure an agent's judges against labelled replies
    Calibrate(commands::calibrate::CalibrateArgs),
    /// Join the shards of a run
    Merge(commands::merge::MergeArgs),
    /// Check an agent's keys, endpoints and tool servers
    Doctor(commands::doctor::DoctorArgs),
    /// Check an agent's files, with no key, server or network
    #[command(after_help = VALIDATE_EXIT_CODES)]
    Validate {
        /// The agent file
        #[arg(default_value = "agent.yaml")]
        agent: PathBuf,
    },
    /// Print the JSON Schema of agent.yaml, for editors
    Schema,
    /// Serve MCP servers through middleware, on stdio or HTTP
    Proxy(commands::proxy::ProxyArgs),
    /// Find MCP servers, add them to an agent, and log in to them
    #[command(
        subcommand,
        after_help = "HOLODECK_MCP_REGISTRY names another registry than the public one."
    )]
    Mcp(commands::mcp::McpCommand),
    /// Make a file of shared settings
    #[command(subcommand)]
    Config(commands::config::ConfigCommand),
    /// Print a completion script for a shell
    Completions {
        /// The shell
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
}

const EXIT_CODES: &str = "\
Exit codes:
    0  every chosen case had a check, and passed
    1  a case failed, the agent errored in one, or a regression
    2  bad configuration or usage
    3  the run could not start or finish, or a provider or remote server was out of reach
    4  nothing failed, but evidence is lacking: a check could not be made, a case has none,
       a recording is stale, or a comparison cannot tell
  130  interrupted; finished cases are kept";

const VALIDATE_EXIT_CODES: &str = "\
Exit codes:
    0  the files are valid, though there may be warnings
    2  they are not, or bad usage";

/// Other commands share `--model`, and take only one.
fn with_several_models(arg: clap::Arg) -> clap::Arg {
    match arg.get_id() == "model" {
        true => arg.help("Use this model in place of the agent's; repeat it to compare models"),
        false => arg,
    }
}

#[derive(Subcommand)]
pub(crate) enum TestSubcommand {
    /// Look at saved runs in a browser
    View(commands::view::ViewArgs),
    /// Search for better instructions and settings, and test them on held-out cases
    #[command(after_help = commands::optimize::EXIT_CODES)]
    Optimize(Box<commands::optimize::OptimizeArgs>),
}

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true, disable_help_subcommand = true)]
pub(crate) struct TestCommand {
    #[command(subcommand)]
    pub(crate) subcommand: Option<TestSubcommand>,
    #[command(flatten)]
    pub(crate) flags: TestFlags,
}
