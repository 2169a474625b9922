# shellcheck shell=bash
# Installs Chroma, and PostgreSQL with pgvector, under "$PEERS", and exports where they are.

chroma_version=1.5.9
pgvector_version=0.8.1

export HOLODECK_TEST_CHROMA="$PEERS/chroma-$chroma_version/bin/chroma"
export HOLODECK_TEST_POSTGRES="$PEERS/pgvector-$pgvector_version"
if [ "$(id -u)" = 0 ]; then
    # PostgreSQL then runs as `nobody`, who cannot read root's home, and it cannot be moved.
    HOLODECK_TEST_POSTGRES="/var/cache/holodeck-ci/pgvector-$pgvector_version"
fi

if [ ! -x "$HOLODECK_TEST_CHROMA" ]; then
    python3 -m venv "$PEERS/chroma-$chroma_version"
    "$PEERS/chroma-$chroma_version/bin/pip" install --quiet --no-compile "chromadb==$chroma_version"
fi

if [ ! -x "$HOLODECK_TEST_POSTGRES/bin/postgres" ]; then
    micromamba create --yes --quiet --prefix "$HOLODECK_TEST_POSTGRES" \
        --channel conda-forge "pgvector=$pgvector_version" "postgresql=18"
fi
