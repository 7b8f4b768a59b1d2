"""Uses the scores from a round that a limit cut off."""

from collections.abc import Sequence

from see_local.program import Row
from see_local.search.filters import standard_error
from see_local.search.ledger import Candidate, Ledger
from see_local.search.pool import Pool


def promote_unfinished(pool: Pool, ledger: Ledger, dev: Sequence[Row]) -> None:
    """Put the round's best challenger first if it clearly leads on the rows that it was scored on."""
    if pool.must_pass and pool.members:  # A challenger has not been tried on those rows.
        return
    dev = pool.rows or dev
    scored = {each: rows for each in ledger.unsettled if (rows := pool.scores.scored(each.program, dev))}

    def lead(candidate: Candidate) -> float:
        """Over the leader, less two standard errors times the share of the dev rows not yet scored."""
        rows = scored[candidate]
        margin = 2 * standard_error(len(rows)) * (1 - len(rows) / len(dev))
        # A challenger may have survived only because the leader is weak on these rows.
        bar = max(pool.scores.score(pool.best.program, rows), pool.score(pool.best)) if pool.members else 0
        return pool.scores.score(candidate.program, rows) - margin - bar

    winner = max(scored, key=lambda each: (lead(each), -each.tokens), default=None)
    if winner and winner not in pool.members and (not pool.members or lead(winner) > 0):
        pool.members.insert(0, winner)
        pool.rows = scored[winner]
        ledger.survived[winner.move] += 1
        ledger.record_leader(winner, pool.score(winner), len(pool.rows), improved=True)
