"""Writes embeddings.json, the vectors that sentence-transformers gives for a few texts.

pip install sentence-transformers
python embeddings.py [MODEL] > embeddings.json
"""

import json
import sys

import sentence_transformers

TEXTS = [
    "How do I get my money back?",
    "Refunds are paid within 14 days of a return.",
    "",
    "  Ünïcödé, CAFÉ;\tnaïve 東京 Привет 🦀\r\n$1,299.50 (e-mail: a_b@example.com)  ",
    "[CLS] special [SEP] tokens [PAD] in [MASK] text " + "x" * 120,
    # Longer than the model reads.
    " ".join(f"Order {number} left the depot on day {number * 7 % 31}." for number in range(60)),
]


def main() -> None:
    """Prints one text and its vector on each line."""
    name = sys.argv[1] if len(sys.argv) > 1 else "sentence-transformers/all-MiniLM-L6-v2"
    vectors = sentence_transformers.SentenceTransformer(name, device="cpu").encode(TEXTS).tolist()
    rows = [[text, [round(value, 7) for value in vector]] for text, vector in zip(TEXTS, vectors, strict=True)]
    lines = ",\n".join(json.dumps(row, separators=(",", ":")) for row in rows)
    print(f'{{"model": "{name}", "version": "{sentence_transformers.__version__}", "vectors": [\n{lines}\n]}}')


if __name__ == "__main__":
    main()
