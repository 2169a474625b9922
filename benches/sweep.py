"""What the runs of a sweep cost, against as many plain cases. docs/figures.md has the results."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import scripted_model

ROUNDS = 3
RUNS_OF_A_CASE = 9
MOST_RATIO = 2
MOST_MB = 100


def answer(last: scripted_model.Message) -> scripted_model.Answer:
    """Looks the order up, and says that it has shipped whatever the answer, so each fault is a finding."""
    return "It has shipped." if last["role"] == "tool" else [("lookup", {"id": last["content"]})]


def case(number: int) -> dict[str, Any]:
    order = f"A{number}"
    return {
        "name": order,
        "input": order,
        "mocks": [{"tool": "lookup", "returns": {"order": order, "status": "shipped"}}],
        "expected_tools": ["lookup"],
        "assert": [{"icontains": "shipped"}],
    }


def measure(holodeck: Path, url: str, cases: int, words: list[str], says: str) -> tuple[float, float]:
    """The median CPU seconds and peak megabytes of a command, whose output must have `says`."""
    agent = {
        "name": "bench",
        "model": {"provider": "openai", "name": "scripted", "endpoint": url},
        "instructions": {"inline": "Help."},
        "tools": [{"type": "mock", "name": "lookup", "description": "Looks", "parameters": {"id": "string"}}],
        "test_cases_file": "cases.jsonl",
    }
    rounds = []
    for _ in range(ROUNDS):
        with tempfile.TemporaryDirectory() as folder, Path(folder, "out").open("w+") as out:
            Path(folder, "agent.yaml").write_text(json.dumps(agent))
            with Path(folder, "cases.jsonl").open("w") as rows:
                rows.writelines(json.dumps(case(it)) + "\n" for it in range(cases))
            child = subprocess.Popen([holodeck, *words], cwd=folder, stdout=out)
            _, child.returncode, usage = os.wait4(child.pid, 0)
            out.seek(0)
            if not any(says in line for line in out):
                sys.exit(f"`holodeck {' '.join(words)}` did not say: {says}")
            rounds.append((usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024))
    return statistics.median(it[0] for it in rounds), statistics.median(it[1] for it in rounds)


def main() -> None:
    holodeck, runs = Path(sys.argv[1]).resolve(), int(sys.argv[2]) if sys.argv[2:] else 10_000
    url = scripted_model.start(answer)
    cases = -(-runs // RUNS_OF_A_CASE)
    plain = measure(holodeck, url, runs, ["test"], f"{runs}/{runs} passed")
    swept = measure(holodeck, url, cases, ["sweep", "--sample", str(runs)], f" findings in {runs} runs")
    print("| Command | CPU | Memory |\n|---|--:|--:|")
    for label, (cpu, memory) in [(f"`test`, {runs:,} cases", plain), (f"`sweep`, {runs:,} runs", swept)]:
        print(f"| {label} | {cpu:.2f} s | {memory:.0f} MB |")
    is_met = swept[0] <= MOST_RATIO * plain[0] and swept[1] < MOST_MB
    print(f"\nThe sweep takes {swept[0] / plain[0]:.2f} times the CPU: {'met' if is_met else 'missed'}")
    sys.exit(not is_met)


if __name__ == "__main__":
    main()
