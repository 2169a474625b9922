//! Runs as pages: one report in a file, or all saved runs from a server.
//!
//! Both are the page in `page/`, which reads a run as the JSON lines of `lines`.

mod document;
mod lines;
mod report;
mod runs;
mod server;

pub use report::HtmlReport;
pub use server::Viewer;
