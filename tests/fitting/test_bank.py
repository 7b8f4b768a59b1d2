"""The bank: who is a row's neighbour, and what its classifier knows."""

from dataclasses import replace

import numpy as np
import pytest
from scripted import QUEUES, worded_ticket

from see_local.data.families import with_families
from see_local.fitting import bank as fitting
from see_local.fitting.bank import build_bank
from see_local.program import Row
from see_local.program.retrieval.bank import Index, kernel, texts_of
from see_local.program.retrieval.embedder import Embedder
from see_local.program.retrieval.lookup import Lookup, Neighbours

LABELS = sorted(QUEUES)


def row(text, answer="billing", group=""):
    return Row((("input", text),), (answer,), group=group)


def tickets(numbers):
    return [row(each["input"], each["output"]) for each in map(worded_ticket, numbers)]


def neighbours(bank, asked, **options):
    own = Neighbours(**options)
    return list(Lookup(bank, own).examples(asked, (), own.count))


def test_no_row_meets_itself_its_duplicate_or_its_group():
    own = [row("lost parcel", group="ann"), row("Lost  PARCEL"), row("parcel lost!", group="ann")]
    bank = build_bank(
        with_families([*own, row("my parcel is lost", group="bob"), *tickets(range(20))]), LABELS
    )
    for asked in (*own, row("a parcel was lost", group="ann")):
        found = neighbours(bank, asked, count=30)
        assert (found[-1].group, len(found)) == ("bob", 21)
        assert not set(found) & set(own)
    assert neighbours(bank, row("lost parcel?"), count=1)[0] in own


def test_neighbours_come_in_either_order_and_can_be_shared_among_labels():
    bank, asked = build_bank(tickets(range(80)), LABELS), row("my invoice and payment")
    last = neighbours(bank, asked, count=4)
    assert {each.answer for each in last} == {"billing"}
    assert neighbours(bank, asked, count=4, order="nearest first") == last[::-1]
    shared = neighbours(bank, asked, count=4, labels=4)
    assert (sorted(each.answer for each in shared), shared[-1]) == (LABELS, last[-1])


@pytest.mark.parametrize("most", [4000, 24])
def test_a_held_out_output_is_that_of_a_regression_fitted_without_the_family(most, monkeypatch):
    monkeypatch.setattr(fitting, "MOST_SUPPORT", most)
    rows = [
        replace(each, group=f"g{place % 9}" * (place < 30)) for place, each in enumerate(tickets(range(48)))
    ]
    bank = build_bank(with_families(rows), LABELS)
    fit, similar = bank.fit, bank.index.similarities(bank.index.vectors)
    targets = np.eye(4)[[*fit.labels, 0, 1, 2, 3]] - fit.frequencies
    assert len(fit.held_out) >= min(most, 48)
    for place, outputs in zip(fit.held_out, fit.held_out_outputs, strict=True):
        rest = [each for each in fit.support if each >= 48 or fit.families[each] != fit.families[place]]
        gram = kernel(similar[np.ix_(rest, rest)], fit.spread) + fitting.RIDGE * np.eye(len(rest))
        as_new = kernel(np.minimum(1, similar[place, rest] * fit.scales[place]), fit.spread)
        assert outputs == pytest.approx(as_new @ np.linalg.solve(gram, targets[rest]), abs=1e-3)


def test_the_classifier_is_sure_only_where_the_words_tell():
    bank = build_bank(tickets(range(1000, 1600, 5)), LABELS)
    told, untold = (
        np.exp(bank.prior(bank.match(row(f"ticket is about {end}"))))
        for end in ("parcel courier", "some matter")
    )
    assert (LABELS[told.argmax()], told.max() > 0.9, untold.max() < 0.6) == ("shipping", True, True)


def test_rows_that_tell_nothing_leave_the_classifier_with_the_frequencies():
    rng = np.random.default_rng(0)
    rows = [row(f"{rng.integers(10**9)}", "yes" if rng.random() < 0.8 else "no") for _ in range(300)]
    bank = build_bank(rows, ["no", "yes"])
    chances = [np.exp(bank.prior(bank.match(row(f"{rng.integers(10**9)}"))))[1] for _ in range(50)]
    assert 0.65 < min(chances) <= max(chances) < 0.92


def test_words_are_found_in_a_script_without_spaces():
    rows = [row("荷物が届きません", "配送"), row("請求書が間違っています", "請求"), row("", "請求")]
    assert neighbours(build_bank(rows, ["請求", "配送"]), row("まだ荷物が届かない"), count=1) == rows[:1]


def test_one_group_of_all_rows_leaves_each_with_no_neighbour():
    rows = with_families([replace(each, group="all") for each in tickets(range(12))])
    bank = build_bank(rows, LABELS)
    assert neighbours(bank, rows[0], count=4) == []
    assert np.exp(bank.prior(bank.match(rows[0]))).sum() == pytest.approx(1)


def test_an_embedder_finds_a_row_by_its_meaning_and_knows_a_stranger(real_embedder):
    texts = {
        "shipping": [
            "My parcel is late",
            "Where is my parcel?",
            "The parcel never came",
            "Parcel is delayed",
        ],
        "billing": [
            "I was charged twice",
            "Why was I charged again?",
            "You charged me double",
            "Wrong charge",
        ],
    }
    rows, embed = [row(text, label) for label in texts for text in texts[label]], Embedder(real_embedder)
    bank = build_bank(rows, list(texts), Index(known := texts_of(rows, list(texts)), embed(known), embed))
    assert neighbours(bank, row("The delivery has not arrived"), count=1)[0].answer == "shipping"
    assert bank.familiarity(bank.match(row("My parcel is very late"))) == 1
    assert bank.familiarity(bank.match(row("Thanks, that is all"))) == 0


def test_a_banked_row_is_as_near_to_the_others_as_it_would_be_if_it_were_new():
    own, others = row("invoice zzyzx qwxv payment"), tickets(range(40))
    banked, new = build_bank([own, *others], LABELS), build_bank(others, LABELS)
    assert banked.match(own).nearest == pytest.approx(new.match(own).nearest, abs=0.03)
    assert banked.match(own).signals[0] == pytest.approx(new.match(own).signals[0], abs=0.15)
