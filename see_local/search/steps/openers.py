"""APE's search for the words that open a chain of thought. They become the prompt's prefill."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from see_local.core.events import SpeedMeasured
from see_local.data.splits import stratified
from see_local.engines.protocol import ModelInfo
from see_local.program import Request, Row
from see_local.scoring.likelihood import Likelihood
from see_local.search.filters import FINALISTS
from see_local.search.ledger import Candidate, Draft, Edit
from see_local.search.proposing.metaprompt import ask, clip
from see_local.search.proposing.templates import TEMPERATURE
from see_local.search.recipe import Stop
from see_local.search.state import Search
from see_local.search.steps.induction import propose

REASONED, WRITTEN, RANKED = 0.3, 0.4, 0.55  # The share of the budget that is spent by then.
PLAIN_OPENER = "Let us work through this step by step."
CHAINS, ROWS_AT_ONCE = 32, 8
OPENER_TOKENS = 32
SCORED_WORDS = 40  # An opener affects the start of a chain most, and every scored token costs a request.


class Openers:
    """Three steps, each of which works on what the one before it found."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._chains: dict[Row, str] = {}  # The start of each chain that ended in the right answer.
        self._finalists: list[Candidate] = []  # The plain opener is first.

    def reason(self, search: Search) -> None:
        """Run the plain opener on train rows, and keep each chain that ends in the right answer."""
        search.start_round(REASONED)
        ledger, budget = search.ledger, search.budget
        plain = search.start.program.edited(search.last, prefill=PLAIN_OPENER)
        self._finalists = [ledger.add(Draft(plain, (search.start,), search.last, move="plain opener"))]
        rows, cells = iter(stratified(search.train, search.rng)), search.evaluator.cells[plain]
        while len(self._chains) < CHAINS and (batch := list(itertools.islice(rows, ROWS_AT_ONCE))):
            began = budget.spent
            search.evaluator.run([plain], batch)
            search.emit(SpeedMeasured())
            right = {row: cells[row].prediction.reply.text.strip() for row in batch if cells[row].score == 1}
            self._chains |= {row: " ".join(text.split(" ")[:SCORED_WORDS]) for row, text in right.items()}
            if 2 * budget.spent - began > (REASONED if self._chains else 1):
                break
        ledger.rounds[ledger.phase] += 1
        if not self._chains:
            ledger.warnings.append(
                "No chain of thought ended in the right answer, so no opener could be ranked. Raise the "
                "budget or `optimize --max-output-tokens`, or have the instruction ask for a last line like "
                "'Answer: ...'."
            )
            raise Stop("no_right_chain")

    def rank(self, search: Search) -> None:
        """Have other openers written, and keep those after which the chains are most likely."""
        search.start_round(RANKED)
        ledger, budget, drafts = search.ledger, search.budget, partial(self._drafts, search)
        programs = [each.program for each in propose(search, drafts, self._count, WRITTEN, rows=0)]
        likelihood, filter = Likelihood(search.engine, self._chains.__getitem__), search.method.filter

        def price(rows: int) -> float:
            counts = filter.expected_rows(len(programs), rows)
            return sum(map(partial(budget.rows, reply=2 * SCORED_WORDS), programs, counts))

        rows = list(self._chains)[: max(1, budget.most(len(self._chains), price, RANKED))]
        likelihood.run(passed := filter.run(likelihood, programs, rows), rows)
        passed.sort(key=lambda program: -likelihood.score(program, rows))
        self._finalists += [ledger.candidates[program] for program in passed[:FINALISTS]]
        ledger.rounds[ledger.phase] += 1

    def confirm(self, search: Search) -> None:
        """Compare the finalists by the metric. Likelihood would favour the opener that wrote the chains."""
        search.start_round(1)
        plain, count, budget = self._finalists[0].program, len(self._finalists), search.budget
        rows = budget.most(len(search.dev), lambda rows: budget.rows(plain, rows * count), 1)
        search.pool.widen(search.dev[: max(1, rows)])
        search.end_round(self._finalists)

    def _drafts(self, search: Search, proposer: ModelInfo) -> Iterator[Draft]:
        def request_at(row: Row, seed: int, width: int) -> Request:
            text = f"Question: {clip(row.text, width)}\nAnswer: ____ {clip(self._chains[row], width)}"
            return replace(ask("opener", OPENER_TOKENS, seed, TEMPERATURE, text=text), model=proposer.name)

        for row in itertools.cycle(self._chains):
            request = search.proposers.fitted(partial(request_at, row, search.proposers.seed("opener")))
            edit = Edit(request, None, "prefill", (PLAIN_OPENER,), lambda old, new: replace(old, prefill=new))
            yield replace(self._finalists[0].with_edits(search.last, edit), move="opener")
