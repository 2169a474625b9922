//! `rate_limit`: a sliding window for each caller.

use std::collections::VecDeque;
use std::net::IpAddr;
use std::time::Duration;

use async_trait::async_trait;
use hashlink::LruCache;
use holodeck_core::agent::RateLimitMiddleware;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::patterns::Patterns;
use crate::caller::MAX_CLIENTS;
use crate::{Caller, Context, Middleware, Next, Request, RpcError, Server};

/// A session or an unchecked token is no identity here, since a client can take a new one.
#[derive(PartialEq, Eq, Hash)]
enum Who {
    Named(String),
    At(Option<IpAddr>),
}

pub(super) struct RateLimit {
    calls: usize,
    per: Duration,
    tools: Patterns,
    recent: Mutex<LruCache<Who, VecDeque<Instant>>>,
}

impl RateLimit {
    pub(super) fn new(config: &RateLimitMiddleware) -> Self {
        Self {
            calls: config.calls as usize,
            per: config.per.duration(),
            tools: Patterns::new(config.tools.as_deref().unwrap_or(&["*".to_owned()])),
            recent: Mutex::new(LruCache::new(MAX_CLIENTS)),
        }
    }

    fn count(&self, caller: &Caller) -> Result<(), RpcError> {
        let name = caller.name.clone();
        let who = name.map_or(Who::At(caller.address), Who::Named);
        let (mut recent, now) = (self.recent.lock(), Instant::now());
        let mut times = recent.remove(&who).unwrap_or_default();
        times.drain(..times.partition_point(|time| *time + self.per <= now));
        let oldest = times.front().filter(|_| times.len() >= self.calls);
        let wait = oldest.map(|oldest| *oldest + self.per - now);
        times.extend(wait.is_none().then_some(now));
        recent.insert(who, times);
        let Some(wait) = wait else { return Ok(()) };
        let (per, seconds) = (self.per.as_secs_f64(), wait.as_secs_f64().ceil());
        let limit = format!("Rate limit of {} calls in {per} s", self.calls);
        let message = format!("{limit} reached; try again in {seconds} s");
        Err(RpcError::new(RpcError::RATE_LIMITED, message)
            .with_data(json!({"retryAfterMs": wait.as_micros().div_ceil(1000) as u64})))
    }
}

#[async_trait]
impl Middleware for RateLimit {
    async fn handle_request(
        &self,
        request: Request,
        next: &Next,
        cx: &Context,
    ) -> Result<Value, RpcError> {
        if self.tools.match_call(&request, next, cx).await? {
            self.count(&cx.caller)?;
        }
        next.handle_request(request, cx).await
    }
}
