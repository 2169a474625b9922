# shellcheck shell=bash
# What .ci/run and .ci/full share.

export PEERS="${PEERS:-${XDG_CACHE_HOME:-$HOME/.cache}/holodeck-ci}"
export CARGO_INCREMENTAL=0
mkdir -p "$PEERS"

step() {
    printf '\n==> [%dm%02ds] %s\n' $((SECONDS / 60)) $((SECONDS % 60)) "$1"
}
