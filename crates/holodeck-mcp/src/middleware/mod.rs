//! The middleware that a chain file or an agent file can name.

mod auth;
mod cache;
mod filter;
mod log;
mod patterns;
mod rate_limit;
mod redact;
mod rewrite;
mod script;
mod timeout;

use std::path::Path;

use holodeck_core::agent::Middleware as Config;
use holodeck_core::{Checker, Document, Environment, Notices, Redactor};

pub(crate) use auth::TOKEN_VARIABLE;
pub(crate) use filter::ServerKeys;
pub use filter::{allow, deny};

use self::filter::Filter;
use self::patterns::Patterns;
use crate::{Chain, McpError, mcp_chain};

/// What configured middleware needs from around it.
#[derive(Clone)]
pub(crate) struct Setup<'a> {
    pub(crate) base_dir: &'a Path,
    pub(crate) notices: &'a Notices,
    /// What must not reach a log.
    pub(crate) secrets: Vec<Redactor>,
    /// The chain is built only to be checked, so no file is created.
    pub(crate) dry_run: bool,
}

/// The chain of the list at `key`. It may lack steps if `check` has been given an error.
pub(crate) fn build(key: &str, steps: &[Config], setup: &Setup<'_>, check: &mut Checker) -> Chain {
    let mut chain = mcp_chain();
    check.each(key, steps, |step, check| {
        let next = build_step(step, setup, check).unwrap_or_default();
        chain = std::mem::take(&mut chain).then(next);
    });
    chain
}

fn build_step(step: &Config, setup: &Setup<'_>, check: &mut Checker) -> Option<Chain> {
    let chain = mcp_chain();
    Some(match step {
        Config::Auth(callers) => chain.then(auth::Auth::new(callers, setup)),
        Config::Allow(tools) => chain.then(Filter::new("allow", true, Patterns::new(tools), setup.notices)),
        Config::Deny(tools) => chain.then(Filter::new("deny", false, Patterns::new(tools), setup.notices)),
        Config::Log(config) => chain.then(log::Log::new(config, setup, check)?),
        Config::Cache(config) => chain.then(cache::Cache::new(config)),
        Config::RateLimit(config) => chain.then(rate_limit::RateLimit::new(config)),
        Config::Timeout(limit) => chain.then(timeout::Timeout(limit.duration())),
        Config::Redact(config) => chain.then(redact::Redact::new(config, check)),
        Config::Rewrite(config) => chain.then(rewrite::Rewrite::new(config, setup.notices)),
        Config::Script(config) => chain.then(script::Script::new(config, setup, check)?),
        _ => {
            check.error("", "is not known to this version of holodeck-mcp");
            return None;
        }
    })
}

impl Chain {
    /// The chain that a `middleware` list describes. `${VAR}` reads this process's variables,
    /// and paths start from the current folder.
    pub fn from_yaml(list: &str) -> Result<Self, McpError> {
        let document = Document::from_text(list, Path::new("<middleware>"), &Environment::from_process())?;
        document.require_variables(|_| true)?;
        let steps: Vec<Config> = document.parse()?;
        document.check(|check| check.each("", &steps, Config::check))?;
        let secrets = vec![document.redactor().clone()];
        let setup = Setup { base_dir: Path::new(""), notices: &Notices::default(), secrets, dry_run: false };
        let mut chain = mcp_chain();
        document.check(|check| chain = build("", &steps, &setup, check))?;
        Ok(chain)
    }
}

/// Knows the secrets among the variables of `env`.
pub(crate) fn secrets_of(env: &Environment) -> Redactor {
    Document::from_text("{}", Path::new(""), env).map(|document| document.redactor().clone()).unwrap_or_default()
}
