"""Files, columns, task files and splits."""

import csv
import json
from collections import Counter
from pathlib import Path

import pytest
from scripted import load, ticket, write_rows

from see_local.program import InputError

ROWS = [(f'Café {n}, "open"; late\ntonight', f"0{n % 3}") for n in range(30)]


def pairs(task):
    return sorted((row.text, row.answer) for rows in task.splits.values() for row in rows)


def save(rows, header=("text", "label"), encoding="utf-8", above="", name="rows.csv", **dialect):
    with Path(name).open("w", encoding=encoding, newline="") as file:
        file.write(above)
        csv.writer(file, **dialect).writerows([header, *rows])
    return name


def test_json_values_keep_their_spelling():
    Path("rows.jsonl").write_text(
        "".join(f'{{"q": {{"n": {n}.50}}, "output": [1.10, true]}}\n' for n in range(30))
    )
    row = min(load("rows.jsonl").train, key=lambda row: row.text)
    assert row.text.endswith(".50")
    assert row.answers == ("1.10", "true")


def test_a_json_list_is_one_answer_under_the_set_metric():
    write_rows(Path("rows.jsonl"), [{"input": f"row {n}", "output": ["a", "b"]} for n in range(30)])
    assert load("rows.jsonl", metric="set").train[0].answers == ("a, b",)


