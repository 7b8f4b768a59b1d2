"""The method of `--adaptive`: the default one, with a move on each row's neighbours, and calibration.

For labels, calibration takes the place of the moves that correct a model's bias. Candidates are uncalibrated
until the last step. In a search that generates its answers, the steps for calibration change nothing.
"""

from collections.abc import Iterator
from dataclasses import asdict, astuple, replace

from see_local.core.events import Note
from see_local.fitting.calibration import uncalibrated
from see_local.program import Program
from see_local.program.kinds.adaptive import Adaptive
from see_local.program.retrieval.bank import Bank
from see_local.program.retrieval.lookup import RIVALS, Lookup, Neighbours
from see_local.search.ledger import Draft
from see_local.search.methods import extended
from see_local.search.methods.extended import choose_dev_rows, size_pool
from see_local.search.moves import examples, rules
from see_local.search.pool import Race
from see_local.search.recipe import answering, move
from see_local.search.state import Search
from see_local.search.steps.rounds import ChooseDevRows, Evolve, MeasureSpeed, Round, widen_if_perfect

FIRST_COUNTS = (8, 4, 2)  # Of neighbours. The search starts with the most that it can afford.
MOST_NEIGHBOURS = 32
MOST_FOR_ONE = 0.5  # Of the remaining budget. Neighbours aren't cached, so every row pays for them.
FEWEST_ROWS, AMPLE_ROWS = 48, 96  # To fit a calibration on.
MOST_TO_CALIBRATE = 0.9  # Of the remaining budget. Rows scored before a limit cuts a batch off still count.


def with_bank(search: Search, bank: Bank) -> Program:
    """With a shortlist of labels, the search starts from the nearest row of each of the likeliest."""
    decoding = search.baseline.decoding
    calibrates = (decoding.labels or decoding.tags) and search.task.options.constraint != "none"
    lookup = Lookup(bank, calibration=uncalibrated(bank) if calibrates else None)
    start = Adaptive(search.baseline.prompts, decoding, lookup)
    shown = replace(start, lookup=lookup.with_neighbours(count=RIVALS, labels=RIVALS))
    shortlists = lookup.calibration and lookup.calibration.shortlist < len(bank.labels)
    return shown if shortlists and search.sizer.fits(shown) else start


@move("neighbours", answering)
def vary_neighbours(search: Search, name: str) -> Iterator[Draft]:
    """The best program with another number, choice or order of neighbours, or with no other examples."""
    if not (best := search.best.program).lookup:
        return

    def varied(program: Program, **changes: object) -> Program:
        program = replace(program, lookup=program.lookup and program.lookup.with_neighbours(**changes))
        return search.sizer.filled(program, name, program.prompts[name].examples)

    def is_usable(program: Program) -> bool:
        price = search.budget.rows(program, len(search.pool.rows))
        return search.sizer.fits(program) and price <= MOST_FOR_ONE * (1 - search.budget.spent)

    rivals = min(RIVALS, len(best.lookup.bank.labels))
    firsts = (varied(best, count=count, labels=min(count, rivals)) for count in FIRST_COUNTS)
    base = best if best.neighbours else next(filter(is_usable, firsts), None)
    if not (base and base.lookup):
        return
    count, order, labels = astuple(base.lookup.neighbours)
    variants = [
        varied(base),
        varied(base, labels=0 if labels else min(count, rivals)),
        base.edited(name, examples=()),
        varied(base, count=min(2 * count, MOST_NEIGHBOURS)),
        varied(base, order="nearest first" if order == "nearest last" else "nearest last"),
        varied(base, count=max(1, count // 2)),
        varied(base, **asdict(Neighbours())),
    ]
    yield from (Draft(program, (search.best,), name) for program in variants if is_usable(program))


def measure_speed(search: Search) -> None:
    """A prompt with no examples may get long replies, which would make all work seem slow. Labels don't."""
    if search.calibrates:
        search.emit(Note("Dev scores are the right label's probability, on the classifier's hardest rows."))
    MeasureSpeed(until=0.6, example_sets=0 if search.calibrates else 1)(search)


def leaves_enough(search: Search) -> bool:
    """Whether another candidate can be tried, with enough budget left to calibrate the winner."""
    if not (search.calibrates and search.pool.members):
        return True
    rows = max(len(search.pool.rows), min(len(search.dev), FEWEST_ROWS))
    return search.budget.rows(search.best.program, rows) <= MOST_TO_CALIBRATE * (1 - search.budget.spent)


def score_best(search: Search) -> None:
    """Score the pool on more rows and its leader on still more, since a calibration needs many."""
    if search.calibrates:
        search.start_round(max(MOST_TO_CALIBRATE, search.budget.spent))
        ChooseDevRows(programs=5)(search)
        search.end_round([])
        best, budget = search.best.program, search.budget
        rows = search.evaluator.unscored(best, search.dev[:AMPLE_ROWS])
        count = budget.most(len(rows), lambda count: budget.rows(best, count), 1, MOST_TO_CALIBRATE)
        search.evaluator.run([best], rows[:count])


def calibrate_best(search: Search) -> None:
    """Fit the winner's calibration on every row that it was scored on."""
    if (finished := search.pool.scores.finished(search.best.program, search.dev)) != search.best.program:
        search.pool.members = [search.ledger.add(Draft(finished, (search.best,), move="calibrate"))]


FEEDBACK = [*extended.FEEDBACK, rules.add, rules.revise]

ADAPTIVE = replace(
    extended.EXTENDED,
    tries_reference=False,  # It has no bank.
    phases={
        "Initialise": [
            measure_speed,
            choose_dev_rows,
            size_pool,
            Round([], when=lambda search: search.start.program.neighbours > 0),
            # Shared examples come first. They are cached, and tell the model what the classifier doesn't.
            Round([examples.sample], until=0.25, when=leaves_enough),
            Round([examples.reformat, examples.grow], until=0.4, when=leaves_enough),
            Round([examples.reference.given(most=0.1)], when=leaves_enough),
            Round([vary_neighbours], when=leaves_enough),
            Round(extended.INITIAL, when=leaves_enough),
        ],
        "Adapt": [
            score_best,
            Evolve([vary_neighbours, examples.sample], share=0.3, tolerance=2, before=[size_pool]),
        ],
        "Feedback": [Evolve(FEEDBACK, share=0.42, tolerance=1, before=extended.PROBE)],
        "Fusion": extended.EXTENDED.phases["Fusion"],
        "Semantic": [Evolve(extended.SEMANTIC, share=1, tolerance=1, before=[size_pool])],
    },
    between_rounds=[widen_if_perfect],
    last_steps=[calibrate_best],
    filter=Race(bonus=0.25),
    checks={},
    with_bank=with_bank,
    may_reason=False,
    needs_answers=True,
)
