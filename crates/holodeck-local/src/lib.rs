//! A small instruction model and a sentence model that run inside the HoloDeck process: `provider: local`.
//!
//! ```
//! use holodeck_core::BackendSelector;
//! use holodeck_local::LocalFactory;
//!
//! let selector = BackendSelector::new().with("local", LocalFactory::default());
//! assert!(selector.factory("local").is_ok());
//! ```

mod bert;
mod chat;
mod embedder;
mod engine;
mod error;
mod factory;
mod files;
mod grammar;
mod hub;
mod kernels;
mod llama;
mod prompt;
mod sampler;
#[cfg(test)]
mod tiny_model;
mod tool_choice;
mod vocabulary;

pub use factory::LocalFactory;
