//! `holodeck deploy build`, which writes a build context and leaves the building to Docker.

mod context;
mod dockerfile;
mod files;
mod needs;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use holodeck_core::agent::Tool;
use holodeck_core::{AgentText, BackendSelector, Project};
use holodeck_eval::ascii_words;
use holodeck_runtime::IngestOptions;

use self::needs::Needs;
use crate::exit::{Exit, Failure};
use crate::terminal::Terminal;

/// What the image's agent lacks: the tests, and what holds only on this machine.
const LEFT_OUT: [&str; 8] = [
    "case_template",
    "defaults",
    "deployment",
    "evaluations",
    "execution.cache_dir",
    "replay",
    "test_cases",
    "test_cases_file",
];

#[derive(Subcommand)]
pub(crate) enum DeployCommand {
    /// Write a Dockerfile, with the agent and the files that it needs
    Build(BuildArgs),
    #[command(hide = true, aliases = ["status", "destroy"])]
    Run(Unavailable),
}

/// The arguments of the Python product's commands for a cloud.
#[derive(Args)]
#[command(disable_help_flag = true)]
pub(crate) struct Unavailable {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    ignored: Vec<OsString>,
}

#[derive(Args)]
pub(crate) struct BuildArgs {
    /// The agent file
    #[arg(default_value = "agent.yaml")]
    agent: PathBuf,
    /// The folder to write [default: .holodeck/deploy beside the agent]
    #[arg(long, value_name = "FOLDER")]
    output: Option<PathBuf>,
    /// Also take this file or folder, from the agent's folder; may be repeated
    #[arg(long, value_name = "PATH")]
    include: Vec<PathBuf>,
    /// Take HoloDeck from this image [default: on Linux this program, elsewhere the image `holodeck`]
    #[arg(long, value_name = "IMAGE", value_parser = image)]
    holodeck_image: Option<String>,
    /// The image's name in the commands that are shown [default: the agent's]
    #[arg(long, value_parser = image)]
    tag: Option<String>,
    /// Show the Dockerfile and the files, and write nothing
    #[arg(long)]
    dry_run: bool,
}

pub(crate) fn run(
    command: &DeployCommand,
    selector: &BackendSelector,
    terminal: &Terminal,
) -> Result<Exit, Failure> {
    let DeployCommand::Build(args) = command else {
        return Err(Failure::usage(
            "HoloDeck does not deploy to a cloud; make an image with `holodeck deploy build`, \
             and deploy that with your cloud's own tools",
        ));
    };
    let project = super::load(&args.agent, terminal)?;
    project.require_variables(|path| matches!(path, "deployment.port" | "deployment.protocol"))?;
    let warnings = project.document().check(|check| {
        holodeck_runtime::validate(&project, selector, check);
        let ingest = IngestOptions::default();
        holodeck_runtime::unsupported(&project.agent, &ingest, check, |check, key, cause| {
            check.error(key, cause)
        });
    })?;
    for warning in project.warnings().iter().chain(&warnings) {
        terminal.warn(&warning.to_string());
    }

    let default = project.folder().join(".holodeck/deploy");
    let output = args.output.as_ref().unwrap_or(&default);
    let mut agent = AgentText::merged(&project, &LEFT_OUT)?;
    drop_mocks(&project, &mut agent, terminal);
    replace_env_files(&project, &mut agent, terminal)?;
    let needs = Needs::of(&project, &args.include, output, terminal)?;
    needs.files.refuse_secrets(&agent)?;
    let (yaml, hidden) = agent.to_yaml();
    for (path, name) in hidden {
        terminal.warn(&format!(
            "`{path}` holds a secret, so the image reads its whole value from {name}"
        ));
    }

    let elsewhere = (!cfg!(target_os = "linux")).then_some("holodeck");
    let holodeck_image = args.holodeck_image.as_deref().or(elsewhere);
    let dockerfile = dockerfile::text(&project, &needs, holodeck_image);
    let listed: String = needs
        .files
        .names()
        .map(|name| format!("  {name}\n"))
        .collect();
    if args.dry_run {
        return super::print(terminal, &format!("{dockerfile}\nFiles:\n{listed}"));
    }
    context::write(
        output,
        &needs.files,
        &yaml,
        &dockerfile,
        holodeck_image.is_none(),
    )?;

    let mut variables = needs.variables.clone();
    variables.extend(AgentText::variables_in(&yaml));
    let variables: String = variables.iter().map(|name| format!(" -e {name}")).collect();
    let tag = args
        .tag
        .clone()
        .unwrap_or_else(|| tag_of(&project.agent.name));
    let (folder, port) = (quoted(output), dockerfile::port(&project));
    let first = holodeck_image.map_or(String::new(), |image| {
        format!("  docker build -t {image} .    # once, in a checkout of HoloDeck\n")
    });
    super::report(
        terminal,
        &format!(
            "Wrote {folder}, with:\n\n{listed}\nNext:\n\n{first}  docker build -t {tag} {folder}\n  \
             docker run --rm -p {port}:{port} -e HOLODECK_SERVE_TOKEN{variables} {tag}\n"
        ),
    )
}

