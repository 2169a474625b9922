# shellcheck shell=bash
# Installs SciPy under "$PEERS", and exports its Python.

export HOLODECK_TEST_SCIPY_PYTHON="$PEERS/scipy-1/bin/python"

if [ ! -f "$PEERS/scipy-1/installed" ]; then
    python3 -m venv "$PEERS/scipy-1"
    "$HOLODECK_TEST_SCIPY_PYTHON" -m pip install --quiet --disable-pip-version-check scipy==1.16.2
    touch "$PEERS/scipy-1/installed"
fi
