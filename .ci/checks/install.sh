#!/usr/bin/env bash
# A new user's first hour, with an empty HOME and outside the checkout: install the last commit
# from a git URL, then `init`, `test`, `doctor`, `chat` and `serve` on the embedded model.
# HOLODECK_TEST_BINARY names a program to try in place of the installed one.
set -euo pipefail
cd "$(dirname "$0")/../.."

# shellcheck source=.ci/setup.sh
source .ci/setup.sh

checkout=$PWD
scratch=$(mktemp -d)
server=
trap 'if [ -n "$server" ]; then kill "$server" 2>/dev/null || true; fi; rm -rf "$scratch"' EXIT
home=$scratch/home
mkdir -p "$home/.cargo/bin"

if [ -n "${HOLODECK_TEST_BINARY:-}" ]; then
    step "Use $HOLODECK_TEST_BINARY, and install nothing"
    cp "$HOLODECK_TEST_BINARY" "$home/.cargo/bin/holodeck"
else
    target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
    # The toolchain and its registry stay those of the machine.
    toolchain=(CARGO_HOME="${CARGO_HOME:-$HOME/.cargo}" RUSTUP_HOME="${RUSTUP_HOME:-$HOME/.rustup}")
    cargo_install() {
        (cd "$home" && env HOME="$home" "${toolchain[@]}" cargo install --locked --target-dir "$target" "$@")
    }
    step "Install from a git URL"
    # Cargo would take the checkout's build of our crates for that of the commit.
    for crate in crates/*; do
        cargo clean --quiet --release --target-dir "$target" --package "${crate#crates/}"
    done
    git init --quiet --bare --initial-branch main "$scratch/holodeck.git"
    git -C "$scratch/holodeck.git" fetch --quiet --update-shallow "$checkout" HEAD:main
    cargo_install --root "$home/.cargo" --git "file://$scratch/holodeck.git" holodeck-cli

    step "Install from the path"
    cargo_install --root "$scratch/from-path" --path "$checkout/crates/holodeck-cli"
    "$scratch/from-path/bin/holodeck" --version
fi

# No key and no cached model: only what it takes to reach the model hub.
user=(env -i HOME="$home" PATH="$home/.cargo/bin:/usr/bin:/bin")
for name in $(compgen -e); do
    case $name in
    HF_ENDPOINT | HF_HUB_*_TIMEOUT | HF_HUB_DISABLE_XET | SSL_* | *_PROXY | *_proxy) user+=("$name=${!name}") ;;
    esac
done

# Shows its input, and fails unless that has the text.
expect() {
    local output
    output=$(cat)
    echo "$output"
    grep -qF -- "$1" <<<"$output" || { echo "Expected: $1" >&2 && return 1; }
}

step "init"
cd "$home"
"${user[@]}" holodeck init </dev/null
cd my-agent

step "test"
"${user[@]}" timeout 1200 holodeck test --strict | expect "3/3 passed"

step "doctor"
"${user[@]}" holodeck doctor

step "chat"
echo "What is your name?" | "${user[@]}" timeout 300 holodeck chat | expect Robin

step "serve"
port=$(python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
"${user[@]}" holodeck serve --protocol rest --port "$port" &
server=$!
request=(curl --silent --fail --noproxy '*' --max-time 300)
for _ in $(seq 120); do
    sleep 0.5
    kill -0 "$server"
    if "${request[@]}" --output /dev/null "http://127.0.0.1:$port/ready"; then break; fi
done
"${request[@]}" --show-error --header 'content-type: application/json' --data '{"message": "What is your name?"}' \
    "http://127.0.0.1:$port/agent/my-agent/chat" | expect Robin
kill "$server"
wait "$server"
server=

step "All of it works"
