//! Everyone who is told what belongs to no request.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use async_trait::async_trait;
use serde_json::Value;

use crate::sync::Lock;
use crate::{Client, Notification, Request, RpcError};

#[derive(Clone, Default)]
pub(super) struct Audience(Arc<Members>);

#[derive(Default)]
struct Members {
    next: AtomicU64,
    all: Lock<HashMap<u64, Arc<dyn Client>>>,
    /// The only client there can be, who may therefore be asked things.
    sole: Lock<Option<Arc<dyn Client>>>,
}

/// Leaves the audience when it is dropped.
pub(super) struct Seat(Audience, u64);

impl Audience {
    pub(super) fn join(&self, member: Arc<dyn Client>, is_sole: bool) -> Seat {
        let number = self.0.next.fetch_add(1, Ordering::Relaxed);
        if is_sole {
            *self.0.sole.lock() = Some(member.clone());
        }
        self.0.all.lock().insert(number, member);
        Seat(self.clone(), number)
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let members = &self.0.0;
        if let Some(member) = members.all.lock().remove(&self.1) {
            members.sole.lock().take_if(|sole| Arc::ptr_eq(sole, &member));
        }
    }
}

#[async_trait]
impl Client for Audience {
    fn notify(&self, notification: Notification) {
        let members: Vec<_> = self.0.all.lock().values().cloned().collect();
        members.iter().for_each(|member| member.notify(notification.clone()));
    }

    async fn request(&self, request: Request) -> Result<Value, RpcError> {
        let sole = self.0.sole.lock().clone();
        sole.ok_or_else(|| RpcError::method_not_found(&request.method))?.request(request).await
    }
}
