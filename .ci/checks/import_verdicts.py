"""Fails if an imported case passes a reply that promptfoo fails, or if the two agree on under 99%."""

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import scripted_model

LEAST_AGREEMENT = 0.99
REPLIES = [
    *("Paris", "paris", "PARIS.", " Paris ", "Paris\n", "It is Paris, France.", "Lyon\nParis", "Par\u200bis"),
    *("it's 42", "it’s ４２", "42", "42.0", "٤٢", "a-b", "a‑b", "a\u00a0b c", "one two three four", "Straße"),
    *("STRASSE", "İstanbul", "istanbul", "café", "cafe\u0301", "😀", "x😀y", r"say \"Paris\"", "Paris%2C%20France"),
    *('{"a": 1}', '{"a": 1.0}', '{"a": "1"}', '{"a": 1, "b": null}', '{"a": 1} ok', '```json\n{"a": 1}\n```'),
    *("[1, 2]", "{'a': 1}", '{"a": 1,}', "null", "true", '"Paris"', '{"a": 2, "a": 1}'),
]
TEXTS = ["Paris", "it's", "42", 42, "a-b", "a b", "straße", "istanbul", "café", "Paris, France", "😀"]
PATTERNS = [
    *("^Paris$", r"\d+", r"^\w+$", r"\bcaf\b", r"a\sb", "^.$", "x.y", "^[^P]+$", "Par(?=is)", "(?<!Par)is"),
    *(r"(\w)\1", "^Lyon.Paris$", r"\S+\s\S+", "[0-9]{2}$", r"Paris\.?$"),
]
LISTS = [["Paris", "France"], "paris, 42", ["it's", "42"]]
SCHEMA = {"type": "object", "required": ["a"], "properties": {"a": {"type": "integer"}}, "additionalProperties": False}
VALUES: dict[str, list[Any]] = {
    "contains": TEXTS,
    "icontains": TEXTS,
    "equals": [*TEXTS, {"a": 1}, [1, 2]],
    "starts-with": ["Par", "it's", "{", "a b"],
    "regex": PATTERNS,
    "contains-any": LISTS,
    "contains-all": LISTS,
    "icontains-any": LISTS,
    "icontains-all": LISTS,
    "is-json": [None, SCHEMA],
    "word-count": [1, {"min": 2}, {"min": 2, "max": 3}],
}


def answer(last: scripted_model.Message) -> scripted_model.Answer:
    """Answers `reply N` with that reply."""
    return REPLIES[int(last["content"].split()[1])]


def assertions() -> list[dict[str, Any]]:
    """The `assert` and `threshold` keys of each test."""
    single = [
        {"type": prefix + kind} | ({} if value is None else {"value": value})
        for kind, values in VALUES.items()
        for value in values
        for prefix in ("", "not-")
    ]
    pair = [{"type": "contains", "value": "Paris"}, {"type": "contains", "value": "France", "weight": 2}]
    weighed: list[dict[str, Any]] = [{"assert": pair, "threshold": threshold} for threshold in (0.3, 0.5, 0.9)]
    sets = [{"assert": [{"type": "assert-set", **keys}]} for keys in [{"assert": pair}, *weighed]]
    return [*({"assert": [it]} for it in single), *weighed, *sets]


def main() -> None:
    holodeck = sys.argv[1]
    pairs = [(keys, number) for keys in assertions() for number in range(len(REPLIES))]
    tests = [{"description": str(at), "vars": {"n": number}, **keys} for at, (keys, number) in enumerate(pairs)]
    provider = {"id": "openai:chat:scripted", "config": {"apiBaseUrl": scripted_model.start(answer)}}
    with tempfile.TemporaryDirectory() as folder:
        env = {"HOME": folder, "PATH": os.environ["PATH"], "OPENAI_API_KEY": "none"}
        env |= {f"PROMPTFOO_DISABLE_{it}": "1" for it in ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION")}

        def run(codes: set[int], *words: str) -> None:
            done = subprocess.run(words, check=False, cwd=folder, env=env, capture_output=True, text=True, timeout=1200)
            if done.returncode not in codes:
                sys.exit(f"`{' '.join(words)}` exited {done.returncode}:\n{done.stdout}{done.stderr}")

        config = {"prompts": ["reply {{n}}"], "providers": [provider], "tests": tests}
        Path(folder, "promptfooconfig.yaml").write_text(json.dumps(config, ensure_ascii=False))
        flags = ("--no-cache", "--no-write", "--no-table", "--no-progress-bar", "--max-concurrency=16")
        run({100}, os.environ["NODE"], os.environ["PROMPTFOO"], "eval", *flags, "--output=theirs.json")
        run({0}, holodeck, "import")
        run({1, 4}, holodeck, "test", "--output=ours.json")
        theirs = json.loads(Path(folder, "theirs.json").read_text())["results"]["results"]
        ours = json.loads(Path(folder, "ours.json").read_text())["results"]

    passes = {it["testCase"]["description"]: it["success"] for it in theirs}
    statuses = {it["test_name"]: it["status"] for it in ours}
    counts: Counter[str] = Counter()
    for at, (keys, number) in enumerate(pairs):
        status, has_passed = statuses[str(at)], passes[str(at)]
        if status == "skipped":
            counts["skipped"] += 1
        elif (status == "passed") == has_passed:
            counts["both pass" if has_passed else "neither passes"] += 1
        else:
            kind = "only promptfoo passes" if has_passed else "only HoloDeck passes"
            counts[kind] += 1
            print(f"{kind} ({status}): {json.dumps(keys, ensure_ascii=False)} on {REPLIES[number]!r}")
    agreement = (counts["both pass"] + counts["neither passes"]) / (len(pairs) - counts["skipped"])
    print(f"Of {len(pairs)} tests: {dict(counts)}. They agree on {agreement:.2%} of those that ran.")
    if counts["only HoloDeck passes"] or agreement < LEAST_AGREEMENT:
        sys.exit(1)


if __name__ == "__main__":
    main()
