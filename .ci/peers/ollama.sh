# shellcheck shell=bash
# Installs Ollama and a small model under "$PEERS", and exports where they are.

ollama_version=0.24.0
ollama_model=HuggingFaceTB/SmolLM2-135M-Instruct

export HOLODECK_TEST_OLLAMA="$PEERS/ollama-$ollama_version/bin/ollama"
export HOLODECK_TEST_OLLAMA_MODEL="$PEERS/${ollama_model#*/}"

if [ ! -x "$HOLODECK_TEST_OLLAMA" ]; then
    micromamba create --yes --quiet --prefix "$PEERS/ollama-$ollama_version" \
        --channel conda-forge "ollama=$ollama_version=cpu*"
fi

mkdir -p "$HOLODECK_TEST_OLLAMA_MODEL"
for file in config.json tokenizer.json tokenizer_config.json model.safetensors; do
    if [ ! -f "$HOLODECK_TEST_OLLAMA_MODEL/$file" ]; then
        # Renamed once whole, so that a broken download is not taken for the file.
        curl --fail --location --silent --show-error --retry 3 --output "$PEERS/$file.part" \
            "https://huggingface.co/$ollama_model/resolve/main/$file"
        mv "$PEERS/$file.part" "$HOLODECK_TEST_OLLAMA_MODEL/$file"
    fi
done