def test_several_input_columns_are_shown_with_their_names():
    name = save([(f"s{n}", "b", "who", "x") for n in range(30)], ("subject", "body", "agent", "queue"))
    row = load(name, input_columns=("Subject", "body"), answer_column="queue").train[0]
    assert row.text == f"Subject: {row.inputs[0][1]}\nbody: b"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("rows.csv", "", "no rows"),
        ("rows.csv", "text,label\n", "no rows"),
        ("rows.csv", "text\nhello\n", "only one column"),
        ("rows.csv", "text,label\na,b\nc,d,e\n", "line 3 has 3 fields, and the header has 2"),
        ("rows.csv", 'text,label\n"a,b\nc,d\n', "line 2 has a stray quote"),
        ("rows.csv", "text,Text,label\na,b,c\n", "'text' twice"),
        ("rows.csv", "text,label\na,\n", "line 2 has an empty 'label'"),
        ("rows.csv", "a,b,c\n1,2,3\n", "'a', 'b', 'c'.*--answer-column"),
        ("rows.csv", "a,b,label\n1,2,3\n", "--input-column"),
        ("rows.csv", "t\0e\0x\0t\0", "--encoding utf-16"),
        ("rows.jsonl", '{"input": "a", "output": "b"}\n{"input": \n', "line 2 is not valid JSON"),
        ("rows.jsonl", '{"input": "a", "output": "b"}\n{"input": "c"}\n', "line 2 has no 'output'"),
        ("rows.jsonl", '{"input": "\\ud83d", "output": "b"}\n', "line 1 is not valid JSON"),
        ("rows.jsonl", "[" * 100_000, "nested too deeply"),
        ("rows.jsonl", "[1, 2]\n[3]", "not an object"),
        ("rows.json", '[{"input": "a", "output": "b"}, 3]', "item 2 is not an object"),
        ("rows.json", '{"train": [{"a": 1}], "test": [{"a": 1}]}', "'train' and 'test'"),
        ("rows.jsonl", '{"input": "a", "input": "b", "output": "c"}', "a key comes twice"),
        ("rows.jsonl", '{"input": "a", "output": NaN}', "line 1 has an empty 'output'"),
        (
            "rows.jsonl",
            '{"messages": [{"role": "assistant", "content": "a"}]}',
            "line 1: 'messages' must end",
        ),
        ("rows.xlsx", "text,label", "as a workbook"),
        ("rows.parquet", "text,label", "as Parquet"),
        ("rows.docx", "PK", "save it as CSV"),
        ("task.toml", 'metrik = "f1"', "metrik: no such key"),
        ("task.toml", "format = 2", "newer see-local"),
        ("task.toml", "data = rows.csv", "not valid TOML"),
        ("task.toml", 'data = "gone.csv"', "Can't read gone.csv"),
        ("task.toml", "", "has no train.jsonl"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_file_gets_its_cause(name, content, message):
    Path(name).write_text(content)
    with pytest.raises(InputError, match=message):
        load(name)


def test_a_task_file_names_its_data_relative_to_itself_and_flags_override_it():
    Path("mine").mkdir()
    save(ROWS, ("body", "queue"), name="mine/export.csv")
    Path("mine/prompt.txt").write_bytes(b"\xef\xbb\xbfRoute it.\r\nBe brief.\r\n")
    Path("mine/task.toml").write_text('data = "export.csv"\nmetric = "f1"\ninstruction_file = "prompt.txt"')
    for source in ("mine", "mine/task.toml"):
        task = load(source)
        assert (task.name, task.metric, task.instruction) == ("mine", "f1", "Route it.\nBe brief.")
    task = load("mine", metric="exact", instruction="Other.")
    assert (task.metric, task.instruction) == ("exact", "Other.")


def test_with_no_task_named_a_task_file_here_comes_before_the_demo():
    notes = []
    assert load(None, notes.append).name == "demo"
    Path("task.toml").write_text(f'data = "{save(ROWS)}"')
    assert pairs(load(None, notes.append)) == sorted(ROWS)
    assert "the demo" in notes[0].text
    assert "./task.toml" in notes[2].text


def test_splits_are_seeded_and_stratified_and_keep_repeats_together():
    rows = [ticket(number) for number in range(200)]
    name = write_rows(Path("rows.jsonl"), rows + [row | {"input": row["input"].upper()} for row in rows[:40]])
    task = load(name)
    assert task == load(name) != load(name, split_seed=1)
    inputs = [{row.text.lower() for row in split} for split in task.splits.values()]
    assert sum(map(len, inputs)) == 200
    counts = Counter(row.answer for row in task.test if row.text.islower()).values()
    assert max(counts) - min(counts) <= 2


def test_given_splits_are_kept(tickets):
    assert [row.text for row in load(tickets).dev] == [ticket(number)["input"] for number in range(100, 160)]


def test_a_group_stays_on_one_side_with_any_group_that_shares_an_input():
    rows = [ticket(number) | {"customer": f"c{number // 5}"} for number in range(200)]
    rows += [ticket(5 * group) | {"customer": f"c{group + 1}"} for group in range(0, 40, 2)]
    task = load(rows, group_column="Customer")
    families = [{int(row.group[1:]) // 2 for row in split} for split in task.splits.values()]
    assert [len(family) for family in families] == [6, 6, 8]
    assert len(set.union(*families)) == 20


@pytest.mark.parametrize(
    ("header", "options", "inputs", "answer"),
    [
        (("Ticket ID", "Body", "Queue"), {}, ["body"], "q1"),
        (("", "text", "label"), {}, ["text"], "q1"),
        (("n", "Body", "Queue"), {"group_column": "n"}, ["body"], "q1"),
        (("Number", "Body", "Queue"), {"instruction": "{{ Body }} of {{number}}"}, ["Body", "number"], "q1"),
    ],
)
def test_columns_are_inferred_where_that_is_safe(header, options, inputs, answer):
    task = load(save([(n, f"text {n}", f"q{n % 3}") for n in range(30)], header), **options)
    assert list(task.columns) == inputs
    assert answer in {row.answer for row in task.rows}


def test_the_column_that_repeats_is_the_answer_wherever_it_stands():
    assert load(save([(f"q{n % 3}", f"text {n}") for n in range(30)], ("queue", "body"))).columns == ("body",)
    with pytest.raises(InputError, match="--answer-column"):
        load(save([(f"s{n}", f"b{n}", n % 3) for n in range(30)], ("subject", "body", "queue_id")))


@pytest.mark.parametrize(
    ("answer", "metric"),
    [
        (lambda n: str(n % 3), "exact"),
        (lambda n: f"{n}.5", "number"),
        (lambda n: f"00{n}", "exact"),
        (lambda n: json.dumps({"n": n}), "json"),
        (lambda n: f"This is the long summary of row {n}.", "f1"),
    ],
)
def test_the_metric_is_inferred_and_announced(answer, metric):
    notes = []
    assert (
        load([{"input": f"row {n}", "output": answer(n)} for n in range(30)], notes.append).metric == metric
    )
    assert f"metric {metric} (the answers are" in notes[-1].text


def test_a_separator_gives_several_accepted_answers():
    name = save([(f"row {n}", "car | auto") for n in range(30)])
    assert load(name).train[0].answers == ("car | auto",)
    assert load(name, answer_separator="|").train[0].answers == ("car", "auto")


def test_a_folder_without_dev_rows_takes_them_from_train(tickets):
    (tickets / "dev.jsonl").unlink()
    assert [len(rows) for rows in load(tickets).splits.values()] == [30, 30, 60]


def test_the_public_benchmark_folders_load(public_data):
    task = load(public_data / "bench" / "banking10")
    assert (len(task.train), len(task.rows) + len(task.leaked), len(task.leaked) < 10) == (100, 350, True)
    assert len({row.answer for row in task.train}) == 10
