#!/usr/bin/env bash
# Runs benches/viewer.cjs on the release binary, in Chromium.
set -euo pipefail
cd "$(dirname "$0")/.."

# shellcheck source=.ci/setup.sh
source .ci/setup.sh
# shellcheck source=.ci/peers/chromium.sh
source .ci/peers/chromium.sh
# shellcheck source=.ci/release.sh
source .ci/release.sh
exec node benches/viewer.cjs "$(realpath "$release/holodeck")"
