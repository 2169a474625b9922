#!/usr/bin/env bash
# Runs the `limits` tests on the release binary, and shows what each refusal cost. Each must come
# within 5 s, and that of a bomb or an endless stream in under 300 MB, and that of too many cases
# in under 150 MB. Linux only.
# HOLODECK_TEST_BINARY names a program to measure in place of the release binary.
set -euo pipefail
cd "$(dirname "$0")/../.."

if [ -z "${HOLODECK_TEST_BINARY:-}" ]; then
    # shellcheck source=.ci/release.sh
    source .ci/release.sh
fi
binary=$(realpath "${HOLODECK_TEST_BINARY:-$release/holodeck}")
costs=$(mktemp)
trap 'rm -f "$costs"' EXIT

status=0
HOLODECK_TEST_BINARY=$binary HOLODECK_TEST_COSTS=$costs \
    cargo test --locked --workspace --test e2e -- limits:: --test-threads 1 || status=1

sort "$costs" | awk -F '\t' '
    BEGIN { printf "%-50s %8s %6s\n", "Refusal", "Seconds", "MB" }
    {
        missed = $2 > 5 || ($1 ~ /^(bomb|stream):/ && $3 >= 300) || ($1 ~ /^count:/ && $3 >= 150)
        misses += missed
        printf "%-50s %8.2f %6d%s\n", $1, $2, $3, (missed ? "  MISSED" : "")
    }
    END { exit (misses > 0 || NR == 0) }' || status=1
exit "$status"
