# shellcheck shell=bash
# Installs Prometheus under "$PEERS", and exports where it is.

prometheus_version=2.34.0

export HOLODECK_TEST_PROMETHEUS="$PEERS/prometheus-$prometheus_version/bin/prometheus"

if [ ! -x "$HOLODECK_TEST_PROMETHEUS" ]; then
    micromamba create --yes --quiet --prefix "$PEERS/prometheus-$prometheus_version" \
        --channel conda-forge "prometheus=$prometheus_version"
fi
