"""Model-written files in the shapes that real tools save, each read as its author meant it."""

from pathlib import Path

import pytest
from scripted import load

from see_local.program import InputError, Prompt

FILES = Path(__file__).parents[1] / "cases" / "files"


def answers(task):
    return {row.text.partition(":")[0]: row.answers for row in task.rows}


def test_lists_from_a_small_vocabulary_are_tags_unless_the_metric_says_otherwise():
    notes = []
    task = load(FILES / "tags.jsonl", notes.append)
    assert (task.metric, answers(task)["Note 0"]) == ("set", ("billing, shipping",))
    assert "--metric exact" in notes[0].text
    assert "metric set (the answers are lists of tags)" in notes[-1].text
    assert answers(load(FILES / "tags.jsonl", metric="exact"))["Note 0"] == ("billing", "shipping")


def test_no_tags_is_an_answer():
    task = load(FILES / "tags-some-empty.jsonl")
    assert (task.metric, answers(task)["Thanks, all fine."]) == ("set", ("none",))


def test_the_items_of_a_choices_cell_are_tags():
    task = load(FILES / "choices-cells.csv")
    assert (task.metric, task.columns) == ("set", ("text",))
    assert [answers(task)[f"Note {n}"] for n in (0, 1)] == [("billing, shipping",), ("shipping",)]


def test_instruction_and_input_are_both_inputs_and_one_may_be_empty():
    inputs = {row.answer: dict(row.inputs) for row in load(FILES / "alpaca.json").rows}
    assert inputs["ANCHOR"] == {"instruction": "Write it in capitals.", "input": "anchor"}
    inputs = {row.answer: dict(row.inputs) for row in load(FILES / "alpaca-some-empty.json").rows}
    assert inputs["cherry"] == {"instruction": "Name a red fruit.", "input": ""}


@pytest.mark.parametrize(
    ("name", "cell"),
    [("inch-marks.tsv", '"Where is my parcel'), ("opening-quote.tsv", '"Next day" delivery took a week.')],
)
def test_quotes_are_text_in_cells_that_were_joined_with_tabs(name, cell):
    notes = []
    texts = [row.text for row in load(FILES / name, notes.append).rows]
    assert (len(texts), cell in texts) == (40, True)
    assert "line 7 has a quote" in notes[0].text


def test_a_repeated_name_matters_only_in_a_column_that_is_used():
    path = FILES / "repeated-columns.csv"
    task = load(path, input_columns=("Summary",), answer_column="Component/s")
    assert answers(task)["Note 1"] == ("shipping",)
    with pytest.raises(InputError, match="'labels' twice"):
        load(path, input_columns=("Summary",), answer_column="Labels")
    with pytest.raises(InputError, match="--answer-column"):
        load(path)


def test_turns_under_input_are_a_chat_with_ideal_as_its_answer():
    task = load(FILES / "chat-under-input.jsonl")
    assert task.instruction == "Name the queue for the note."
    assert answers(task)["Note 0"] == ("billing",)


@pytest.mark.parametrize("name", ["tool-calls.jsonl", "tool-calls-with-text.jsonl"])
def test_a_tool_call_is_an_answer(name):
    task = load(FILES / name)
    assert task.metric == "tool-call"
    assert answers(task)["Note 0"] == ('[{"name": "route", "arguments": {"queue": "billing"}}]',)


def test_earlier_calls_and_results_are_part_of_the_conversation():
    row = next(row for row in load(FILES / "tool-results.jsonl").rows if "Note 0:" in row.text)
    assert (row.answer, [role for role, _ in Prompt().messages(row)]) == (
        "Sent to billing",
        ["user", "calls", "tool"],
    )
