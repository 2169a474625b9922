#!/usr/bin/env bash
# Installs the Claude CLI under "$PEERS", and runs benches/claude.rs.
set -euo pipefail
cd "$(dirname "$0")/.."

# shellcheck source=.ci/setup.sh
source .ci/setup.sh
# shellcheck source=.ci/peers/claude.sh
source .ci/peers/claude.sh

# This shares the build of the tests. Nearly all the time is the CLI's, so optimising would change little.
exec cargo test --workspace --bench claude
