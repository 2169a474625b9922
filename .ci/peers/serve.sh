# shellcheck shell=bash
# Installs the clients of `holodeck serve` under "$PEERS", and exports where they are: the
# official OpenAI and AG-UI packages, and Schemathesis. They run on the Node.js of mcp.sh.

# shellcheck source=.ci/peers/mcp.sh
source "$(dirname "${BASH_SOURCE[0]}")/mcp.sh"

serve_packages=(@ag-ui/client@1.0.5 openai@7.79.0)
schemathesis_version=4.32.5

export HOLODECK_TEST_SERVE_NODE_MODULES="$PEERS/serve-npm/node_modules"
export HOLODECK_TEST_SCHEMATHESIS="$PEERS/schemathesis-$schemathesis_version/bin/schemathesis"

if [ "$(cat "$PEERS/serve-npm/installed" 2>/dev/null)" != "${serve_packages[*]}" ]; then
    PATH="${HOLODECK_TEST_MCP_NODE%/*}:$PATH" npm install --prefix "$PEERS/serve-npm" \
        --no-audit --no-fund --ignore-scripts --loglevel error "${serve_packages[@]}" &&
        echo "${serve_packages[*]}" >"$PEERS/serve-npm/installed"
fi

if [ ! -x "$HOLODECK_TEST_SCHEMATHESIS" ]; then
    python3 -m venv "$PEERS/schemathesis-$schemathesis_version"
    "$PEERS/schemathesis-$schemathesis_version/bin/pip" install --quiet "schemathesis==$schemathesis_version"
fi
