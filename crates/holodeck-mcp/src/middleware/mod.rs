//! The middleware that a chain file or an agent file can name.

mod auth;
mod cache;
mod filter;

mod log;
mod mock;
mod patterns;
mod rate_limit;
mod recording;
mod redact;
mod rewrite;
#[cfg(feature = "scripts")]
mod script;
mod setup;
mod timeout;

use std::path::Path;

use holodeck_core::agent::Middleware as Config;
use holodeck_core::{Checker, Document, Environment, Notices};

pub(crate) use auth::TOKEN_VARIABLE;
pub(crate) use filter::ServerKeys;
pub use filter::{allow, deny};
pub use mock::mock;
pub(crate) use setup::Setup;

use self::filter::Filter;
use crate::{Chain, McpError, mcp_chain};

/// The steps that a request can reach: none after a `replay`.
pub(crate) fn reachable(steps: &[Config]) -> &[Config] {
    let mut runs = steps.split_inclusive(|step| matches!(step, Config::Replay(_)));
    runs.next().unwrap_or_default()
}

/// Whether no request gets past `steps`.
pub(crate) fn replays(steps: &[Config]) -> bool {
    matches!(reachable(steps).last(), Some(Config::Replay(_)))
}

/// The chain of the list at `key`. It may lack steps if `check` has been given an error.
pub(crate) fn build(key: &str, steps: &[Config], setup: &Setup, check: &mut Checker) -> Chain {
    let mut chain = mcp_chain();
    for (index, step) in steps.iter().enumerate().skip(reachable(steps).len()) {
        if matches!(step, Config::Auth(_) | Config::Record(_)) {
            let problem = "is never reached; put it before `replay`";
            check.item(key, index, |check| check.error("", problem));
        }
    }
    check.each(key, reachable(steps), |step, check| {
        let next = build_step(step, setup, check).unwrap_or_default();
        chain = std::mem::take(&mut chain).then(next);
    });
    chain
}

fn build_step(step: &Config, setup: &Setup, check: &mut Checker) -> Option<Chain> {
    let chain = mcp_chain();
    Some(match step {
        Config::Auth(callers) => chain.then(auth::Auth::new(callers, setup)),
        Config::Allow(tools) => chain.then(Filter::new("allow", tools, &setup.notices)),
        Config::Deny(tools) => chain.then(Filter::new("deny", tools, &setup.notices)),
        Config::Log(config) => chain.then(log::Log::new(config, setup, check)?),
        Config::Cache(config) => chain.then(cache::Cache::new(config)),
        Config::RateLimit(config) => chain.then(rate_limit::RateLimit::new(config)),
        Config::Timeout(limit) => chain.then(timeout::Timeout(limit.duration())),
        Config::Redact(config) => chain.then(redact::Redact::new(config, check)),
        Config::Rewrite(config) => chain.then(rewrite::Rewrite::new(config, &setup.notices)),
        #[cfg(feature = "scripts")]
        Config::Script(config) => chain.then(script::Script::new(config, setup, check)?),
        #[cfg(not(feature = "scripts"))]
        Config::Script(_) => {
            let cause = holodeck_core::error_text::not_built("scripts");
            check.error("script", format!("cannot run: {cause}"));
            return None;
        }
        Config::Mock(mocks) => chain.then(mock::Mocks::new(mocks, setup, check)),
        Config::Record(folder) => chain.then(recording::Record::new(folder, setup, check)),
        Config::Replay(folder) => chain.then(recording::Replay::new(folder, setup, check)?),
        _ => {
            check.error("", "is not known to this version of holodeck-mcp");
            return None;
        }
    })
}

impl Chain {
    /// The chain that a `middleware` list describes. `${VAR}` reads this process's variables,
    /// and paths start from the current folder. Its warnings go to `notices`, now and as it runs.
    pub fn from_yaml(list: &str, notices: &Notices) -> Result<Self, McpError> {
        let env = Environment::from_process();
        let document = Document::from_text(list, Path::new("<middleware>"), &env)?;
        document.require_variables(|_| true)?;
        let steps: Vec<Config> = document.parse()?;
        let mut warnings = document.check(|check| check.each("", &steps, Config::check))?;
        let setup = Setup::new(Path::new(""), notices, document.redactor());
        let mut chain = mcp_chain();
        warnings.extend(document.check(|check| chain = build("", &steps, &setup, check))?);
        for warning in document.warnings().iter().chain(&warnings) {
            notices.warn(warning.to_string());
        }
        Ok(chain)
    }
}
