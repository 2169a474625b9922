"""The embedded index beside Chroma: the same vectors and queries, with recall against exact search.

It fails unless the embedded index answers faster than Chroma, in process or as a server,
at no lower recall, and reopens in under a second.
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import chromadb
import numpy as np

CHUNKS = int(os.environ.get("INDEX_CHUNKS", "100000"))
QUERIES = 500
DIMENSIONS = 384
TOP_K = 10
CHUNKS_PER_FILE = 100
FILLER = " The quick brown fox jumps over the lazy dog." * 20
SETTINGS = chromadb.Settings(anonymized_telemetry=False)
AGENT = f"""
name: bench
model: {{provider: openai, name: unused}}
instructions: {{inline: Unused.}}
tools:
  - {{type: vectorstore, name: docs, description: All, source: docs, top_k: {TOP_K}, chunk_size: 256, chunk_overlap: 0}}
"""

Vectors = Any
Result = dict[str, Any]


def make_vectors() -> Vectors:
    """Unit vectors with topics, a shared direction and a falling spectrum. The last are the queries."""
    random = np.random.default_rng(1)
    count = CHUNKS + QUERIES
    spectrum = (np.arange(DIMENSIONS) + 10.0) ** -0.5

    def draw(rows: int) -> Vectors:
        return random.standard_normal((rows, DIMENSIONS), dtype=np.float32)

    fields, topics = draw(30), draw(CHUNKS // 100)
    topics += 0.6 * fields[random.integers(len(fields), size=len(topics))]
    vectors = topics[random.integers(len(topics), size=count)] + 1.2 * draw(count) + 0.5 * draw(1)
    rotation, _ = np.linalg.qr(draw(DIMENSIONS))
    vectors = (vectors * spectrum.astype(np.float32)) @ rotation
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype("<f4")


def holodeck(program: str, folder: Path, vectors: Vectors) -> Result:
    vectors.tofile(folder / "vectors.f32")
    (folder / "agent.yaml").write_text(AGENT)
    (folder / "docs").mkdir()
    for first in range(0, CHUNKS, CHUNKS_PER_FILE):
        text = "\n\n".join(f"{number}{FILLER}" for number in range(first, first + CHUNKS_PER_FILE))
        (folder / "docs" / f"{first}.md").write_text(text)
    command = [program, str(folder), str(DIMENSIONS), str(CHUNKS), str(len(vectors))]
    built, *again = (json.loads(subprocess.check_output(command)) for _ in range(4))
    reopened = sorted(again, key=lambda run: run["open"])[1]
    if (built["embedded"], reopened["embedded"]) != (CHUNKS, 0):
        sys.exit(f"embedded {built['embedded']} chunks, and {reopened['embedded']} on reopening")
    return {**reopened, "build": built["open"]}


def ask(collection: chromadb.Collection, queries: Vectors) -> Result:
    seconds, hits = [], []
    for query in [queries[0], *queries]:
        started = time.perf_counter()
        found = collection.query(query_embeddings=[query], n_results=TOP_K, include=["distances"])
        seconds.append(time.perf_counter() - started)
        hits.append([int(number) for number in found["ids"][0]])
    return {"seconds": seconds[1:], "hits": hits[1:]}


def chroma_in_process(folder: Path, vectors: Vectors) -> Result:
    client = chromadb.PersistentClient(folder, SETTINGS)
    started = time.perf_counter()
    collection = client.create_collection("docs", configuration={"hnsw": {"space": "cosine"}}, embedding_function=None)
    for first in range(0, CHUNKS, 5000):
        numbers = range(first, min(first + 5000, CHUNKS))
        collection.add(ids=[str(number) for number in numbers], embeddings=vectors[first : numbers.stop])
    build = time.perf_counter() - started
    result = ask(collection, vectors[CHUNKS:]) | {"build": build}
    client.close()
    return result


def chroma_server(folder: Path, vectors: Vectors) -> Result:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    program = Path(sys.executable).with_name("chroma")
    command = [str(program), "run", "--host", "127.0.0.1", "--port", str(port), "--path", str(folder)]
    environment = {"HOME": str(folder), "ANONYMIZED_TELEMETRY": "False"}
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as server:
        try:
            for _ in range(1200):
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            client = chromadb.HttpClient("127.0.0.1", port, settings=SETTINGS)
            return ask(client.get_collection("docs", embedding_function=None), vectors[CHUNKS:])
        finally:
            server.kill()


def main() -> None:
    os.environ["no_proxy"] = "127.0.0.1"
    vectors = make_vectors()
    scores = vectors[CHUNKS:] @ vectors[:CHUNKS].T
    exact = [set(np.argpartition(-row, TOP_K)[:TOP_K].tolist()) for row in scores]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        results = {
            "Chroma, in process": chroma_in_process(folder / "chroma", vectors),
            "Chroma, server": chroma_server(folder / "chroma", vectors),
            "Embedded index": holodeck(sys.argv[1], folder, vectors),
        }

    print(f"{CHUNKS} chunks, {QUERIES} queries, Chroma {chromadb.__version__}, load {os.getloadavg()[0]:.1f}")
    for name, result in results.items():
        result["median"], slow = np.percentile(result["seconds"], [50, 95]) * 1000
        pairs = zip(exact, result["hits"], strict=True)
        result["recall"] = np.mean([len(truth & set(hits)) / TOP_K for truth, hits in pairs])
        times = "".join(f", {key} {result[key]:.2f} s" for key in ("build", "open") if key in result)
        print(f"{name}: median {result['median']:.2f} ms, p95 {slow:.2f} ms, recall {result['recall']:.4f}{times}")
    ours = results.pop("Embedded index")
    if any(ours["median"] >= other["median"] or ours["recall"] < other["recall"] for other in results.values()):
        sys.exit("the embedded index is not faster than Chroma at no lower recall")
    if ours["open"] >= 1:
        sys.exit("the embedded index takes a second or more to reopen")


if __name__ == "__main__":
    main()
