"""Who wins when the budget cuts a round off."""

from statistics import fmean

import numpy as np
import pytest
from scripted import INSTRUCTION, ScriptedEngine, answer, text_of

from see_local.program import MAIN, Decoding, Prompt, Static
from see_local.scoring import Scores
from see_local.search.ledger import Draft, Ledger
from see_local.search.pool import Pool

ROWS = range(80)


def marks(*runs):
    """From pairs: how many rows are right, of how many."""
    return [row < right for right, rows in runs for row in range(rows)]


class Marks(Scores):
    def __init__(self, known):
        self.cells = {program: dict(enumerate(own)) for program, own in known.items()}

    _compute = None

    def vector(self, program, rows):
        return np.array([self.cells[program][row] for row in rows], float)

    def score(self, program, rows):
        return fmean(self.vector(program, rows))


def winner(leader, challenger):
    known = {
        Static.of(Prompt("leader"), Decoding()): leader,
        Static.of(Prompt("challenger"), Decoding()): challenger,
    }
    scores = Marks(known)
    pool, ledger = Pool(scores, scores), Ledger(tokens=lambda program: 1, clock=lambda: 0)
    first, second = map(Draft, known)
    pool.members, pool.rows = [ledger.add(first)], ROWS
    ledger.end_round(pool.members)
    ledger.add(second)
    pool.promote_unfinished(ledger.waiting, ROWS)
    return pool.best.prompts[MAIN].instruction


@pytest.mark.parametrize(
    ("leader", "challenger", "expected"),
    [
        pytest.param(marks((10, 16), (45, 64)), marks((16, 16)), "challenger", id="a clear lead"),
        pytest.param(marks((11, 16), (44, 64)), marks((13, 16)), "leader", id="a small lead on few rows"),
        pytest.param(
            marks((8, 16), (47, 64)), marks((13, 16)), "leader", id="rows that are the leader's worst"
        ),
        pytest.param(marks((16, 16), (39, 64)), marks((16, 16)), "leader", id="rows that are easy for both"),
    ],
)
def test_a_challenger_that_is_not_scored_on_every_row_needs_a_convincing_lead(leader, challenger, expected):
    assert winner(leader, challenger) == expected


def test_ape_gives_its_best_proposal_if_time_runs_out_in_the_first_filter(searched):
    def slowing(request):
        is_proposed = INSTRUCTION not in text_of(request)
        engine.now += 2 * is_proposed
        return answer(request, right=not is_proposed)

    engine = ScriptedEngine(slowing)
    search = searched(model=engine, method="ape", max_time=30)
    assert (search.stop_reason, search.ledger.rounds.total()) == ("max_time", 0)
    assert search.winner.instruction.startswith("Route it")
