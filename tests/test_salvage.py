"""Who wins when the budget cuts a round off."""

from statistics import fmean
from types import SimpleNamespace

import pytest

from see_local.prompt import Prompt
from see_local.search.candidates import Draft, Ledger
from see_local.search.pool import Pool
from see_local.search.salvage import salvage

ROWS = range(80)


def marks(*runs):
    """From pairs: how many rows are right, of how many."""
    return [row < right for right, rows in runs for row in range(rows)]


def winner(leader, challenger):
    known = {Prompt("leader"): leader, Prompt("challenger"): challenger}
    scores = SimpleNamespace(
        scored=lambda prompt, rows: rows[: len(known[prompt])],
        score=lambda prompt, rows: fmean(known[prompt][row] for row in rows),
    )
    pool, ledger = Pool(scores, scores), Ledger()
    first, _ = (ledger.add(Draft(prompt), 1, "grow", 0, 0) for prompt in known)
    pool.members, pool.rows, ledger.settled = [first], ROWS, 1
    salvage(SimpleNamespace(pool=pool, ledger=ledger, dev=ROWS, engine=SimpleNamespace(seconds=0)))
    return pool.best.prompt.instruction


@pytest.mark.parametrize(
    ("leader", "challenger", "expected"),
    [
        pytest.param(marks((11, 16), (44, 64)), marks((16, 16)), "challenger", id="a clear lead"),
        pytest.param(marks((11, 16), (44, 64)), marks((13, 16)), "leader", id="a small lead on few rows"),
        pytest.param(marks((44, 64), (11, 16)), marks((48, 64)), "challenger", id="a small lead on most"),
        pytest.param(
            marks((8, 16), (47, 64)), marks((13, 16)), "leader", id="rows that are the leader's worst"
        ),
        pytest.param(marks((16, 16), (39, 64)), marks((16, 16)), "leader", id="rows that are easy for both"),
    ],
)
def test_a_challenger_that_has_not_met_every_row_needs_a_convincing_lead(leader, challenger, expected):
    assert winner(leader, challenger) == expected
