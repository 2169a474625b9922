#!/usr/bin/env bash
# Builds the proxy, installs FastMCP under "$PEERS", and runs benches/proxy.py.
set -euo pipefail
cd "$(dirname "$0")/.."

fastmcp_version=4.2.10
python="${PEERS:-${XDG_CACHE_HOME:-$HOME/.cache}/holodeck-ci}/fastmcp-$fastmcp_version/bin/python"
if ! "$python" -c 'import fastmcp' 2>/dev/null; then
    python3 -m venv "${python%/bin/python}"
    "$python" -m pip install --quiet "fastmcp==$fastmcp_version"
fi

# shellcheck source=.ci/release.sh
source .ci/release.sh
cargo build --locked --release -p holodeck-cli -p holodeck-benches -p holodeck-mcp-fixtures
exec "$python" benches/proxy.py "$release/holodeck" "$release/mcp-fixture"
