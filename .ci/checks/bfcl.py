"""Compares HoloDeck's verdicts on tool calls with those of BFCL's checker. bfcl.sh runs it."""

import copy
import importlib
import importlib.resources
import json
import random
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import scripted_model

Json = dict[str, Any]
Calls = list[tuple[str, Json]]

SETS = ["simple_python", "multiple", "parallel", "parallel_multiple"]
SETS += ["live_simple", "live_multiple", "live_parallel", "live_parallel_multiple"]
TYPES = {"dict": "object", "float": "number", "tuple": "array"}
# Among the values that BFCL accepts, this one says that the argument may be left out.
LEFT_OUT = ""
TOOLS_PER_AGENT = 12
TARGET = 0.99


@dataclass
class Question:
    id: str
    set: str
    functions: list[Json]
    expected: list[Json]

    def tools(self) -> Json:
        return {tool_name(it["name"]): parameters(it["parameters"]) for it in self.functions}


def questions() -> Iterator[Question]:
    data = importlib.resources.files("bfcl_eval") / "data"
    for name in SETS:
        asked, answered = (
            [json.loads(line) for line in (folder / f"BFCL_v4_{name}.json").read_text().splitlines()]
            for folder in [data, data / "possible_answer"]
        )
        for question, answer in zip(asked, answered, strict=True):
            yield Question(question["id"], name, question["function"], answer["ground_truth"])


# From BFCL's questions to an agent file.


def tool_name(name: str) -> str:
    return name.replace(".", "_")


def typed(schema: Json) -> Json:
    """The types alone, which is all of a schema that BFCL holds a call to."""
    kind = {} if schema["type"] == "any" else {"type": TYPES.get(schema["type"], schema["type"])}
    return kind | ({"items": typed(schema["items"])} if "items" in schema else {})


def parameters(schema: Json) -> Json:
    properties = {name: typed(it) for name, it in schema["properties"].items()}
    return {"type": "object", "properties": properties, "required": schema["required"], "additionalProperties": False}


def matcher(value: object) -> object:
    if isinstance(value, str):
        return {"fuzzy": value}
    if isinstance(value, list):
        return [matcher(item) for item in value]
    if isinstance(value, dict):
        return {key: one_of(it) if isinstance(it, list) else matcher(it) for key, it in value.items()}
    return value


def one_of(accepted: list[Any]) -> Json:
    choices = [matcher(value) for value in accepted if value != LEFT_OUT]
    if not choices:
        return {"absent": True}
    return {"optional": {"one_of": choices}} if LEFT_OUT in accepted else {"one_of": choices}


def rules(question: Question) -> Json:
    entries: Counter[str] = Counter()
    for call in question.expected:
        [(name, accepted)] = call.items()
        names = [*question.tools()[tool_name(name)]["properties"], *accepted]
        args = {key: one_of(accepted.get(key, [])) for key in names}
        entries[json.dumps({"name": tool_name(name), "args": args})] += 1
    expected = [json.loads(entry) | {"count": count} for entry, count in entries.items()]
    # One call could meet two entries that overlap.
    enough_calls = {"not": {"max_tool_calls": len(question.expected) - 1}}
    return {"expected_tools": expected, "no_other_calls": ["*"], "assert": [enough_calls]}


# Answers.


def pick(value: Any, rng: random.Random) -> Any:  # noqa: ANN401
    """One of the values that an expected value stands for."""
    if isinstance(value, list):
        return [pick(item, rng) for item in value]
    if isinstance(value, dict):
        chosen = {key: rng.choice(it or [LEFT_OUT]) if isinstance(it, list) else it for key, it in value.items()}
        return {key: pick(it, rng) for key, it in chosen.items() if it != LEFT_OUT}
    return value


def other_value(value: object, rng: random.Random) -> object:
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return value + rng.choice([-1, 1, 10])
    if isinstance(value, str):
        at = rng.randint(0, len(value))
        return value[:at] + rng.choice("qz7") + value[at + rng.randint(0, 1) :]
    if isinstance(value, list) and value:
        at = rng.randrange(len(value))
        return value[:at] + rng.choice([[], [other_value(value[at], rng)]]) + value[at + 1 :]
    if isinstance(value, dict) and value:
        key = rng.choice(list(value))
        return value | {key: other_value(value[key], rng)}
    return "other"


def other_type(value: object, rng: random.Random) -> object:
    return rng.choice([[value], 7 if isinstance(value, str) else json.dumps(value)])


