//! What configured middleware needs from around it, and what it reports back.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use holodeck_core::{Notices, Redactor};
use parking_lot::Mutex;

use super::mock::Mocks;
use crate::mocking::Rules;
use crate::{Context, McpError, RpcError};

/// The rules of a `mock` step, which outlast the chain, and the step.
type MockStep = (Rules, Weak<Mocks>);

#[derive(Clone, Default)]
pub(crate) struct Setup {
    pub(crate) base_dir: PathBuf,
    pub(crate) notices: Notices,
    /// What must not reach a log.
    pub(crate) secrets: Redactor,
    /// The chain is built only to be checked, so no file is created.
    pub(crate) dry_run: bool,
    /// The first failure that must outlast the request that met it.
    failure: Arc<Mutex<Option<McpError>>>,
    pub(super) mocks: Arc<Mutex<Vec<MockStep>>>,
}

impl Setup {
    pub(crate) fn new(base_dir: &Path, notices: &Notices, secrets: &Redactor) -> Self {
        Self {
            base_dir: base_dir.to_owned(),
            notices: notices.clone(),
            secrets: secrets.clone(),
            ..Self::default()
        }
    }

    /// Knows the token of the caller too.
    pub(super) fn redactor(&self, cx: &Context) -> Redactor {
        let mut redactor = Redactor::new(cx.caller.token().map(|token| token.expose()));
        redactor.add(&self.secrets);
        redactor
    }

    /// Notes the failure, and gives it as the answer to the request.
    pub(super) fn fail(&self, kind: fn(String) -> McpError, message: String) -> RpcError {
        self.failure.lock().get_or_insert(kind(message.clone()));
        RpcError::fault(message)
    }

    pub(crate) fn take_failure(&self) -> Result<(), McpError> {
        self.failure.lock().take().map_or(Ok(()), Err)
    }

    /// Looks for a mock that names no tool, once the chain has been attached and ahead of the first
    /// client. An `auth` further in leaves that to the client.
    pub(crate) async fn check_mock_names(&self, cx: &Context) {
        let steps = self.mocks.lock().clone();
        for step in steps.iter().filter_map(|(_, step)| step.upgrade()) {
            if let Some(next) = step.next.get() {
                let _ = step.check_names(next, cx).await;
            }
        }
    }

    /// Warns, once, of each mock that has answered no call.
    pub(crate) fn report_idle_mocks(&self) {
        let steps = std::mem::take(&mut *self.mocks.lock());
        for (index, tool) in steps.iter().flat_map(|(rules, _)| rules.never_answered()) {
            let warning = format!("`mock[{index}]`, of `{tool}`, answered no call");
            self.notices.warn(warning);
        }
    }
}
