"""Moves on a pipeline's steps. Each goes first to the step that is most to blame."""

from collections.abc import Iterator, Sequence
from random import Random

from see_local.data.splits import stratified
from see_local.program import Program, Row
from see_local.search.budget.lengths import Sizer
from see_local.search.filters import SMALL_SET
from see_local.search.ledger import Draft, Edit
from see_local.search.mistakes import Mistake, Mistakes
from see_local.search.moves import rules
from see_local.search.pool import Pool
from see_local.search.proposing.metaprompt import ask
from see_local.search.proposing.proposers import Proposers
from see_local.search.recipe import move
from see_local.search.traces import Traces


@move("step examples")
def grow(pool: Pool, traces: Traces, mistakes: Mistakes, sizer: Sizer, rng: Random) -> Iterator[Draft]:
    """Up to twice the examples, for all the steps to blame at once, and then for each by itself."""
    best, blamed = pool.best, _blamed(pool, traces, mistakes)
    grown, together = [], best.program
    for step in filter(blamed.get, blamed):
        own = best.program.prompts[step].examples
        inputs = {row.inputs for row in own}
        new = [
            row for row in stratified(traces.examples(best.program, step), rng) if row.inputs not in inputs
        ]
        rows = [*own, *new[: max(SMALL_SET, len(own))]]
        grown.append(_with_examples(best.program, step, rows, sizer))
        together = _with_examples(together, step, rows, sizer)
    for program in [together, *grown]:
        yield Draft(program, (best,))


@move("resample step")
def resample(pool: Pool, traces: Traces, mistakes: Mistakes, sizer: Sizer, rng: Random) -> Iterator[Draft]:
    """Other examples, drawn from all the runs so far."""
    best = pool.best
    for step, own in _blamed(pool, traces, mistakes).items():
        size = max(SMALL_SET, len(best.program.prompts[step].examples))
        if own and (rows := stratified(traces.examples(best.program, step), rng)[:size]):
            yield Draft(_with_examples(best.program, step, rows, sizer), (best,))


@move("step rule")
def add_rule(
    pool: Pool, traces: Traces, mistakes: Mistakes, proposers: Proposers, rng: Random
) -> Iterator[Draft]:
    for step, own in _blamed(pool, traces, mistakes).items():
        group = rng.sample(own, min(len(own), proposers.limits.mistakes))
        for _ in range(rules.DRAWS if group else 0):
            yield rules.with_new_rule(pool.best, group, proposers, step=step)


@move("reword step")
def reword(pool: Pool, traces: Traces, mistakes: Mistakes, proposers: Proposers) -> Iterator[Draft]:
    for step, own in _blamed(pool, traces, mistakes).items():
        if own and (wording := (prompt := pool.best.program.prompts[step]).wording) and not prompt.is_long:
            request = ask(
                "semantic", proposers.room_for([wording]), proposers.seed("semantic"), instruction=wording
            )
            yield Draft(pool.best.program, (pool.best,), (Edit(request, inherited=(wording,), step=step),))


@move("cross steps")
def cross(pool: Pool) -> Iterator[Draft]:
    """The best pipeline, with one step from another member."""
    best, *others = pool.members
    for other in others:
        for step, prompt in other.program.prompts.items():
            yield Draft(best.program.with_prompt(step, prompt), (best, other))


def _blamed(pool: Pool, traces: Traces, mistakes: Mistakes) -> dict[str, list[Mistake]]:
    return traces.blame(pool.best.program, mistakes.of(pool.best))


def _with_examples(program: Program, step: str, rows: Sequence[Row], sizer: Sizer) -> Program:
    """With as many of them as fit."""
    for count in range(len(rows), 0, -1):
        edited = program.edited(step, examples=tuple(rows[:count]))
        if sizer.fits(edited):
            return edited
    return program
