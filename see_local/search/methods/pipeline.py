"""The method for a pipeline: run it, find the step to blame, and mend that step."""

from collections.abc import Iterator, Sequence

from see_local.data.splits import stratified
from see_local.program import Program, Row
from see_local.search.filters import Race
from see_local.search.ledger import Draft
from see_local.search.mistakes import Mistake
from see_local.search.moves import operators, rules
from see_local.search.recipe import Method, Step, move
from see_local.search.state import SMALL_SET, Search
from see_local.search.steps import rows
from see_local.search.steps.rounds import Evolve, Round
from see_local.search.steps.rows import ChooseDevRows, MeasureSpeed

ROWS_A_TRY, MOST_TRIES = 16, 3
EXPLORING_SHARE = 0.1  # Of the budget that is left.


def blamed(search: Search) -> dict[str, list[Mistake]]:
    return search.traces.blame(search.best.program, search.mistakes.of(search.best))


def once(search: Search) -> list[str]:
    """For a move that chooses its prompts itself."""
    return [""]


def explore(search: Search) -> None:
    """Run the best pipeline on unsolved train rows, until enough are solved to double its examples.

    Only those runs can give a middle step examples. If it solves no row, or has met them all, it is sampled.
    """
    best, until, evaluator = search.best.program, search.budget.after(EXPLORING_SHARE), search.evaluator
    wanted = max(SMALL_SET, *(2 * len(prompt.examples) for prompt in best.prompts.values()))
    for attempt in range(MOST_TRIES):
        solved = dict(search.traces.solved())
        unsolved = [row for row in search.train if row not in solved]
        if len(solved) >= wanted or not unsolved or search.budget.spent > until:
            return
        is_stuck = (attempt and not solved) or not evaluator.unscored(best, unsolved)
        program = best.sampled(search.rng.randrange(1, 2**31)) if is_stuck else best
        rows = evaluator.unscored(program, unsolved)
        evaluator.run([program], search.rng.sample(rows, min(len(rows), ROWS_A_TRY)))


@move("step examples", once)
def grow(search: Search, _: str) -> Iterator[Draft]:
    """Up to twice the examples, for all the prompts to blame at once, and then for each by itself."""
    best, alone, together = search.best, [], search.best.program
    for name in blamed(search):
        own, traced = best.prompts[name].examples, search.traces.examples(best.program, name)
        inputs = {row.inputs for row in own}
        new = [row for row in stratified(traced, search.rng) if row.inputs not in inputs]
        rows = [*own, *new[: max(SMALL_SET, len(own))]]
        alone.append(Draft(_with_examples(search, best.program, name, rows), (best,), name))
        together = _with_examples(search, together, name, rows)
    yield from [Draft(together, (best,)), *alone]


@move("resample step", blamed)
def resample(search: Search, name: str) -> Iterator[Draft]:
    """Other examples, drawn from all the runs so far."""
    best, size = search.best, max(SMALL_SET, len(search.best.prompts[name].examples))
    if rows := stratified(search.traces.examples(best.program, name), search.rng)[:size]:
        yield Draft(_with_examples(search, best.program, name, rows), (best,), name)


@move("step rule", once)
def add_rule(search: Search, _: str) -> Iterator[Draft]:
    for name, mistakes in blamed(search).items():
        yield from rules.with_new_rules(search, search.best, name, rules.sampled(search, mistakes))


@move("reword step", blamed)
def reword(search: Search, name: str) -> Iterator[Draft]:
    if search.best.prompts[name].wording and not search.best.prompts[name].is_long:
        yield operators.reworded(search, search.best, name)


@move("cross steps", lambda search: search.baseline.free)
def cross(search: Search, name: str) -> Iterator[Draft]:
    for other in search.pool.members[1:]:
        yield search.best.with_prompt(name, other.prompts[name], other)


def _with_examples(search: Search, program: Program, name: str, rows: Sequence[Row]) -> Program:
    edited = (program.edited(name, examples=tuple(rows[:count])) for count in range(len(rows), 0, -1))
    return next(filter(search.sizer.fits, edited), program)


choose_dev_rows = ChooseDevRows(programs=12, example_sets=4)
TRACE: list[Step] = [rows.find_mistakes, explore]

PIPELINE = Method(
    phases={
        "Initialise": [MeasureSpeed(), choose_dev_rows, Round([])],
        # Examples come first. They fix a step's format, without which the next step can't use its output.
        "Bootstrap": [Evolve([grow], share=0.7, tolerance=2, before=TRACE)],
        "Feedback": [Evolve([resample, add_rule, reword], share=0.5, tolerance=1, before=TRACE)],
        "Fusion": [Evolve([cross], share=0.5, tolerance=1)],
    },
    between_rounds=[rows.widen_if_perfect],
    between_cycles=[rows.stop_if_perfect, choose_dev_rows],
    filter=Race(),
)
