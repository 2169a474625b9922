#!/usr/bin/env bash
# Installs llama.cpp and Ollama under "$PEERS", and runs benches/local.py.
set -euo pipefail
cd "$(dirname "$0")/.."

# shellcheck source=.ci/setup.sh
source .ci/setup.sh
# shellcheck source=.ci/peers/ollama.sh
source .ci/peers/ollama.sh

llama_version=9222
llama="$PEERS/llama.cpp-$llama_version"
if [ ! -x "$llama/bin/llama-bench" ]; then
    micromamba create --yes --quiet --prefix "$llama" --channel conda-forge "llama.cpp=$llama_version=cpu*"
fi

model=HuggingFaceTB/SmolLM2-360M-Instruct
ollama_download "$model" config.json tokenizer.json tokenizer_config.json model.safetensors

# This shares the build of the tests, in which the engine is fully optimised too.
"${CARGO:-cargo}" build --locked --workspace --example speed
exec python3 benches/local.py "${CARGO_TARGET_DIR:-target}/debug/examples/speed" "$llama/bin" \
    "$HOLODECK_TEST_OLLAMA" "$PEERS/${model#*/}"
