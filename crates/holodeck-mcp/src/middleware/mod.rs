//! The middleware that a chain file or an agent file can name.

mod auth;
mod cache;
mod filter;
mod findings;
mod log;
mod mock;
mod patterns;
mod rate_limit;
mod recording;
mod redact;
mod rewrite;
mod script;
mod timeout;

use std::path::Path;
use std::sync::Arc;

use holodeck_core::agent::Middleware as Config;
use holodeck_core::{Checker, Document, Environment, Notices, Redactor};

pub(crate) use auth::TOKEN_VARIABLE;
pub(crate) use filter::ServerKeys;
pub use filter::{allow, deny};
pub(crate) use findings::{Findings, MockSteps};
pub use mock::mock;

use self::filter::Filter;
use self::patterns::Patterns;
use crate::{Chain, McpError, mcp_chain};

/// What configured middleware needs from around it.
#[derive(Clone)]
pub(crate) struct Setup<'a> {
    pub(crate) base_dir: &'a Path,
    pub(crate) notices: &'a Notices,
    /// What must not reach a log.
    pub(crate) secrets: Redactor,
    /// The chain is built only to be checked, so no file is created.
    pub(crate) dry_run: bool,
    pub(crate) findings: Arc<Findings>,
    pub(crate) mocks: MockSteps,
}

impl<'a> Setup<'a> {
    pub(crate) fn new(base_dir: &'a Path, notices: &'a Notices, secrets: Redactor) -> Self {
        Self { base_dir, notices, secrets, dry_run: false, findings: Arc::default(), mocks: MockSteps::default() }
    }
}

/// The steps that a request can reach: none after a `replay`.
pub(crate) fn reachable(steps: &[Config]) -> &[Config] {
    steps.iter().position(|step| matches!(step, Config::Replay(_))).map_or(steps, |last| &steps[..=last])
}

/// Whether no request gets past `steps`.
pub(crate) fn replays(steps: &[Config]) -> bool {
    matches!(reachable(steps).last(), Some(Config::Replay(_)))
}

/// The chain of the list at `key`. It may lack steps if `check` has been given an error.
pub(crate) fn build(key: &str, steps: &[Config], setup: &Setup<'_>, check: &mut Checker) -> Chain {
    let mut chain = mcp_chain();
    for (index, step) in steps.iter().enumerate().skip(reachable(steps).len()) {
        if matches!(step, Config::Auth(_) | Config::Record(_)) {
            check.item(key, index, |check| check.error("", "is never reached; put it before `replay`"));
        }
    }
    check.each(key, reachable(steps), |step, check| {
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
        Config::Mock(mocks) => {
            let step = mock::MockStep::new(mocks, setup.notices, &setup.findings, check);
            setup.mocks.add(step.0.clone());
            chain.then(step)
        }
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
        let document = Document::from_text(list, Path::new("<middleware>"), &Environment::from_process())?;
        document.require_variables(|_| true)?;
        let steps: Vec<Config> = document.parse()?;
        let mut warnings = document.check(|check| check.each("", &steps, Config::check))?;
        let setup = Setup::new(Path::new(""), notices, document.redactor().clone());
        let mut chain = mcp_chain();
        warnings.extend(document.check(|check| chain = build("", &steps, &setup, check))?);
        document.warnings().iter().chain(&warnings).for_each(|warning| notices.warn(warning.to_string()));
        Ok(chain)
    }
}

/// Knows the token of the caller too.
fn with_token(secrets: &Redactor, cx: &crate::Context) -> Redactor {
    let mut redactor = Redactor::new(cx.caller.token().map(|token| token.expose()));
    redactor.add(secrets);
    redactor
}

/// Knows the secrets among the variables of `env`.
pub(crate) fn secrets_of(env: &Environment) -> Redactor {
    Document::from_text("{}", Path::new(""), env).map(|document| document.redactor().clone()).unwrap_or_default()
}
