#!/usr/bin/env bash
# Fuzzes each of HoloDeck's own parsers for FUZZ_SECONDS (default 60); name targets to run only
# those. It needs a C++ compiler. An input that fails is kept in fuzz/artifacts/TARGET/, and
# `FUZZ_TARGET=TARGET cargo run -p holodeck-fuzz FILE` reads it again.
set -euo pipefail
cd "$(dirname "$0")/../.."

# shellcheck source=.ci/setup.sh
source .ci/setup.sh

if [ ! -x "$PEERS/cargo-fuzz/bin/cargo-fuzz" ]; then
    cargo install --debug --locked cargo-fuzz --root "$PEERS/cargo-fuzz"
fi
export PATH="$PEERS/cargo-fuzz/bin:$PATH"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
known=$(python3 fuzz/seeds.py "$scratch")
read -ra targets <<<"${*:-$known}"

# A short run spends most of its time building.
export CARGO_PROFILE_RELEASE_OPT_LEVEL=1 CARGO_PROFILE_RELEASE_STRIP=false
# The sanitizers need a nightly compiler, and these parsers have no unsafe code.
options=(--sanitizer none --codegen-units 16 --strip-dead-code=true)
cargo fuzz build "${options[@]}" parsers

failed=()
for target in "${targets[@]}"; do
    if [ ! -d "$scratch/$target" ]; then
        echo "There is no target named $target. The targets are: $known" >&2
        exit 2
    fi
    mkdir -p "fuzz/corpus/$target" "fuzz/artifacts/$target"
    if FUZZ_TARGET="$target" TMPDIR="$scratch" cargo fuzz run "${options[@]}" parsers \
        "fuzz/corpus/$target" "$scratch/$target" -- -dict="$scratch/$target.dict" \
        -max_total_time="${FUZZ_SECONDS:-60}" -max_len=16384 -timeout=30 -print_final_stats=1 \
        -artifact_prefix="fuzz/artifacts/$target/" >"$scratch/log" 2>&1; then
        echo "$target: $(awk '/number_of_executed_units/ {print $2}' "$scratch/log") inputs"
    else
        tail -n 60 "$scratch/log"
        failed+=("$target")
    fi
done

if [ ${#failed[@]} -gt 0 ]; then
    echo "These targets failed: ${failed[*]}"
    exit 1
fi
