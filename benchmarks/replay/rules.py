"""Rules that choose a winner from a trial's candidates."""

import math
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from benchmarks.replay.trials import REFERENCE, OutOfBudget, Rule, Signal, Trial
from see_local.program import Decoding, Program, Prompt, Row, Static
from see_local.scoring.evaluator import ProgramAndRow, Scores
from see_local.search.methods.extended import choose_dev_rows
from see_local.search.pool import FIRST_RUNG, Race

ROUND, FINALISTS = 5, 2  # Challengers in a round of the default method's race, and those that may survive.


def no_search(trial: Trial, candidate: int | None = None) -> int:
    """The candidate, or else a random one. Rows are read only for its bias."""
    winner = trial.challengers[0] if candidate is None else candidate
    trial.run(
        [winner], max(rows for rows in range(trial.rows + 1) if trial.price(winner, rows) <= trial.left)
    )
    return winner


class Replayed(Scores):
    """A trial as the product's filters see a search."""

    def __init__(self, trial: Trial) -> None:
        self._trial, self.rows = trial, [Row((("", str(place)),), ()) for place in range(trial.rows)]
        self.programs = [
            Static.of(Prompt(str(place), (self.rows[0],) * int(count)), Decoding())
            for place, count in enumerate(trial.recording.shown.sum(1))
        ]
        self.cells: dict[Program, set[Row]] = defaultdict(set)

    @staticmethod
    def number(program: Program) -> int:
        return int(program.prompts[program.last].instruction)

    def _compute(self, jobs: list[ProgramAndRow]) -> None:
        for program, row in jobs:
            self.cells[program].add(row)
            self._trial.run([self.number(program)], len(self.cells[program]))

    def score(self, program: Program, rows: Iterable[Row]) -> float:
        return float(self._trial.scores(self.number(program), len(list(rows))).mean())


def default_race(trial: Trial) -> int:
    """The default method's own filter, in rounds. The reference enters the second, as it does there."""
    scores, affordable = (
        Replayed(trial),
        trial.left / (choose_dev_rows.programs * trial.recording.row_tokens[1]),
    )
    rows, waiting = scores.rows[: max(FIRST_RUNG, int(affordable))], trial.challengers
    rounds = [waiting[start : start + ROUND] for start in range(0, len(waiting), ROUND)]
    pool: list[Program] = []
    with suppress(OutOfBudget):
        for numbers in [rounds[0][:FINALISTS], [REFERENCE], rounds[0][FINALISTS:], *rounds[1:]]:
            race = Race(finalists=FINALISTS, leader=pool[0] if pool else None)
            scores.run(passed := race.run(scores, [scores.programs[n] for n in numbers], rows), rows)
            pool = sorted([*pool, *passed], key=lambda each: (-scores.score(each, rows), len(each.examples)))
    return scores.number(pool[0])


def paired_race(trial: Trial, signal: Signal, to_drop: float, to_win: float) -> int:
    """Each challenger meets the incumbent, which starts as the reference, on twice the rows each time.

    The two margins are in standard errors of their difference, as measured on those rows.
    """
    incumbent = no_search(trial, REFERENCE)
    rows = int(trial.seen[incumbent])
    with suppress(OutOfBudget):
        for challenger in trial.challengers:
            for rung in [*(2 * FIRST_RUNG << n for n in range(rows) if 3 * FIRST_RUNG << n < rows), rows]:
                trial.run([challenger], rung)
                gains = signal(trial, challenger, rung) - signal(trial, incumbent, rung)
                noise = gains.std() / math.sqrt(rung - 1)
                if gains.mean() <= (to_win if rung == rows else -to_drop) * noise:
                    break
            else:
                incumbent = challenger
    return incumbent


def halving(trial: Trial, signal: Signal, first_rung: int) -> int:
    """As many candidates as the budget pays for start together, with the reference among them."""
    rungs = [
        *(first_rung << n for n in range(trial.rows) if 1.5 * (first_rung << n) < trial.rows),
        trial.rows,
    ]
    row_tokens = trial.recording.row_tokens.max()

    def price(alive: list[int]) -> float:
        added = (end - start for start, end in zip([0, *rungs], rungs, strict=False))
        rows = sum(count * math.ceil(len(alive) / 2**n) for n, count in enumerate(added))
        return float(trial.recording.prompt_tokens[alive].sum() + rows * row_tokens)

    alive = [REFERENCE, *trial.challengers]
    while len(alive) > 1 and price(alive) > trial.left:
        alive.pop()
    for rung in rungs:
        trial.run(alive, rung)
        alive = sorted(alive, key=lambda each: -signal(trial, each, rung).mean())[: math.ceil(len(alive) / 2)]
    return alive[0]


RULES: dict[str, Rule] = {
    "The reference": partial(no_search, candidate=REFERENCE),
    "A random set": no_search,
    "The default method's race": default_race,
    "Paired race": partial(paired_race, signal=Trial.scores, to_drop=0.5, to_win=0.5),
    "Paired race, by probability": partial(paired_race, signal=Trial.probabilities, to_drop=0.5, to_win=0.5),
    "Halving": partial(halving, signal=Trial.scores, first_rung=16),
    "Halving, by probability": partial(halving, signal=Trial.probabilities, first_rung=16),
}
