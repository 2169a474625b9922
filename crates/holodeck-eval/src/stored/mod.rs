//! Runs read back from their files.
