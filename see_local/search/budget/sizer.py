"""How long a program is, and how many examples it has room for."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import cache, cached_property, partial
from statistics import fmean

from see_local.core.settings import SearchSettings
from see_local.engines import TokenCounter
from see_local.program import Program, Row
from see_local.program.reading.reasoning import FOLLOW_UP_TOKENS
from see_local.scoring import Refusals

NO_ROW = Row((("input", ""),), ())
COUNTED_ROWS = 12  # Each count may be a request to a server, so only this many rows stand for the rest.

Rows = Sequence[Row]


class Sizer:
    """A program fits if it keeps to the user's limits and leaves room for a row and its reply."""

    def __init__(
        self, model: TokenCounter, limits: SearchSettings, baseline: Program, rows: Rows, refusals: Refusals
    ) -> None:
        self._count = cache(lambda program, row: sum(map(model.count, program.requests(row))))
        self._window = model.context - baseline.decoding.max_output_tokens
        # An example makes sense only beside its own tools, and a request has one set of them.
        self._max_examples = 0 if any(row.tools for row in rows) else limits.max_examples
        self._baseline, self._refused = baseline, refusals.causes
        rows, bare = sorted(rows, key=lambda row: row.size), self.tokens(baseline)
        rows = rows[: bisect_right(rows, self._window, key=partial(self._count, baseline))]
        self.has_room = bool(rows)
        longest = max((self._count(baseline, row) - bare for row in rows[-COUNTED_ROWS:]), default=0)
        self._room = min(limits.max_prompt_tokens, self._window - longest)
        self._beside_a_row = self._window - longest - FOLLOW_UP_TOKENS
        self.reasoning_room = self._beside_a_row - bare  # With the starting prompt.
        self._sample = tuple(rows[len(rows) // (2 * COUNTED_ROWS) :: max(1, len(rows) // COUNTED_ROWS)])
        self.typical_row = fmean([self._count(baseline, row) - bare for row in self._sample] or [0])

    def tokens(self, program: Program) -> int:
        """The program's prompt as templated, without a row."""
        return self._count(program, NO_ROW)

    def length(self, program: Program) -> int:
        """The same, with the examples that a typical row gets for itself."""
        own = program.neighbours and round(program.neighbours * self._typical_example)
        return self.tokens(program) + own

    @cached_property
    def _typical_example(self) -> float:
        shown = self._baseline.edited(self._baseline.last, examples=self._sample)
        return (self.tokens(shown) - self.tokens(self._baseline)) / max(1, len(self._sample))

    def fits(self, program: Program) -> bool:
        for prompt in program.prompts.values():
            has_too_many = len(prompt.examples) + program.neighbours > self._max_examples
            if has_too_many or (prompt.reasoning and not prompt.suits_reasoning):
                return False
            if prompt.reasoning and self.length(program) + prompt.reasoning.tokens > self._beside_a_row:
                return False
        is_refused = any(row in self._refused for row in program.examples)
        return not is_refused and self.length(program) <= self._room

    def filled(self, program: Program, name: str, rows: Rows) -> Program:
        return program.edited(name, examples=self.fitting(program, name, rows))

    def fitting(self, program: Program, name: str, rows: Rows, most: int = 0) -> tuple[Row, ...]:
        """As many of the rows as fit in place of one prompt's examples. Oversized ones are skipped."""
        most = max(0, min(self._max_examples - program.neighbours, most or self._max_examples))
        rows = [row for row in rows[: 2 * most + COUNTED_ROWS] if row.answers and row not in self._refused]
        if self.fits(program.edited(name, examples=(examples := tuple(rows[:most])))):
            return examples
        bare = self.length(program.edited(name, examples=()))
        examples, room, skipped = (), self._room - bare, 0
        for row in rows:
            length = self.length(program.edited(name, examples=(row,))) - bare
            if length <= room:
                examples, room = (*examples, row), room - length
            else:
                skipped += 1
            if len(examples) >= most or skipped > COUNTED_ROWS:
                break
        # Tokens can merge differently across examples, so the sum is only an estimate.
        while examples and not self.fits(program.edited(name, examples=examples)):
            examples = examples[:-1]
        return examples
