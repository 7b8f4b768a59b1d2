"""Which rows a search works with."""

import pytest
from scripted import ScriptedEngine, load, numbers_in, ticket, write_rows

from see_local.core.events import ignore
from see_local.core.settings import SearchSettings
from see_local.search.methods.extended import EXTENDED
from see_local.search.setup import MOST_TRAIN_ROWS, Setup


@pytest.mark.parametrize(("split", "first"), [("train", 0), ("dev", 100)])
def test_one_long_row_is_named_and_changes_nothing_else(script, optimize, tickets, split, first):
    script(context=1000)
    clean = optimize("--max-tokens", 300_000, folder="clean")
    long = ticket(99) | {"input": "ticket no99 " + "blah " * 900}
    write_rows(tickets / f"{split}.jsonl", [*map(ticket, range(first, first + 60)), long])
    engine = script(context=1000)
    result = optimize("--max-tokens", 300_000)
    assert (result["best"], result["reference"]) == (clean["best"], clean["reference"])
    assert len(result["best"]["prompt"]["examples"]) > 8
    assert f"as long as the usual row: tickets/{split}.jsonl line 61" in result["findings"][-1]
    assert not any(99 in numbers_in(request) for request in engine.requests)


def test_a_large_train_split_is_sampled_and_keeps_its_rare_labels():
    rows = [
        ticket(number) | ({"output": "rare"} if number < 3 else {}) for number in range(3 * MOST_TRAIN_ROWS)
    ]
    task = load({"train": rows, "dev": rows[-50:], "test": rows[-100:-50]})
    setup = Setup(EXTENDED, SearchSettings(), task, ScriptedEngine(), None, ignore)
    assert len(setup.train) == pytest.approx(MOST_TRAIN_ROWS, abs=5)
    assert sum(row.answer == "rare" for row in setup.train) == 2
