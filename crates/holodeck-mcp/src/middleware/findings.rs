//! What middleware learns while it runs, for whoever runs the chain.

use std::sync::Arc;

use parking_lot::Mutex;

use super::mock::Mocks;
use crate::{Context, McpError, RpcError};

/// The first failure that must outlast the request that met it.
#[derive(Default)]
pub(crate) struct Findings(Mutex<Option<McpError>>);

impl Findings {
    /// Notes the failure, and gives it as the answer to the request.
    pub(super) fn fail(&self, kind: fn(String) -> McpError, message: String) -> RpcError {
        self.0.lock().get_or_insert_with(|| kind(message.clone()));
        RpcError::fault(message)
    }

    pub(crate) fn take(&self) -> Result<(), McpError> {
        self.0.lock().take().map_or(Ok(()), Err)
    }
}

/// The `mock` steps that have been built.
#[derive(Clone, Default)]
pub(crate) struct MockSteps(Arc<Mutex<Vec<Arc<Mocks>>>>);

impl MockSteps {
    pub(super) fn add(&self, mocks: Arc<Mocks>) {
        self.0.lock().push(mocks);
    }

    /// Looks for a mock that names no tool, once the chain has been attached.
    pub(crate) async fn check_names(&self, cx: &Context) {
        let steps = self.0.lock().clone();
        for step in steps {
            step.check_early(cx).await;
        }
    }

    /// Warns, once, of each mock that has answered no call.
    pub(crate) fn report_idle(&self) {
        let steps = std::mem::take(&mut *self.0.lock());
        steps.iter().for_each(|step| step.report_idle());
    }
}
