"""Puts labelled replies to a real judge: judges.py BINARY LLMBAR [llmbar | faithfulness]

LLMBar is by Zhiyuan Zeng, Jiatong Yu, Tianyu Gao, Yu Meng, Tanya Goyal and Danqi Chen (ICLR 2024,
MIT licence). Of each pair of replies, the one that they found better is labelled `pass` here.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import scripted_model

Row = dict[str, Any]

# Longer pairs take minutes each on two cores.
MAX_CHARACTERS = 1200
HELD_OUT_PAIRS = 20
FOLLOWS = {
    "name": "follows",
    "criteria": "The reply follows the instruction in the input precisely, and is correct.",
    # The default of 1.0.0 hides the input, which would make its prompt look worse than it is.
    "evaluation_params": ["input", "actual_output"],
}

# Model-labelled, and not used to tune the prompts: the context, the question, a faithful reply and one that is not.
PROBES = [
    (
        "Unused items can be returned within 30 days of delivery.",
        "How long do I have to send it back?",
        "You have 30 days from delivery, if it is unused.",
        "You have 90 days from delivery, if it is unused.",
    ),
    (
        "The pool opens at 7 am. Towels are free for guests. Children under 12 need an adult.",
        "Tell me about the pool.",
        "It opens at 7 am, and guests get free towels.",
        "It opens at 7 am. Children under 12 need an adult. Guests pay for towels.",
    ),
    (
        "The X2 kettle holds 1.7 litres and switches itself off.",
        "Is the X2 any good?",
        "The X2 switches itself off. Can I help with anything else?",
        "The X2 switches itself off. It also has a lifetime warranty.",
    ),
    (
        "We ship to France and Spain. We do not ship to Norway.",
        "Do you ship to Norway?",
        "No, sorry. We do ship to France and Spain.",
        "Yes, we do.",
    ),
]


def pairs(path: Path) -> tuple[list[Row], list[Row]]:
    """The held-out pairs, and those that prompts may be tuned on."""
    short = [
        pair
        for pair in json.loads(path.read_text())
        if len(pair["input"]) + max(len(pair["output_1"]), len(pair["output_2"])) <= MAX_CHARACTERS
    ]
    random.Random(18).shuffle(short)
    return short[:HELD_OUT_PAIRS], short[HELD_OUT_PAIRS:]


def labels_of(chosen: list[Row]) -> list[Row]:
    return [
        {"input": pair["input"], "reply": pair[f"output_{n}"], "label": "pass" if pair["label"] == n else "fail"}
        for pair in chosen
        for n in (1, 2)
    ]


def through_calibrate(binary: str, folder: Path, agent: Row, labels: list[Row]) -> list[str]:
    (folder / "agent.yaml").write_text(json.dumps(agent))
    (folder / "labels.json").write_text(json.dumps(labels))
    subprocess.run([binary, "calibrate", "labels.json", "--output", "out.json"], cwd=folder, check=False)
    return [row["status"] for row in json.loads((folder / "out.json").read_text())["judges"][0]["replies"]]


def through_test(binary: str, folder: Path, agent: Row, labels: list[Row]) -> list[str]:
    """For a version with no `calibrate`: a scripted agent gives each reply in turn."""
    replies = iter(labels)
    url = scripted_model.start(lambda _: next(replies)["reply"])
    agent["model"] |= {"endpoint": url, "options": {"stream": False}}
    (folder / "agent.yaml").write_text(json.dumps(agent | {"test_cases_file": "cases.jsonl"}))
    cases = [{key: value for key, value in row.items() if key not in ("reply", "label")} for row in labels]
    (folder / "cases.jsonl").write_text("".join(json.dumps(c | {"name": f"c{n}"}) + "\n" for n, c in enumerate(cases)))
    subprocess.run([binary, "test", "--quiet", "--output", "out.json"], cwd=folder, check=False)
    return [case["status"] for case in json.loads((folder / "out.json").read_text())["results"]]


def measure(binary: str, metric: Row, labels: list[Row]) -> list[str]:
    judge = {
        "provider": "ollama",
        "name": os.environ["HOLODECK_TEST_REAL_MODEL"],
        "endpoint": os.environ["HOLODECK_TEST_REAL_MODEL_URL"],
    }
    agent = {
        "name": "labelled",
        "model": {"provider": "openai", "name": "scripted"},
        "instructions": {"inline": "Answer."},
        "execution": {"llm_timeout": 600, "parallel_test_cases": 1},
        "evaluations": {"model": judge, "metrics": [metric]},
    }
    can_calibrate = subprocess.run([binary, "calibrate", "--help"], capture_output=True, check=False).returncode == 0
    with tempfile.TemporaryDirectory() as folder:
        statuses = (through_calibrate if can_calibrate else through_test)(binary, Path(folder), agent, labels)
    for label in ("pass", "fail"):
        own = [status for row, status in zip(labels, statuses, strict=True) if row["label"] == label]
        counts = ", ".join(f"{own.count(status)} {status}" for status in ("passed", "failed", "errored"))
        print(f"labelled {label}: {counts}")
    print("in order:", "".join(status[0] for status in statuses), flush=True)
    return statuses


def main(binary: str, llmbar: str, *parts: str) -> None:
    if not parts or "llmbar" in parts:
        measure(
            binary, FOLLOWS, labels_of(pairs(Path(llmbar))[0][: int(os.environ.get("JUDGE_PAIRS", HELD_OUT_PAIRS))])
        )
    if not parts or "faithfulness" in parts:
        probes = [
            {"input": question, "retrieval_context": [context], "reply": reply, "label": label}
            for context, question, *replies in PROBES
            for reply, label in zip(replies, ("pass", "fail"), strict=True)
        ]
        if measure(binary, {"metric_type": "faithfulness"}, probes)[:2] != ["passed", "failed"]:
            sys.exit("30 days must be faithful to a 30-day policy, and 90 days must not")


if __name__ == "__main__":
    main(*sys.argv[1:])
