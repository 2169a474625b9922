#!/usr/bin/env bash
# Installs promptfoo under "$PEERS", and runs benches/runner/ on the release binary.
set -euo pipefail
cd "$(dirname "$0")/.."

# shellcheck source=.ci/setup.sh
source .ci/setup.sh
# shellcheck source=.ci/peers/mcp.sh
source .ci/peers/mcp.sh

promptfoo_version=0.126.0
folder="$PEERS/promptfoo-$promptfoo_version"
export NODE="$HOLODECK_TEST_MCP_NODE" PROMPTFOO="$folder/node_modules/.bin/promptfoo"
if [ ! -f "$folder/installed" ]; then
    PATH="${NODE%/*}:$PATH" npm install --prefix "$folder" --no-audit --no-fund --ignore-scripts --loglevel error \
        "promptfoo@$promptfoo_version"
    touch "$folder/installed"
fi

# shellcheck source=.ci/release.sh
source .ci/release.sh
exec "$release/bench-runner"
