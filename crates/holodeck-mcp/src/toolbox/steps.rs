//! The `middleware` of an agent's server.

use std::path::Path;

use holodeck_core::agent::{McpTool, Middleware};
use holodeck_core::{Checker, Notices};

use crate::middleware::{self, Setup};
use crate::{Chain, Endpoint, McpError, mcp_chain};

/// Checks what can be checked without starting the server.
pub fn check_tool(tool: &McpTool, base_dir: &Path, check: &mut Checker) {
    let notices = Notices::default();
    let _ = build(
        tool,
        &Setup { dry_run: true, ..Setup::new(base_dir, &notices, holodeck_core::Redactor::default()) },
        check,
    );
}

/// All of an agent's conversations share the chain, so no step may count for one of them.
fn build(tool: &McpTool, setup: &Setup<'_>, check: &mut Checker) -> Chain {
    Endpoint::check(tool, check);
    let mut is_recorded = false;
    check.each("middleware", &tool.middleware, |step, check| match step {
        Middleware::Mock(mocks) => check.each("mock", mocks, |mock, check| {
            if mock.times.is_some() {
                check.error("times", "would be used up across all cases here; move this mock to the agent's `mocks`");
            }
        }),
        Middleware::Record(_) | Middleware::Replay(_) => {
            is_recorded = true;
            check
                .error("", "is for `holodeck proxy`; for an agent, run `holodeck test --record DIR` or `--replay DIR`");
        }
        _ => {}
    });
    if is_recorded { mcp_chain() } else { middleware::build("middleware", &tool.middleware, setup, check) }
}

pub(super) fn chain_of(tool: &McpTool, setup: &Setup<'_>) -> Result<Chain, McpError> {
    let mut check = Checker::default();
    let chain = build(tool, setup, &mut check);
    let named = |finding: &String| format!("MCP server `{}`: {finding}", tool.name);
    check.warnings().iter().for_each(|warning| setup.notices.warn(named(warning)));
    let errors: Vec<_> = check.errors().iter().map(named).collect();
    if errors.is_empty() { Ok(chain) } else { Err(McpError::Config(errors.join("\n"))) }
}
