#!/usr/bin/env bash
# Gives the same assertions and replies to promptfoo and, through `import`, to HoloDeck.
# HOLODECK_TEST_BINARY names a program to use in place of the release binary.
set -euo pipefail
cd "$(dirname "$0")/../.."

# shellcheck source=.ci/setup.sh
source .ci/setup.sh
# shellcheck source=benches/runner/promptfoo.sh
source benches/runner/promptfoo.sh

if [ -z "${HOLODECK_TEST_BINARY:-}" ]; then
    # shellcheck source=.ci/release.sh
    source .ci/release.sh
fi
PYTHONPATH=benches python3 .ci/checks/import_verdicts.py "$(realpath "${HOLODECK_TEST_BINARY:-$release/holodeck}")"
