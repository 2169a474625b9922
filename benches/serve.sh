#!/usr/bin/env bash
# Runs benches/serve.rs on an optimised build.
set -euo pipefail
cd "$(dirname "$0")/.."

# The benchmark holds both ends of a thousand connections.
ulimit -n 8192
exec cargo bench -p holodeck-tests --bench serve
