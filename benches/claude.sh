#!/usr/bin/env bash
# Installs the Claude CLI under "$PEERS", and runs benches/claude.rs.
set -euo pipefail
cd "$(dirname "$0")/.."

# shellcheck source=.ci/setup.sh
source .ci/setup.sh
# shellcheck source=.ci/peers/claude.sh
source .ci/peers/claude.sh

exec cargo bench -p holodeck-tests --bench claude --profile dev
