#!/usr/bin/env bash
# Runs tests/e2e/soak.rs with 10,000 cases on the release binary. Linux only.
# HOLODECK_TEST_BINARY names a program to soak in its place, and HOLODECK_TEST_SOAK_SEED other faults.
set -euo pipefail
cd "$(dirname "$0")/../.."

if [ -z "${HOLODECK_TEST_BINARY:-}" ]; then
    # shellcheck source=.ci/release.sh
    source .ci/release.sh
fi
binary=$(realpath "${HOLODECK_TEST_BINARY:-$release/holodeck}")

# Cargo passes when no test has that name; grep does not.
HOLODECK_TEST_BINARY=$binary HOLODECK_TEST_SOAK_CASES=10000 \
    cargo test --locked --workspace --test e2e -- soak:: --nocapture | grep '10000 cases'
