//! `holodeck proxy`. Nothing here writes to stdout, which may be the protocol's.

use std::ffi::OsString;
use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use clap::Args;
use holodeck_core::{CancellationToken, Environment, Notice, Notices};
use holodeck_eval::printable;
use holodeck_mcp::{HttpService, McpError, Proxy, ProxyOutput};

use crate::exit::{Exit, Failure};
use crate::signals::run_interruptible_on;
use crate::terminal::Terminal;

#[derive(Args)]
#[command(override_usage = "holodeck proxy [OPTIONS] <CHAIN.yaml>\n       holodeck proxy [OPTIONS] -- <COMMAND>...")]
pub(crate) struct ProxyArgs {
    /// The chain file: servers, and the middleware in front of them
    #[arg(value_name = "CHAIN.yaml", required_unless_present = "command", conflicts_with = "command")]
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
    let port = text.strip_prefix("localhost:").or_else(|| text.strip_prefix(':')).unwrap_or(text).parse::<u16>();
    let address = port.map(|port| (Ipv4Addr::LOCALHOST, port).into()).or_else(|_| text.parse());
    address.map_err(|_| "write a port such as 8000, or an address such as 127.0.0.1:8000")
}

pub(crate) fn run(args: ProxyArgs, terminal: &Terminal) -> Result<Exit, Failure> {
    let quiet = terminal.is_quiet();
    let say = move |line: &str| {
        if !quiet {
            write_line(line);
        }
    };
    // The terminal shows a warning once and only the first few, which suits a run that ends.
    let notices = Notices::new(|notice| {
        if let Notice::Warning(text) = notice {
            write_line(&format!("warning: {text}"));
        }
    });
    let variables = Environment::from_process();
    let (output, env) = (ProxyOutput::new(notices, say), variables.clone());
    if args.check {
        Proxy::check(&args.chain.unwrap_or_default(), env, &output).map_err(failure)?;
        say("the chain file is valid");
        return Ok(Exit::Success);
    }
    let proxy = match (&args.chain, args.command.split_first()) {
        (None, Some((program, rest))) => Proxy::command(program.clone(), rest, &env, &output),
        (chain, _) => Proxy::load(&chain.clone().unwrap_or_default(), env, &output).map_err(failure)?,
    };
    if let Some(address) = args.listen {
        check_exposure(address, &proxy, args.no_auth)?;
    }
    let exporting = crate::observe::for_proxy(&variables, terminal)?;
    let proxy = proxy.behind(holodeck_runtime::McpSpans::server(&exporting.telemetry));
    // For one client, handing messages between threads would only add to the delay.
    let runtime = match args.listen {
        Some(_) => tokio::runtime::Builder::new_multi_thread(),
        None => tokio::runtime::Builder::new_current_thread(),
    };
    run_interruptible_on(runtime, |stop| async move {
        let end = proxy.end();
        let served = match args.listen {
            Some(address) => listen(proxy, address, &args.allow_origin, &stop, say).await,
            None => proxy.stdio(stop.clone()).await,
        };
        end.report(served).map_err(failure)?;
        Ok(if stop.is_cancelled() { Exit::Interrupted } else { Exit::Success })
    })
}

fn check_exposure(address: SocketAddr, proxy: &Proxy, no_auth: bool) -> Result<(), Failure> {
    let is_loopback = address.ip().to_canonical().is_loopback();
    if no_auth && (is_loopback || proxy.has_auth) {
        let reason = if is_loopback { "the address is on loopback" } else { "the chain has an `auth` step" };
        write_line(&format!("warning: --no-auth has no effect: {reason}"));
    }
    if no_auth || is_loopback || proxy.has_auth {
        return Ok(());
    }
    let fix = "put an `auth` step in front of them all, or pass --no-auth";
    Err(Failure::new(Exit::Usage, format!("anyone who can reach {address} could use these servers; {fix}")))
}

async fn listen(
    proxy: Proxy,
    address: SocketAddr,
    origins: &[String],
    stop: &CancellationToken,
    say: impl Fn(&str),
) -> Result<(), McpError> {
    holodeck_mcp::allow_many_connections();
    let Some(service) = stop.run_until_cancelled(proxy.listen(address, stop.clone())).await else { return Ok(()) };
    let service = origins.iter().map(String::as_str).try_fold(service?, HttpService::allow_origin)?;
    say(&format!("listening on {}", service.url()));
    service.run().await
}

fn write_line(line: &str) {
    // There is nowhere left to report a failure to write to stderr.
    let _ = std::io::stderr().write_all(format!("{}\n", printable(line, true)).as_bytes());
}

fn failure(error: McpError) -> Failure {
    match error {
        McpError::Load(error) => error.into(),
        error => Failure::new(if error.is_config() { Exit::Usage } else { Exit::Aborted }, error),
    }
}
