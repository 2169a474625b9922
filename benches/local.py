"""The embedded model beside llama.cpp and Ollama, on the same weights at 8 bits. benches/local.sh runs it."""

import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

LEAST_RATIO = 0.8
PROMPT_TOKENS, REPLY_TOKENS, ROUNDS = 256, 32, 4
THREADS = len(os.sched_getaffinity(0))


class Speed(NamedTuple):
    prompt: float
    decode: float


def middle(speeds: list[Speed]) -> Speed:
    return Speed(median(speed.prompt for speed in speeds), median(speed.decode for speed in speeds))


def output(*command: str | Path, env: dict[str, str] | None = None) -> str:
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=900, check=False)
    if done.returncode != 0:
        sys.exit(f"{command[0]} failed:\n{done.stderr}")
    return done.stdout


def holodeck(example: Path, model: Path, scratch: Path) -> Speed:
    lines = output(example, model, env={"HF_HOME": str(scratch)})
    rounds = re.findall(r"prompt: \d+ tokens, ([\d.]+)/s; decode: \d+ tokens, ([\d.]+)/s", lines)
    return middle([Speed(float(prompt), float(decode)) for prompt, decode in rounds])


def llama_cpp(programs: Path, weights: Path) -> Speed:
    sizes = f"-t {THREADS} -p {PROMPT_TOKENS} -n {REPLY_TOKENS} -r {ROUNDS} -o json".split()
    rows = json.loads(output(programs / "llama-bench", "-m", weights, *sizes))
    return Speed(*(median(row["samples_ts"]) for row in rows))


class Ollama:
    def __init__(self, program: Path, home: Path) -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.host = f"127.0.0.1:{free.getsockname()[1]}"
        self.program, self.home = program, home
        self.env = {"HOME": str(home), "OLLAMA_HOST": self.host, "OLLAMA_NO_CLOUD": "1"}

    def ask(self, route: str, body: object = None) -> Any:  # noqa: ANN401
        data = None if body is None else json.dumps(body).encode()
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://{self.host}/api/{route}", data, timeout=300) as response:
            return json.load(response)

    @contextmanager
    def running(self) -> Iterator[None]:
        quiet = subprocess.DEVNULL
        with subprocess.Popen([self.program, "serve"], env=self.env, stdout=quiet, stderr=quiet) as server:
            try:
                for _ in range(300):
                    try:
                        self.ask("version")
                        break
                    except OSError:
                        time.sleep(0.1)
                yield
            finally:
                server.terminate()

    def quantise(self, model: Path) -> Path:
        """Imports the model as Q8_0, and gives the GGUF file."""
        (self.home / "Modelfile").write_text(f"FROM {model}\n")
        output(self.program, "create", "bench", "--quantize", "q8_0", "-f", self.home / "Modelfile", env=self.env)
        found = re.search(r"^FROM (/.*)$", self.ask("show", {"model": "bench"})["modelfile"], re.MULTILINE)
        assert found, "Ollama names the file of its weights"
        return Path(found[1])

    def speed(self) -> Speed:
        options = {"num_thread": THREADS, "num_predict": REPLY_TOKENS, "temperature": 0}
        speeds = []
        for number in range(ROUNDS):
            # The number keeps one round from reusing another's prompt.
            prompt = f"{number}. " + "The ship sailed on through the night. " * (PROMPT_TOKENS // 8)
            body = {"model": "bench", "prompt": prompt, "raw": True, "stream": False, "options": options}
            done = self.ask("generate", body)
            speeds.append(
                Speed(*(done[f"{it}_count"] / done[f"{it}_duration"] * 1e9 for it in ["prompt_eval", "eval"]))
            )
        return middle(speeds)


def main() -> int:
    example, llama, ollama_program, model = map(Path, sys.argv[1:])
    with tempfile.TemporaryDirectory() as scratch:
        ollama = Ollama(ollama_program, Path(scratch))
        with ollama.running():
            weights = ollama.quantise(model)
            others = {"Ollama": ollama.speed()}
        others["llama.cpp"] = llama_cpp(llama, weights)
        ours = holodeck(example, model, Path(scratch))

    print(f"Tokens a second on {THREADS} cores\n")
    print("| Engine | Prompt | Decode | HoloDeck against it |\n|---|--:|--:|--:|")
    print(f"| HoloDeck | {ours.prompt:.0f} | {ours.decode:.0f} | |")
    ratios = {name: Speed(ours.prompt / it.prompt, ours.decode / it.decode) for name, it in others.items()}
    for name, it in others.items():
        print(f"| {name} | {it.prompt:.0f} | {it.decode:.0f} | {ratios[name].prompt:.2f}, {ratios[name].decode:.2f} |")
    return 0 if min(ratios["llama.cpp"]) >= LEAST_RATIO else 1


if __name__ == "__main__":
    sys.exit(main())
