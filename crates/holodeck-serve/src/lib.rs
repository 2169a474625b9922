//! Serves an agent over HTTP.
