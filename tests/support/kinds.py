"""A small task for each kind of program, the flags that search it, and a scripted model that suits it."""

import json
import random
from pathlib import Path
from typing import Any, NamedTuple

from scripted import CUES, INSTRUCTION, QUEUES, learner, luck, numbers_in, reasoner, text_of, worded_ticket

ADAPTIVE = ("--adaptive", "--embedder", "none")
STEP = ("--step", "lookup=tools.py:find")
STEPS = """
[[steps]]
name = "key"
instruction = "Give the number.\\n\\n{{input}}"
[[steps]]
name = "lookup"
[[steps]]
name = "queue"
instruction = "Name the queue.\\n\\nRecord: {{lookup}}"
"""
FIND = f"""
def find(fields):
    return "it is with " + {QUEUES}[int(fields["key"]) % 4] if fields["key"].isdecimal() else "not found"
"""
TOOLS = [{"name": "route", "parameters": {"type": "object", "properties": {"queue": {"type": "string"}}}}]


def last_number(request):
    return [0, *numbers_in(request)][-1]


def tags_of(number):
    return sorted(random.Random(number).sample(QUEUES, 1 + number % 2))


def tagged(number):
    words = " ".join(CUES[tag][number % 3] for tag in tags_of(number) if luck(number, tag) < 0.5)
    return {"input": f"ticket no{number} is about {words}", "output": tags_of(number)}


def answered(answer):
    return lambda number: worded_ticket(number) | {"output": answer(number)}


def order(number):
    return {"queue": QUEUES[number % 4], "count": number}


def chat(number):
    """In ShareGPT's form."""
    earlier = [("human", f"hello {number}"), ("gpt", "How can I help?")] * (number % 2)
    turns = [*earlier, ("human", worded_ticket(number)["input"]), ("gpt", QUEUES[number % 4])]
    return {"conversations": [{"from": role, "value": text} for role, text in turns]}


def call(number):
    return {"name": "route", "arguments": {"queue": QUEUES[number % 4]}}


def logged_call(number):
    asked = {"role": "user", "content": worded_ticket(number)["input"]}
    return {"messages": [asked, {"role": "assistant", "tool_calls": [call(number)]}], "tools": TOOLS}


def stepper(request):
    """Without examples, it wraps most keys in words that the function can't read."""
    if "Name the queue" in text_of(request):
        return next((queue for queue in QUEUES if queue in request.messages[-1].content), QUEUES[0])
    number = last_number(request)
    return str(number) if len(numbers_in(request)) > 1 or number % 5 == 1 else f"It is {number}."


class Kind(NamedTuple):
    row: Any  # From its number.
    model: Any
    flags: tuple = ()

    def write(self, folder, rows=60):
        """The task's folder."""
        (folder := Path(folder)).mkdir(parents=True)
        lines = (json.dumps(self.row(number)) + "\n" for number in range(rows))
        (folder / "rows.jsonl").write_text("".join(lines))
        prompts = STEPS if self.flags == STEP else f'instruction = "{INSTRUCTION}"'
        (folder / "task.toml").write_text(f'data = "rows.jsonl"\n{prompts}')
        if self.flags == STEP:
            (folder / "tools.py").write_text(FIND)
        return folder


KINDS = {
    "labels": Kind(worded_ticket, learner),
    "free labels": Kind(worded_ticket, learner, ("--constraint", "none")),
    "numbers": Kind(answered(str), lambda request: f"It is {last_number(request)}.", ("--metric", "number")),
    "json": Kind(answered(order), lambda request: json.dumps(order(last_number(request)))),
    "reasoning": Kind(worded_ticket, reasoner, ("--reasoning", "on")),
    "chats": Kind(chat, learner),
    "tools": Kind(logged_call, lambda request: f"<tool_call>{json.dumps(call(last_number(request)))}"),
    "adaptive": Kind(worded_ticket, learner, ADAPTIVE),
    "adaptive text": Kind(worded_ticket, learner, (*ADAPTIVE, "--metric", "f1")),
    "tags": Kind(tagged, lambda request: ", ".join(tags_of(last_number(request))), ADAPTIVE),
    "pipeline": Kind(worded_ticket, stepper, STEP),
}