/// An image runs the real tools. Only a tool that has no code keeps the mocks that name it.
fn drop_mocks(project: &Project, agent: &mut AgentText, terminal: &Terminal) {
    let tools = project.agent.tools.iter();
    let unreal = Vec::from_iter(
        tools
            .filter(|tool| matches!(tool, Tool::Mock(_)))
            .map(Tool::name),
    );
    for name in &unreal {
        terminal.warn(&format!(
            "the tool `{name}` has no code, so in the image only the mocks with its name answer it"
        ));
    }
    for (index, mock) in project.agent.mocks.iter().enumerate().rev() {
        if !unreal.contains(&mock.tool.as_str()) {
            agent.remove_item("mocks", index);
            let tool = &mock.tool;
            terminal.warn(&format!(
                "the mocks of `{tool}` are left out: the image runs the real tools"
            ));
        }
    }
}

/// Each line of a server's `env_file` becomes a variable of the container.
fn replace_env_files(
    project: &Project,
    agent: &mut AgentText,
    terminal: &Terminal,
) -> Result<(), Failure> {
    for server in project
        .agent
        .mcp_servers()
        .filter(|it| it.env_file.is_some())
    {
        let (name, mut variables) = (&server.name, Vec::new());
        let all = server.launch_env(&project.base_dir, &project.env)?;
        let is_elsewhere = |key: &str| {
            server.env.contains_key(key) || key == "MCP_CONFIG" && server.config.is_some()
        };
        for key in all.keys().filter(|key| !is_elsewhere(key)) {
            let variable = format!("{name}_{key}").to_uppercase();
            let variable = variable.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            let path = format!("tools[name={name}].env.{key}");
            if key.contains('.') || !agent.set(&path, &format!("${{{variable}}}").into()) {
                return Err(Failure::usage(format!(
                    "`{key}` in the `env_file` of `{name}` cannot be passed on; move it to `env`"
                )));
            }
            variables.push(variable);
        }
        agent.remove(&format!("tools[name={name}].env_file"));
        let variables = variables.join(", ");
        terminal.warn(&format!(
            "the `env_file` of `{name}` is left out; the image reads {variables}"
        ));
    }
    Ok(())
}

fn tag_of(name: &str) -> String {
    match ascii_words(name, "-") {
        tag if tag.is_empty() => "agent".to_owned(),
        tag => tag.to_ascii_lowercase(),
    }
}

fn quoted(path: &Path) -> String {
    let text = path.to_string_lossy();
    shlex::try_quote(&text).map_or_else(|_| text.to_string(), Into::into)
}

fn image(text: &str) -> Result<String, &'static str> {
    let is_valid = text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "._-/:@".contains(c));
    let rule = "an image is named like shop, shop:1.2 or example.com/team/shop:1.2";
    is_valid.then(|| text.to_owned()).ok_or(rule)
}
