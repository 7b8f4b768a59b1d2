"""`audit` finds wrong labels, and labels that can't be told apart."""

import json
import random
from pathlib import Path

from scripted import CUES, QUEUES, write_rows

import see_local


def worded(number):
    queue = QUEUES[number % 4]
    text = f"{' '.join(random.Random(number).sample(CUES[queue], 2))} no{number}"
    return {"ticket id": f"T-{number}", "input": text, "output": queue}


def test_wrong_labels_come_first_with_their_places(see):
    rows = list(map(worded, range(120)))
    for place in (7, 50, 93):
        rows[place]["output"] = QUEUES[(place + 1) % 4]
    before = write_rows(Path("rows.jsonl"), rows).read_bytes()
    found = json.loads(see("audit", "rows.jsonl", "--embedder", "none", "--json").out)
    assert sorted((each["place"], each["id"], each["suggestion"]) for each in found["suspects"][:3]) == [
        (place + 1, f"T-{place}", QUEUES[place % 4]) for place in (7, 50, 93)
    ]
    assert [each["is_strong"] for each in found["suspects"][:3]] == [True] * 3
    assert (found["mixed_pairs"], Path("rows.jsonl").read_bytes()) == ([], before)
    assert "line 8, id T-7" in see("audit", "rows.jsonl", "--embedder", "none").out


def test_copies_of_a_wrong_label_do_not_vouch_for_each_other():
    rows = [row | {"input": f"{row['input']} of case {n}x"} for n, row in enumerate(map(worded, range(120)))]
    rows[7]["output"] = QUEUES[0]
    rows += [rows[7] | {"input": f"{mark} {rows[7]['input']}"} for mark in ("Re:", "Fwd:", "Re: Re:")]
    first = see_local.audit(rows, embedder="none")["suspects"][:4]
    assert [(each["id"], each["is_strong"]) for each in first] == [("T-7", True)] * 4


def test_a_row_is_not_listed_while_its_own_label_is_the_likeliest():
    rows = [
        {
            "input": f"ticket {random.Random(number).randbytes(4).hex()}",
            "output": QUEUES[max(0, number % 5 - 1)],
        }
        for number in range(100)
    ]
    suspects = see_local.audit(rows, embedder="none")["suspects"]
    assert min(each["doubt"] for each in suspects) > 0.5
    assert 0 < len(suspects) < len(rows)
    assert not any(each["is_strong"] for each in suspects)


def test_two_labels_for_one_kind_of_row_are_named():
    rows = [worded(n) | ({"output": "payments"} if n % 8 == 0 else {}) for n in range(160)]
    [pair] = see_local.audit(rows, embedder="none")["mixed_pairs"]
    assert (pair["labels"], pair["rows"]) == (["billing", "payments"], 40)


def test_a_missing_tag_is_suggested():
    rows = [
        {
            "input": f"{worded(n)['input']} {worded(n // 4)['input']}",
            "output": sorted({QUEUES[n % 4], QUEUES[n // 4 % 4]}),
        }
        for n in range(160)
    ]
    rows[1]["output"] = ["billing"]
    first = see_local.audit(rows, embedder="none")["suspects"][0]
    assert (first["answer"], first["suggestion"]) == ("billing", "billing, shipping")


def test_free_text_is_refused_with_another_way(see):
    ran = see("audit", "iso-dates", "--embedder", "none")
    assert (ran.status, "eval --output" in ran.err) == (2, True)
