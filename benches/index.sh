#!/usr/bin/env bash
# Builds the `index` bench of holodeck-knowledge, installs Chroma under "$PEERS", and runs benches/index.py.
# Only holodeck-knowledge and the text decoder are optimised, since all the work is done there.
set -euo pipefail
cd "$(dirname "$0")/.."

# shellcheck source=.ci/setup.sh
source .ci/setup.sh
# shellcheck source=.ci/peers/stores.sh
source .ci/peers/stores.sh

optimised=()
for package in holodeck-knowledge encoding_rs; do
    for setting in opt-level=3 debug=false debug-assertions=false overflow-checks=false; do
        optimised+=(--config "profile.dev.package.$package.$setting")
    done
done
program=$("${CARGO:-cargo}" build -p holodeck-knowledge --bench index "${optimised[@]}" \
    --message-format json-render-diagnostics |
    sed -n 's/.*"executable":"\([^"]*\)".*/\1/p')
exec "${HOLODECK_TEST_CHROMA%/*}/python" benches/index.py "$program"
