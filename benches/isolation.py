"""What a fresh tool for each case costs, against `shared: true`. docs/figures.md has the results."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import scripted_model

ROUNDS = 3
MOST_MS = 20
COUNTER = "calls = []\ndef count():\n    calls.append(1)\n    return len(calls)\n"


def answer(delay: float, last: scripted_model.Message) -> scripted_model.Answer:
    """Calls the tool that the user names, and replies with its result."""
    time.sleep(delay)
    return str(last["content"]) if last["role"] == "tool" else [(last["content"], {})]


def ms_for_each(holodeck: Path, url: str, tool: dict[str, Any], name: str, cases: int) -> float:
    """The median wall time of a run of one case at a time, divided by its cases."""
    # A counter that has been called before fails the case.
    check = [{"equals": "1"}] if name == "count" and not tool["shared"] else []
    agent = {
        "name": "bench",
        "model": {"provider": "openai", "name": "scripted", "endpoint": url},
        "instructions": {"inline": "Help."},
        "tools": [tool],
        "test_cases": [
            {"name": f"{it}", "input": name, "expected_tools": [name], "assert": check} for it in range(cases)
        ],
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "agent.yaml").write_text(json.dumps(agent))
        Path(folder, "counter.py").write_text(COUNTER)
        times = []
        for _ in range(ROUNDS):
            started = time.perf_counter()
            command = [str(holodeck), "test", "--quiet", "--parallel-test-cases", "1"]
            subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
            times.append(time.perf_counter() - started)
    return statistics.median(times) * 1000 / cases


def main() -> None:
    built = Path(sys.argv[1]).resolve()
    script = os.environ["HOLODECK_TEST_MCP_NODE_MODULES"] + "/@modelcontextprotocol/server-memory/dist/index.js"
    python = {"type": "function", "name": "count", "description": "Counts", "file": "counter.py", "function": "count"}
    compiled = {"type": "mcp", "name": "shop", "command": str(built / "mcp-fixture")}
    memory = {"type": "mcp", "name": "shop", "command": os.environ["HOLODECK_TEST_MCP_NODE"], "args": [script]}
    rows: list[tuple[str, dict[str, Any], str, float, int, bool]] = [
        ("A Python function", python, "count", 0, 300, True),
        ("A compiled stdio server", compiled, "count", 0, 300, True),
        ("`server-memory`, on Node.js", memory, "read_graph", 0.5, 15, True),
        # No case is long enough for the next copy to start in.
        ("`server-memory`, on Node.js", memory, "read_graph", 0, 15, False),
    ]
    print("| Tool | Model | Shared | Fresh | Cost for each case | |\n|---|--:|--:|--:|--:|---|")
    is_met = True
    for label, tool, name, delay, cases, has_target in rows:
        url = scripted_model.start(partial(answer, delay))
        shared, fresh = (
            ms_for_each(built / "holodeck", url, {**tool, "shared": it}, name, cases) for it in (True, False)
        )
        verdict = "no target" if not has_target else "met" if fresh - shared < MOST_MS else "missed"
        is_met &= verdict != "missed"
        print(
            f"| {label} | {delay * 1000:.0f} ms | {shared:.1f} ms | {fresh:.1f} ms | {fresh - shared:.1f} ms | {verdict} |"
        )
    sys.exit(not is_met)


if __name__ == "__main__":
    main()
