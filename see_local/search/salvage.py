"""What a round that was cut off by the budget has still shown."""

from see_local.search.candidates import Candidate
from see_local.search.racing import standard_error
from see_local.search.rounds import record_standing
from see_local.search.state import Search
from see_local.task import Row


def salvage(search: Search) -> None:
    """Put the round's most convincing challenger first, though it has not met every dev row."""
    pool, ledger = search.pool, search.ledger
    unsettled = list(ledger.candidates.values())[ledger.settled :]
    dev = pool.rows or search.dev
    scored = {each: rows for each in unsettled if (rows := pool.scores.scored(each.prompt, dev))}

    def assured(candidate: Candidate, rows: list[Row]) -> float:
        """Its score, less a doubt that is gone once it has met all the rows, and less the leader's score."""
        doubt = 2 * standard_error(len(rows)) * (1 - len(rows) / len(dev))
        # A challenger lasts in a race if its rows happen to be ones that the leader is weak on.
        bar = max(pool.scores.score(pool.best.prompt, rows), pool.score(pool.best)) if pool.members else 0
        return pool.scores.score(candidate.prompt, rows) - doubt - bar

    winner = max(scored, key=lambda each: (assured(each, scored[each]), -each.tokens), default=None)
    if winner and winner not in pool.members and (not pool.members or assured(winner, scored[winner]) > 0):
        pool.members.insert(0, winner)
        pool.rows = scored[winner]
        ledger.survived[winner.operator] += 1
        ledger.improved[winner.operator] += 1
        record_standing(search, winner.phase)
