# shellcheck shell=bash
# Finds Chromium or installs Debian's, installs the library that drives it under "$PEERS", and
# exports where they are.

playwright_version=1.64.1

if [ -z "${HOLODECK_TEST_CHROMIUM:-}" ] && ! command -v chromium >/dev/null; then
    as_root=()
    [ "$(id -u)" = 0 ] || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" apt-get install --yes -qq --no-install-recommends chromium fonts-dejavu-core
fi

HOLODECK_TEST_CHROMIUM="${HOLODECK_TEST_CHROMIUM:-$(command -v chromium)}"
export HOLODECK_TEST_CHROMIUM
export HOLODECK_TEST_PLAYWRIGHT="$PEERS/playwright-$playwright_version/node_modules/playwright-core"

if [ ! -f "$PEERS/playwright-$playwright_version/installed" ]; then
    npm install --silent --no-audit --no-fund --ignore-scripts --prefix "$PEERS/playwright-$playwright_version" \
        "playwright-core@$playwright_version" &&
        touch "$PEERS/playwright-$playwright_version/installed"
fi
