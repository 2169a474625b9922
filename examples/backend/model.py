"""A model made of two rules: look up an order id, then repeat what was found."""

import json
import re
import sys

last = json.load(sys.stdin)["messages"][-1]
order = re.search(r"\b[A-Z]\d+\b", last["text"])
answer: dict[str, object]
if last["role"] == "tool":
    answer = {"text": f"Your order is {last['text']}."}
elif order:
    answer = {"tool_calls": [{"name": "lookup_order", "arguments": {"order_id": order[0]}}]}
else:
    answer = {"text": "Which order do you mean?"}
json.dump(answer, sys.stdout)
