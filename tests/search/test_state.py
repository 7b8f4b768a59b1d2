"""Which rows a search works with."""

from dataclasses import replace

import pytest
from scripted import numbers_in, ticket, write_rows

from see_local.search.state import MOST_TRAIN_ROWS


@pytest.mark.parametrize(("split", "first"), [("train", 0), ("dev", 100)])
def test_one_long_row_is_named_and_changes_nothing_else(script, optimize, tickets, split, first):
    script(context=1000)
    clean = optimize("--max-tokens", 100_000, folder="clean")
    long = ticket(99) | {"input": "ticket no99 " + "blah " * 900}
    write_rows(tickets / f"{split}.jsonl", [*map(ticket, range(first, first + 60)), long])
    engine = script(context=1000)
    result = optimize("--max-tokens", 100_000)
    assert (result["best"], result["reference"]) == (clean["best"], clean["reference"])
    assert len(result["best"]["prompt"]["examples"]) > 8
    assert f"as long as the usual row: tickets/{split}.jsonl line 61" in result["findings"][-1]
    assert not any(99 in numbers_in(request) for request in engine.requests)


def test_a_large_train_split_is_sampled_and_keeps_its_rare_labels(new_search):
    rows = [ticket(n) | ({"output": "rare"} if n < 3 else {}) for n in range(3 * MOST_TRAIN_ROWS)]
    search = new_search(task={"train": rows[:-100], "dev": rows[-50:], "test": rows[-100:-50]})
    assert len(search.train) == pytest.approx(MOST_TRAIN_ROWS, abs=5)
    assert sum(row.answer == "rare" for row in search.train) == 2


def test_a_search_takes_no_task_that_has_test_rows(new_search):
    search = new_search()
    with pytest.raises(AssertionError):
        replace(search, task=search.whole_task)
