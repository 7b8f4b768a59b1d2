"""Rows for `predict` are checked at once, and then streamed."""

import csv
import json
import tracemalloc
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest
from scripted import write_rows

from see_local.core.events import ignore
from see_local.core.settings import DataSettings
from see_local.data.new_rows import NewRows
from see_local.data.readers import DataFile, text
from see_local.program import Columns, InputError


def new_rows(name, columns=("input",), emit=ignore, **options):
    return NewRows(Path(name), DataSettings(**options), Columns(inputs=columns, answer=""), emit)


def chat(*turns):
    return {"messages": [{"role": role, "content": content} for role, content in turns]}


def save(rows, suffix):
    path = Path(f"rows{suffix}")
    if suffix == ".parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    elif suffix == ".json":
        path.write_text(json.dumps(rows))
    elif suffix == ".jsonl":
        write_rows(path, rows)
    else:
        with path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(rows[0]), delimiter="," if suffix == ".csv" else "\t")
            writer.writeheader()
            writer.writerows(rows)
    return path


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".jsonl", ".json", ".parquet"])
def test_rows_are_streamed_and_not_kept(suffix):
    def peak(count):
        path = save([{"Id": str(n), "input": f"{n} {'word ' * 400}"} for n in range(count)], suffix)
        tracemalloc.start()
        rows = new_rows(path)
        assert [int(row.text.split()[0]) for _, row in rows] == list(range(count))
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert (rows.count, rows.names) == (count, ["Id", "input"])
        return most

    assert peak(600) + 1_000_000 > peak(2400)


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".json"])
@pytest.mark.parametrize("block", [20, 21, 23, 29, 31])
def test_a_row_may_lie_across_blocks(monkeypatch, suffix, block):
    rows = [{"input": f'Café 😀 "{n}"\r\nnext\\', "label": "x" * (n + 1)} for n in range(40)]
    path = save(rows, suffix)
    whole = list(DataFile(path).records())
    monkeypatch.setattr(text, "BLOCK", block)
    assert list(DataFile(path).records()) == whole
    assert [record.cells for record in whole] == rows


def test_names_are_every_key_as_written_and_notes_come_once():
    write_rows(Path("rows.jsonl"), [{"Input": "a"}, {"Extra": {"x": 1}, "Input": "b"}])
    assert new_rows("rows.jsonl").names == ["Input", "Extra"]
    Path("rows.csv").write_text("March\nid,input\n1,a\n")
    notes = []
    rows = new_rows("rows.csv", emit=notes.append)
    assert list(rows) == list(rows) != []
    assert len(notes) == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"input": "a"}\n{"input": "b" "c"}', r"line 2 is not valid JSON \(.*line 2 column 15"),
        ('{"input": "a"}\n{"body": "b"}', "line 2 has no 'input'"),
        ('{"body": "a"}\n{"input": "b"}', "line 1 has no 'input'"),
        ('{"body": "a"}', "no column 'input'. Its columns are 'body'.*--input-column"),
        ('[{"input": "a"}\n{"input": "b"}]', "line 2 is not valid JSON"),
        ('[{"input": "a"},]', "item 2 is not valid JSON"),
        ('[{"input": "a"}', "closing bracket after item 1"),
        ('[{"input": "a"}]\n[{"input": "b"}]', "line 2 comes after the end of a list"),
        ("[]", "no rows"),
    ],
)
def test_a_fault_anywhere_is_refused_before_the_first_row(content, message):
    Path("rows.jsonl").write_text(content)
    with pytest.raises(InputError, match=message):
        new_rows("rows.jsonl")


def test_chats_get_the_columns_of_the_run():
    write_rows(Path("rows.jsonl"), [chat(("system", "Be brief."), ("user", "Hi"))])
    [(_, row)] = new_rows("rows.jsonl", ("input.system", "input.history", "input.user"))
    assert dict(row.inputs) == {"input.system": "Be brief.", "input.history": "", "input.user": "Hi"}
    write_rows(Path("rows.jsonl"), [chat(("user", "Hi"), ("assistant", "Hello"), ("user", "Bye"))])
    notes = []
    [(_, row)] = new_rows("rows.jsonl", emit=notes.append)
    assert row.inputs == (("input", "Bye"),)
    assert "earlier turns" in notes[0].text


def test_a_chat_under_input_is_written_out_as_it_came():
    turns = chat(("user", "Hi"))["messages"]
    [(record, row)] = new_rows(write_rows(Path("rows.jsonl"), [{"input": turns}]))
    assert (record.cells, row.text) == ({"input": turns}, "Hi")
