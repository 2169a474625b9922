# shellcheck shell=bash
# Installs the linters of GitHub workflows and Kubernetes manifests under "$PEERS", and exports
# where they are. actionlint runs shellcheck on a workflow's scripts.

export HOLODECK_TEST_ACTIONLINT="$PEERS/workflows-1/github/bin/actionlint"
export HOLODECK_TEST_KUBERNETES_VALIDATE="$PEERS/workflows-1/kubernetes/bin/kubernetes-validate"

if [ ! -f "$PEERS/workflows-1/installed" ]; then
    rm -rf "$PEERS/workflows-1"
    micromamba create --yes --quiet --prefix "$PEERS/workflows-1/github" --channel conda-forge \
        actionlint=1.7.12 shellcheck=0.11.0
    python3 -m venv "$PEERS/workflows-1/kubernetes"
    "$PEERS/workflows-1/kubernetes/bin/pip" install --quiet --disable-pip-version-check kubernetes-validate==1.37.0
    touch "$PEERS/workflows-1/installed"
fi
