"""Earlier turns reach the model as turns, and passages as passages: in a search, and in all that ships."""

import json
import runpy
from pathlib import Path

import pytest
from exported import predicted_both_ways
from scripted import INSTRUCTION, load, ticket, write_rows

import see_local
from see_local.program import Prompt
from see_local.program.prompts.messages import OPENING


def turn(role, content):
    return {"role": role, "content": content}


def chat(number):
    earlier = [turn("user", f"hello {number}"), turn("assistant", "How can I help?")] * (number % 3)
    asked = [turn("user", ticket(number)["input"]), turn("assistant", ticket(number)["output"])]
    return {"messages": [turn("system", INSTRUCTION), *earlier, *asked]}


@pytest.fixture
def chats():
    return write_rows(Path("chats.jsonl"), map(chat, range(45)))


def test_earlier_turns_are_turns_in_the_row_and_in_its_examples(chats):
    task = load(chats)
    rows = {row.inputs[-1][1]: row for row in task.rows}
    prompt = Prompt(task.instruction, (rows[ticket(1)["input"]],))
    wanted = [*chat(1)["messages"], *chat(2)["messages"][1:-1]]
    assert [each._asdict() for each in prompt.messages(rows[ticket(2)["input"]])] == wanted


def test_a_prompt_that_places_the_history_gets_it_as_text(chats):
    task = load(chats, instruction="So far: {{input.history}}\nNow: {{input.user}}")
    row = next(row for row in task.rows if "no1 " in row.text)
    [(_, text)] = Prompt.written(task.instruction).messages(row)
    assert text.startswith("So far: user: hello 1\nassistant: How can I help?\nNow: ticket")


def test_a_result_that_is_an_object_keeps_its_letters():
    earlier = [turn("user", "Where?"), turn("assistant", "One moment."), turn("tool", {"city": "東京"})]
    rows = [{"history": earlier, **ticket(number)} for number in range(30)]
    row = load(rows, input_columns=("history", "input")).train[0]
    assert row.history.turns[-1] == ("tool", '{"city": "東京"}')


def test_a_column_of_turns_is_made_to_alternate():
    earlier = [turn("assistant", "Hi."), turn("assistant", "Yes?"), turn("user", "Well,")]
    rows = [{"history": earlier, **ticket(number)} for number in range(30)]
    row = load(rows, input_columns=("history", "input")).train[0]
    assert [text for _, text in Prompt().messages(row)] == [
        OPENING,
        "Hi.\n\nYes?",
        f"Well,\n\n{row.inputs[1][1]}",
    ]


@pytest.mark.parametrize(
    ("column", "cell", "shown"),
    [
        ("context", ["One.", 'A "two".'], '[1] One.\n\n[2] A "two".'),
        ("hits", [{"title": "T", "text": "word " * 9}], f"[1] title: T\ntext: {'word ' * 9}"),
        ("options", ["red", "blue"], '["red", "blue"]'),
    ],
)
def test_a_list_of_passages_is_shown_as_passages(column, cell, shown):
    rows = [{column: cell, **ticket(number)} for number in range(30)]
    assert dict(load(rows, input_columns=(column, "input")).train[0].inputs)[column] == shown


@pytest.mark.parametrize("flags", [[], ["--adaptive", "--embedder", "none", "--constraint", "none"]])
def test_predict_load_and_the_export_send_the_same_turns(serve, optimize, see, chats, flags):
    server = serve()
    optimize("--base-url", server.url, "--max-tokens", 10_000, *flags, task=chats)
    rows = [{"messages": chat(number)["messages"][:-1]} for number in (300, 301, 302)]
    answers = predicted_both_ways(see, server, rows)
    assert any(json.dumps(rows[2]["messages"][1:])[1:-1] in json.dumps(each) for each in server.chats)
    as_text = {
        "input": {"history": "user: hello 301\nassistant: How can I help?", "user": ticket(301)["input"]}
    }
    with see_local.load("run", prompt="best") as program:
        assert [row["prediction"] for row in program.predict([*rows, as_text])] == [*answers, answers[1]]


def test_the_exported_messages_have_a_place_for_the_turns(serve, optimize, see, chats):
    server = serve()
    optimize("--base-url", server.url, "--max-tokens", 4_000, task=chats)
    exported = json.loads(see("export", "run", "--format", "messages", "--prompt", "baseline").out)
    assert exported["messages"][-1] == turn("user", "{{input.history}}\n\n{{input.user}}")
    Path("client.py").write_text(see("export", "run", "--format", "vllm", "--prompt", "baseline").out)
    _, *earlier, question, _ = (messages := chat(1)["messages"])
    runpy.run_path("client.py")["ask"](
        {"input.history": earlier, "input.user": question["content"]}, f"{server.url}/v1"
    )
    assert server.chats[-1]["messages"] == messages[:-1]


def test_a_run_that_showed_the_history_as_text_goes_on_doing_so(script, finished, see, chats):
    engine = script()
    finished("--max-tokens", 4_000, task=chats)
    manifest = json.loads(Path("run/manifest.json").read_text())
    del manifest["columns"]["history"]
    Path("run/manifest.json").write_text(json.dumps(manifest))
    for command in ("predict", "eval"):
        assert (
            see(command, "run", write_rows(Path("new.jsonl"), [chat(301)]), "--prompt", "baseline").status
            == 0
        )
        assert engine.requests.pop().messages[-1].content.startswith("input.history: user: hello 301\n")
