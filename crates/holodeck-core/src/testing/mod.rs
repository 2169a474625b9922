//! The conformance suite that every backend passes.
//!
//! The suite decides what the model says, through a [`Script`]. You connect that script to
//! the far side of your backend (a loopback server, a fake token source) and the suite
//! checks everything in between.
//!
//! ```
//! use std::sync::Arc;
//!
//! use holodeck_core::testing::{ScriptedModel, check_backend};
//! use holodeck_core::{AgentBackend, ToolLoop};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() {
//! let result = check_backend(|script, config| async move {
//!     Arc::new(ToolLoop::new(ScriptedModel::new(script), &config)) as Arc<dyn AgentBackend>
//! });
//! result.await.unwrap();
//! # }
//! ```

mod scenarios;
mod script;
mod suite;

pub use script::{Answer, Script, ScriptedModel};
pub use suite::{Nonconformance, check_backend};
