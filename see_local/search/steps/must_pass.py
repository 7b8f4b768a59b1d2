"""Mends a best prompt that misses some must-pass rows."""

from see_local.search.budget.lengths import Sizer
from see_local.search.ledger import Draft, Ledger
from see_local.search.pool import Pool
from see_local.search.state import Search

MOVE = "must pass"


def show_missed_rows(search: Search, pool: Pool, sizer: Sizer, ledger: Ledger) -> None:
    """They become its last examples. No race can drop it, since it need not score higher to be preferred."""
    best = pool.best
    if missed := pool.misses(best):
        rows = list(dict.fromkeys([*missed, *reversed(best.prompt.examples)]))
        program = best.program.edit(examples=sizer.fitting(best.program, rows)[::-1])
        if program not in ledger.candidates:
            ledger.proposed[MOVE] += 1
            search.end_round(search.enter([Draft(program, (best,), move=MOVE)]))
