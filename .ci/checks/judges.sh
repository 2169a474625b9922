#!/usr/bin/env bash
# Measures the judges' prompts on a real model, against LLMBar's labels and a few of our own. It
# fails if the model cannot tell 30 days from 90, and only reports the rest.
#
#   JUDGE_PAIRS                    how many of the 20 held-out pairs to use
#   HOLODECK_TEST_BINARY           a program to run in place of the release binary, of any version
#   HOLODECK_TEST_LLMBAR           Dataset/LLMBar/Natural/dataset.json of princeton-nlp/LLMBar, if you have it
#   HOLODECK_TEST_REAL_MODEL_URL   a server that is already running, with HOLODECK_TEST_REAL_MODEL
set -euo pipefail
cd "$(dirname "$0")/../.."

# shellcheck source=.ci/setup.sh
source .ci/setup.sh

llmbar=${HOLODECK_TEST_LLMBAR:-$PEERS/llmbar-natural.json}
if [ ! -f "$llmbar" ]; then
    commit=900616bff90b6c6c8e1681f7d079250637c55992
    curl --fail --silent --show-error --location --remove-on-error --output "$llmbar" \
        "https://raw.githubusercontent.com/princeton-nlp/LLMBar/$commit/Dataset/LLMBar/Natural/dataset.json"
fi
echo "f7127b7aa78104cb8e03a2b1b3ac0077e95b125714dd441a8ee63666145a3375  $llmbar" | sha256sum --check --quiet

if [ -z "${HOLODECK_TEST_BINARY:-}" ]; then
    # shellcheck source=.ci/release.sh
    source .ci/release.sh
fi
if [ -z "${HOLODECK_TEST_REAL_MODEL_URL:-}" ]; then
    # shellcheck source=.ci/real-model.sh
    source .ci/real-model.sh
fi
PYTHONPATH=benches python3 .ci/checks/judges.py "$(realpath "${HOLODECK_TEST_BINARY:-$release/holodeck}")" "$llmbar" "$@"
