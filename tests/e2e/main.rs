//! The real binary, run in a scratch folder against servers on loopback.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "this is all test code")]

mod support;
