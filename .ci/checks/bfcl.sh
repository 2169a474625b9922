#!/usr/bin/env bash
# Puts right and wrong answers to BFCL's single-turn questions to HoloDeck and to BFCL's own checker,
# and fails unless the two agree on 99%. HOLODECK_TEST_BINARY names a program to use in place of
# the release binary.
set -euo pipefail
cd "$(dirname "$0")/../.."

# shellcheck source=.ci/setup.sh
source .ci/setup.sh

# Its dependencies are for calling models, which the checker does not do.
bfcl="$PEERS/bfcl-2026.3.23"
if [ ! -f "$bfcl/installed" ]; then
    python3 -m pip install --quiet --disable-pip-version-check --no-deps --upgrade --target "$bfcl" bfcl-eval==2026.3.23
    touch "$bfcl/installed"
fi

if [ -z "${HOLODECK_TEST_BINARY:-}" ]; then
    # shellcheck source=.ci/release.sh
    source .ci/release.sh
fi
PYTHONPATH="benches:$bfcl" python3 .ci/checks/bfcl.py "$(realpath "${HOLODECK_TEST_BINARY:-$release/holodeck}")"