def answers(question: Question) -> Iterator[tuple[str, Calls]]:
    """Each kind of answer that the question allows for. BFCL says which of them are right."""
    rng = random.Random(question.id)

    def right() -> Calls:
        calls = [(tool_name(name), pick(args, rng)) for call in question.expected for name, args in call.items()]
        return rng.sample(calls, len(calls))

    yield "right", right()
    upper = [(name, {k: v.upper() if isinstance(v, str) else v for k, v in args.items()}) for name, args in right()]
    yield "right, in capitals", upper
    for kind in ["wrong value", "wrong type", "missing argument"]:
        calls = right()
        if args := calls[0][1]:
            key = rng.choice(list(args))
            if kind == "missing argument":
                del args[key]
            else:
                args[key] = (other_value if kind == "wrong value" else other_type)(args[key], rng)
            yield kind, calls
    (name, args), *rest = calls = right()
    unused = [key for key in question.tools()[name]["properties"] if key not in args]
    yield "extra argument", [(name, args | {rng.choice([*unused, "zzz"]): "other"}), *rest]
    others = [it for it in question.tools() if it != name] or [name + "_v2"]
    yield "wrong name", [(rng.choice(others), args), *rest]
    yield "missing call", rest
    yield "extra call", [*calls, (rng.choice([name, *others]), {k: other_value(v, rng) for k, v in args.items()})]
    yield "doubled call", [*calls, (name, args)]
    if rest:
        yield "doubled in place of another", [*calls[:-1], (name, args)]


# The two verdicts.


def make_calls(last: scripted_model.Message) -> scripted_model.Answer:
    """Makes the calls that the input lists, and then says that it is done."""
    calls: Calls = json.loads(last["content"]) if last["role"] == "user" else []
    return calls or "Done."


def agents() -> list[tuple[Json, list[Question]]]:
    """Questions share an agent where their tools do not clash."""
    groups: list[tuple[Json, list[Question]]] = []
    for question in questions():
        own = question.tools()
        for tools, members in groups:
            if len(tools | own) <= TOOLS_PER_AGENT and all(tools.get(name, it) == it for name, it in own.items()):
                tools.update(own)
                members.append(question)
                break
        else:
            groups.append((own, [question]))
    return groups


def our_statuses(binary: str, url: str, tools: Json, cases: list[Json]) -> list[str]:
    agent = {
        "name": "bfcl",
        "model": {"provider": "openai", "name": "scripted", "endpoint": url},
        "instructions": {"inline": "Call the tools."},
        "tools": [{"type": "mock", "name": name, "description": name, "parameters": it} for name, it in tools.items()],
        "mocks": [{"tool": "*", "returns": "ok"}],
        "test_cases_file": "cases.jsonl",
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "agent.yaml").write_text(json.dumps(agent))
        Path(folder, "cases.jsonl").write_text("\n".join(map(json.dumps, cases)))
        command = [binary, "test", "-q", "--parallel-test-cases", "4", "--output", "run.json"]
        run = subprocess.run(command, cwd=folder, env={"HOME": folder}, capture_output=True, text=True, check=False)
        if run.returncode not in (0, 1, 4):
            sys.exit(run.stderr)
        return [result["status"] for result in json.loads(Path(folder, "run.json").read_text())["results"]]


def bfcl_accepts(question: Question, calls: Calls) -> bool:
    checker = importlib.import_module("bfcl_eval.eval_checker.ast_eval.ast_checker")
    output = [{name: copy.deepcopy(args)} for name, args in calls]
    verdict = checker.ast_checker(
        question.functions, output, question.expected, checker.Language.PYTHON, question.set, ""
    )
    return bool(verdict["valid"])


def main(binary: str) -> None:
    # This table of models imports every provider's SDK. The checker asks it only whether `.` becomes `_`.
    models: Any = SimpleNamespace(MODEL_CONFIG_MAPPING={"": SimpleNamespace(underscore_to_dot=True)})
    sys.modules["bfcl_eval.constants.model_config"] = models
    url = scripted_model.start(make_calls)

    def run(agent: tuple[Json, list[Question]]) -> list[tuple[tuple[Question, str, Calls], str]]:
        tools, members = agent
        trials = [(question, kind, calls) for question in members for kind, calls in answers(question)]
        cases = [{"name": f"{it.id} {kind}", "input": json.dumps(calls)} | rules(it) for it, kind, calls in trials]
        return list(zip(trials, our_statuses(binary, url, tools, cases), strict=True))

    rows: defaultdict[str, Counter[tuple[bool, bool]]] = defaultdict(Counter)
    with ThreadPoolExecutor(3) as pool:
        for (question, kind, calls), status in chain.from_iterable(pool.map(run, agents())):
            theirs, ours = bfcl_accepts(question, calls), status == "passed"
            if theirs != ours:
                print(f"{question.id}, {kind}: {status} here: {json.dumps(calls)}", file=sys.stderr)
            for row in [f"Set: {question.set}", f"Answer: {kind}", "Total"]:
                rows[row][theirs, ours] += 1

    print(f"{'':40}{'Both pass':>12}{'Neither':>12}{'Only BFCL':>12}{'Only ours':>12}{'Agree':>12}")
    for row, counts in sorted(rows.items()):
        cells = [counts[True, True], counts[False, False], counts[True, False], counts[False, True]]
        print(f"{row:40}{''.join(f'{cell:12}' for cell in cells)}{sum(cells[:2]) / sum(cells):12.2%}")
    total = rows["Total"]
    sys.exit(total[True, True] + total[False, False] < TARGET * total.total())


if __name__ == "__main__":
    main(sys.argv[1])
