//! Sends every client the notifications that belong to no request.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::Value;

use crate::{Client, Notification, Request, RpcError};

#[derive(Clone, Default)]
pub(super) struct Broadcast(Arc<Members>);

#[derive(Default)]
struct Members {
    next: AtomicU64,
    all: Mutex<HashMap<u64, Arc<dyn Client>>>,
    /// The only client there can be, who may therefore be asked things.
    sole: Mutex<Option<Arc<dyn Client>>>,
}

/// Leaves the broadcast when it is dropped.
pub(super) struct Membership(Broadcast, u64);

impl Broadcast {
    pub(super) fn join(&self, member: Arc<dyn Client>, is_sole: bool) -> Membership {
        let number = self.0.next.fetch_add(1, Ordering::Relaxed);
        if is_sole {
            *self.0.sole.lock() = Some(member.clone());
        }
        self.0.all.lock().insert(number, member);
        Membership(self.clone(), number)
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        let members = &self.0.0;
        if let Some(member) = members.all.lock().remove(&self.1) {
            members.sole.lock().take_if(|sole| Arc::ptr_eq(sole, &member));
        }
    }
}

#[async_trait]
impl Client for Broadcast {
    fn notify(&self, notification: Notification) {
        let members: Vec<_> = self.0.all.lock().values().cloned().collect();
        members.iter().for_each(|member| member.notify(notification.clone()));
    }

    async fn request(&self, request: Request) -> Result<Value, RpcError> {
        let sole = self.0.sole.lock().clone();
        sole.ok_or_else(|| RpcError::method_not_found(&request.method))?.request(request).await
    }
}
