# shellcheck shell=bash
# Installs the Claude Code CLI under "$PEERS", and exports where it is.

claude_version=2.1.358

export HOLODECK_TEST_CLAUDE="$PEERS/claude-$claude_version/node_modules/.bin/claude"

if [ ! -f "$PEERS/claude-$claude_version/installed" ]; then
    npm install --silent --no-audit --no-fund --prefix "$PEERS/claude-$claude_version" \
        "@anthropic-ai/claude-code@$claude_version"
    touch "$PEERS/claude-$claude_version/installed"
fi
