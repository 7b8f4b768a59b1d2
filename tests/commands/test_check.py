"""What `check` finds, and that a search is told the same."""

import json
from pathlib import Path

import pytest
from scripted import QUEUES, ticket, write_rows

from see_local.scoring.stats import FEWEST_FIXED, mcnemar


def checkup(see, *arguments):
    ran = see("check", *arguments, "--json")
    assert ran.status == 0, ran.err
    found = json.loads(ran.out)
    return found, {finding["kind"]: finding["rows"] for finding in found["findings"]}


def test_clean_rows_get_their_label_counts_and_the_smallest_gain(see, tickets):
    found, findings = checkup(see, tickets)
    assert found["labels"] == {queue: {"train": 15, "dev": 15, "test": 15} for queue in QUEUES}
    assert (findings, found["smallest_gain"], found["constraint"]) == ({}, 0.1, "labels")
    assert "10.0 points" in see("check", tickets).out


@pytest.mark.parametrize("rows", [10, 150, 1000])
def test_the_smallest_gain_is_the_least_that_the_verdict_accepts(rows):
    assert mcnemar(FEWEST_FIXED, 0, rows).verdict == "improved"
    assert mcnemar(FEWEST_FIXED - 1, 0, rows).verdict == "no_proven_gain"


@pytest.mark.parametrize(
    ("row", "kind", "lines"),
    [
        (ticket(200) | {"input": "Ticket no200  needs some help"}, "duplicates", [61]),
        (ticket(200) | {"output": "returns"}, "conflicts", [1, 61]),
        (ticket(300) | {"output": "Billing "}, "label_spellings", [61]),
        (ticket(300) | {"output": "\uff42ill_ing"}, "label_spellings", [61]),
        (ticket(300) | {"output": "legal"}, "unseen_labels", [61]),
        (ticket(300) | {"input": "word " * 9000}, "too_long", [61]),
        (ticket(3), "leaks", [61]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_is_named_with_its_rows(see, tickets, row, kind, lines):
    write_rows(tickets / "test.jsonl", [*map(ticket, range(200, 260)), row])
    assert checkup(see, tickets)[1][kind] == [f"tickets/test.jsonl line {line}" for line in lines]
    assert "line 61" in see("check", tickets).out


def test_a_group_in_two_given_splits_is_a_leak(see, tickets):
    for split, first in (("train", 0), ("dev", 100), ("test", 200)):
        write_rows(
            tickets / f"{split}.jsonl", [ticket(n) | {"who": n % 259} for n in range(first, first + 60)]
        )
    assert checkup(see, tickets, "--group-column", "who")[1] == {"leaks": ["tickets/test.jsonl line 60"]}


def test_a_search_is_checked_first(script, see, tickets):
    script(context=300)
    write_rows(tickets / "test.jsonl", [*map(ticket, range(57, 77)), ticket(0) | {"input": "word " * 400}])
    ran = see("optimize", tickets, "--max-time", "10s", "--json")
    assert ran.err.index("3 rows are left out") < ran.err.index("Searching")
    assert "too long for a context of 300 tokens" in json.loads(ran.out)["findings"][-1]


@pytest.mark.parametrize("command", ["check", "optimize"])
def test_too_few_rows_are_refused(see, command):
    ran = see(command, write_rows(Path("few.jsonl"), map(ticket, range(2))))
    assert ran.status == 2
    assert "too few rows" in ran.err


def test_banking77_needs_no_flag(see, public_data):
    found, findings = checkup(see, public_data / "banking77" / "train.csv")
    assert (found["rows"], len(found["labels"]), found["answer_column"]) == (10003, 77, "category")
    assert all(min(counts.values()) for counts in found["labels"].values())
    assert "leaks" not in findings


def test_facility_support_needs_no_flag(see, public_data):
    found, _ = checkup(see, public_data / "facility-support" / "dataset.json")
    assert (found["input_columns"], found["metric"], found["constraint"]) == (
        ["fields.input"],
        "json",
        "schema",
    )


def test_a_search_on_banking77_needs_no_flag(script, optimize, public_data):
    engine = script(lambda request: (request.labels or request.constraint.choices)[0], speed=50)
    result = optimize(task=public_data / "banking77" / "train.csv")
    assert (result["splits"]["test"], result["best"]["failures"]["invalid"]) == (1000, 0)
    assert len(json.loads(engine.requests[-1].constraint.text)) == 77
