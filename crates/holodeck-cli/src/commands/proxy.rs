//! `holodeck proxy`. Nothing here writes to stdout, which may be the protocol's.

use std::ffi::OsString;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use clap::Args;
use holodeck_core::{CancellationToken, Environment, Notice, Notices};
use holodeck_mcp::{HttpService, McpError, Proxy, ProxyOutput};

use crate::exit::{Exit, Failure};
use crate::signals::run_interruptible_on;
use crate::terminal::Terminal;

const EXIT_CODES: &str = "\
Exit codes:
    0  the input ended, or --check found no error
    2  bad configuration or usage
    3  a server, the port or a recording was unavailable
  130  stopped by a signal";

#[derive(Args)]
#[command(
    after_help = EXIT_CODES,
    override_usage = "holodeck proxy [OPTIONS] <CHAIN.yaml>\n       holodeck proxy [OPTIONS] -- <COMMAND>..."
)]
pub(crate) struct ProxyArgs {
    /// The chain file: servers, and the middleware in front of them
    #[arg(
        value_name = "CHAIN.yaml",
        required_unless_present = "command",
        conflicts_with = "command"
    )]
    chain: Option<PathBuf>,
    /// A server to run with no middleware, in place of a chain file
    #[arg(last = true)]
    command: Vec<OsString>,
    /// Serve Streamable HTTP, not stdio: PORT (on loopback) or IP:PORT
    #[arg(long, value_name = "ADDR", value_parser = address, num_args = 0..=1, default_missing_value = "8000")]
    listen: Option<SocketAddr>,
    /// Admit web pages of this origin; may be repeated
    #[arg(long, value_name = "ORIGIN", requires = "listen")]
    allow_origin: Vec<String>,
    /// Listen beyond loopback although the chain has no `auth` step
    #[arg(long, requires = "listen")]
    no_auth: bool,
    /// Check the chain file; start and create nothing
    #[arg(long, conflicts_with_all = ["command", "listen"])]
    check: bool,
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let port = text.strip_prefix("localhost:").or(text.strip_prefix(':'));
    let address = match port.unwrap_or(text).parse::<u16>() {
        Ok(port) => Ok((Ipv4Addr::LOCALHOST, port).into()),
        Err(_) => text.parse(),
    };
    address.map_err(|_| "write a port such as 8000, or an address such as 127.0.0.1:8000")
}

pub(crate) fn run(args: ProxyArgs, terminal: &Terminal) -> Result<Exit, Failure> {
    let (shown, warned) = (terminal.clone(), terminal.clone());
    // The terminal shows a warning once and only the first few, which suits a run that ends.
    let notices = Notices::new(move |notice| {
        if let Notice::Warning(text) = notice {
            warned.log(&format!("warning: {text}"));
        }
    });
    let variables = Environment::from_process();
    let output = ProxyOutput::new(notices, move |line: &str| shown.status(line));
    let (chain, env) = (args.chain.clone().unwrap_or_default(), variables.clone());
    if args.check {
        Proxy::check(&chain, env, &output).map_err(failure)?;
        terminal.status("the chain file is valid");
        return Ok(Exit::Success);
    }
    let proxy = match (&args.chain, args.command.split_first()) {
        (None, Some((program, rest))) => Proxy::command(program.clone(), rest, &env, &output),
        _ => Proxy::load(&chain, env, &output).map_err(failure)?,
    };
    if let Some(address) = args.listen {
        check_exposure(address, &proxy, args.no_auth, terminal)?;
    }
    let exporting = crate::observe::for_proxy(&variables, terminal)?;
    let proxy = proxy.behind(holodeck_runtime::McpSpans::server(&exporting.telemetry));
    // For one client, handing messages between threads would only add to the delay.
    let runtime = match args.listen {
        Some(_) => tokio::runtime::Builder::new_multi_thread(),
        None => tokio::runtime::Builder::new_current_thread(),
    };
    let stopping =
        |_| terminal.status("stopping once the open calls have ended; signal again to stop now");
    run_interruptible_on(runtime, stopping, async |stop| {
        let end = proxy.end();
        let served = match args.listen {
            Some(address) => listen(proxy, address, &args.allow_origin, &stop, terminal).await,
            None => proxy.stdio(stop.clone()).await,
        };
        end.report(served).map_err(failure)?;
        Ok(if stop.is_cancelled() {
            Exit::Interrupted
        } else {
            Exit::Success
        })
    })
}

fn check_exposure(
    address: SocketAddr,
    proxy: &Proxy,
    no_auth: bool,
    terminal: &Terminal,
) -> Result<(), Failure> {
    let is_loopback = address.ip().to_canonical().is_loopback();
    if no_auth && (is_loopback || proxy.has_auth) {
        let reason = if is_loopback {
            "the address is on loopback"
        } else {
            "the chain has an `auth` step"
        };
        terminal.log(&format!("warning: --no-auth has no effect: {reason}"));
    }
    if no_auth || is_loopback || proxy.has_auth {
        return Ok(());
    }
    let fix = "put an `auth` step in front of them all, or pass --no-auth";
    Err(Failure::usage(format!(
        "anyone who can reach {address} could use these servers; {fix}"
    )))
}

async fn listen(
    proxy: Proxy,
    address: SocketAddr,
    origins: &[String],
    stop: &CancellationToken,
    terminal: &Terminal,
) -> Result<(), McpError> {
    holodeck_mcp::allow_many_connections();
    let listening = proxy.listen(address, stop.clone());
    let Some(service) = stop.run_until_cancelled(listening).await else {
        return Ok(());
    };
    let mut origins = origins.iter().map(String::as_str);
    let service = origins.try_fold(service?, HttpService::allow_origin)?;
    terminal.status(&format!("listening on {}", service.url()));
    service.run().await
}

fn failure(error: McpError) -> Failure {
    match error {
        McpError::Load(error) => error.into(),
        error if error.is_config() => Failure::usage(error),
        error => Failure::aborted(error),
    }
}
