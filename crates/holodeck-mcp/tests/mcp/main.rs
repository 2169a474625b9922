//! Tests of the client, the chain and the proxy.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

#[cfg(unix)]
mod lifecycle;
mod real_servers;
mod support;
mod toolbox;
