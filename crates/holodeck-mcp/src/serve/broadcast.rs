//! Sends every client the notifications that belong to no request.

use std::sync::{Arc, Weak};

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::Value;

use crate::{Client, Notification, Request, RpcError};

/// A client stays in the broadcast for as long as this is held.
pub(super) type Membership = Arc<dyn Client>;

#[derive(Default)]
pub(super) struct Broadcast {
    members: Mutex<Vec<Weak<dyn Client>>>,
    /// The only client there can be, who may therefore be asked things.
    sole: Mutex<Option<Weak<dyn Client>>>,
}

impl Broadcast {
    pub(super) fn join(&self, client: impl Client, is_sole: bool) -> Membership {
        let member: Membership = Arc::new(client);
        if is_sole {
            *self.sole.lock() = Some(Arc::downgrade(&member));
        }
        let mut members = self.members.lock();
        if members.len() == members.capacity() {
            members.retain(|member| member.strong_count() > 0);
        }
        members.push(Arc::downgrade(&member));
        member
    }
}

#[async_trait]
impl Client for Broadcast {
    fn notify(&self, notification: Notification) {
        let members = self.members.lock().clone();
        for member in members.iter().filter_map(Weak::upgrade) {
            member.notify(notification.clone());
        }
    }

    async fn request(&self, request: Request) -> Result<Value, RpcError> {
        let sole = self.sole.lock().as_ref().and_then(Weak::upgrade);
        let sole = sole.ok_or_else(|| RpcError::method_not_found(&request.method))?;
        sole.request(request).await
    }
}
