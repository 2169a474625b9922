# shellcheck shell=bash
# Installs the reference implementations of BLEU and ROUGE under "$PEERS", and exports their Python.

export HOLODECK_TEST_METRICS_PYTHON="$PEERS/metrics-1/bin/python"

if [ ! -f "$PEERS/metrics-1/installed" ]; then
    python3 -m venv "$PEERS/metrics-1"
    "$HOLODECK_TEST_METRICS_PYTHON" -m pip install --quiet --disable-pip-version-check rouge-score==0.1.2 sacrebleu==2.6.0
    touch "$PEERS/metrics-1/installed"
fi
