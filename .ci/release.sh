# shellcheck shell=bash
# Builds the release binary and the programs that measure it, and sets $release to their folder.

cargo build --locked --release -p holodeck-cli -p holodeck-benches
release="${CARGO_TARGET_DIR:-target}/release"
export release
