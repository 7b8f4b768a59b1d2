"""An export gives exactly what was scored, to a program that has only transformers."""

import itertools
import json
import re
import runpy
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import pytest
from scripted import learner, program_in, ticket, write_rows
from tiny import TEMPLATES, save_tiny_model
from transformers import AutoTokenizer

from see_local.engines.text.chat import ChatFormat
from see_local.program import MAIN, Columns, Decoding, Prompt, Row, ServerError, Static
from see_local.program.export import Export
from see_local.runs.folder import RunFolder
from see_local.runs.prompt_export import export_messages


def fill(exported, fields):
    """The substitution that the docs describe."""
    marks = re.compile(r"(\\?)\{\{(" + "|".join(map(re.escape, exported["variables"])) + r")\}\}")
    return [
        message | {"content": marks.sub(lambda m: m[0][1:] if m[1] else fields[m[2]], message["content"])}
        for message in exported["messages"]
    ]


def row(subject, body, answer="billing"):
    return Row((("subject", subject), ("body", body)), (answer,))


@pytest.mark.parametrize("template", [name for name in TEMPLATES if "clock" not in name])
def test_an_export_renders_to_the_tokens_that_were_scored(template, script, optimize, tmp_path):
    folder = save_tiny_model(tmp_path / "model", template)
    chat, tokenizer = ChatFormat.load(folder), AutoTokenizer.from_pretrained(folder)
    script(has_system_turn=chat.has_system_turn)
    rows = [
        {"subject": "Help", "body": each["input"], "output": each["output"]}
        for each in map(ticket, range(60))
    ]
    columns = ["--input-column", "subject", "--input-column", "body"]
    optimize("--max-time", "5s", *columns, task=write_rows(Path("rows.jsonl"), rows))
    manifest, own = RunFolder(Path("run")).manifest(), program_in()
    examples = (row("Footer", r"shows {{body}} and \{{subject}}"), row("Late", "{# y", "shipping"))
    new = row("{{body}}", r"C:\new {{subject}} {name}")
    framed = r"Not \{{body}} but:" + "\n\nBody:\n{{ BODY }}\n({{subject}}, again {{body}}) Queue?"
    formats = [("", "turns"), ("Answer:", "turns"), ("Output:", "message")]
    for text, (prefill, layout) in itertools.product(['Reply as {"sku":7}.', framed], formats):
        prompt = replace(Prompt.written(text), examples=examples, prefill=prefill, layout=layout)
        program = own.with_prompt(MAIN, prompt)
        exported = json.loads(json.dumps(export_messages(Export(program, manifest.columns), manifest)))
        opening = [{"role": "assistant", "content": exported["prefill"]}] if exported["prefill"] else []
        tokens = tokenizer.apply_chat_template(
            fill(exported, dict(new.inputs)) + opening,
            add_generation_prompt=not opening,
            continue_final_message=bool(opening),
            return_dict=False,
            **exported["chat_template_kwargs"],
        )
        assert tuple(tokens) == chat.encode(program.requests(new)[0])


def test_the_command_exports_the_requests_of_the_test_pass(script, optimize, see):
    engine = script()
    optimize("--max-time", "30s")
    exported = json.loads(see("export", "run", "--format", "messages").out)
    assert exported.keys() >= {"messages", "variables", "prefill", "constraint", "sampling", "extraction"}
    sent = {(request.messages, request.prefill, request.max_tokens) for request in engine.requests}
    messages = tuple((m["role"], m["content"]) for m in fill(exported, ticket(200)))
    assert (messages, exported["prefill"], exported["sampling"]["max_tokens"]) in sent

    reply = "<think>returns?</think>Answer: billing\nBecause."
    for step in exported["extraction"]:
        found = re.search(step["pattern"], reply)
        reply = found[1] if found else reply
    assert reply == "billing"


def test_braces_survive_scoring_and_both_formats(script, optimize, see, tickets):
    instruction, text = 'Reply as {"sku":7}. $pairs', "ticket no200 shows {name}, {{ x }}, $advice and {# y"
    write_rows(tickets / "test.jsonl", [{"input": text, "output": "billing"}, *map(ticket, range(201, 210))])
    engine = script()
    optimize("--max-time", "10s", "--instruction", instruction)
    assert (("system", instruction), ("user", text)) in [request.messages for request in engine.requests]
    assert instruction in see("export", "run", "--prompt", "baseline").out
    exported = json.loads(see("export", "run", "--prompt", "baseline", "--format", "messages").out)
    assert exported["messages"][0]["content"] == instruction


def test_the_client_asks_a_server_what_was_scored(script, optimize, see, serve):
    engine, server = script(), serve()
    optimize("--max-time", "30s", "--instruction", 'Route it. """ PROMPT = {} \\')
    Path("client.py").write_text(see("export", "run", "--format", "vllm").out)
    answer = runpy.run_path("client.py")["ask"](ticket(200), server.url)
    body = server.chats[-1]
    assert answer == learner(server.model.requests[-1])
    turns = [(turn["role"], turn["content"]) for turn in body["messages"]]
    prefill = turns.pop()[1] if body.get("continue_final_message") else ""
    [scored] = [r for r in engine.requests if (list(r.messages), r.prefill) == (turns, prefill)]
    assert body["structured_outputs"] == {"choice": json.loads(scored.constraint.text)}
    assert (body["temperature"], body["max_tokens"]) == (0, scored.max_tokens)


@pytest.mark.parametrize(
    ("message", "finish", "expected"),
    [
        ({"content": "bill"}, "length", None),
        ({"content": "billing\nbecause the"}, "length", "billing"),
        ({"content": None, "reasoning": "billing\nor"}, "length", None),
        ({"content": "billing", "reasoning": "returns?"}, "stop", "billing"),
        ({"content": "bill"}, "abort", "gave up"),
    ],
)
def test_the_client_gives_no_answer_from_an_unfinished_reply(
    script, optimize, see, serve, message, finish, expected
):
    script()
    optimize("--max-tokens", 4000, "--constraint", "none")
    Path("client.py").write_text(see("export", "run", "--format", "vllm").out)
    server, ask = serve(), runpy.run_path("client.py")["ask"]
    response = 200, {"choices": [{"message": message, "finish_reason": finish}]}
    server.interfere = lambda body: response if "ticket no200" in str(body) else None
    with pytest.raises(ServerError, match=expected) if finish == "abort" else nullcontext():
        assert ask(ticket(200), f"{server.url}/v1") == expected


def test_every_layout_renders_as_it_was_scored():
    new, *examples = (row(f"{n} {{{{body}}}}", rf"\{n}") for n in range(3))
    texts = ["", "Route it.", "Route it.\n\nSubject: {{subject}}\n{{body}}\nQueue?"]
    for text, layout, prefill, count in itertools.product(
        texts, ["turns", "message"], ["", "Queue:"], [0, 2]
    ):
        prompt = replace(
            Prompt.written(text), layout=layout, prefill=prefill, examples=tuple(examples[:count])
        )
        export = Export(Static.of(prompt, Decoding()), Columns(("subject", "body"), "queue"))
        restored = Export.from_json(json.loads(json.dumps(export.to_json())))
        assert (restored, restored.program.requests(new)) == (export, export.program.requests(new))
