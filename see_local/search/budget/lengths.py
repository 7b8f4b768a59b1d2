"""How long programs are, and how many examples the limits allow."""

from collections.abc import Sequence
from functools import cache

from see_local.core.settings import SearchSettings
from see_local.core.task import Row
from see_local.engines.protocol import TokenCounter
from see_local.programs import Program

NO_ROW = Row((("input", ""),), ())


class Sizer:
    """A program fits if it keeps to the user's limits and leaves room for a row and its reply."""

    def __init__(
        self, counter: TokenCounter, settings: SearchSettings, baseline: Program, rows: Sequence[Row]
    ) -> None:
        self._count = cache(lambda program, row: counter.count(program.request(row)))
        self._baseline = baseline
        self._window = counter.context - baseline.decoding.max_output_tokens
        self._max_examples = settings.max_examples
        fitting = [row for row in rows if not self.overflows(row)]
        lengths = [self._count(baseline, row) - self.tokens(baseline) for row in fitting]
        self.typical_row = sum(lengths) / max(1, len(lengths))
        self._room = min(settings.max_prompt_tokens, self._window - max(lengths, default=0))

    def tokens(self, program: Program) -> int:
        """The program's prompt as templated, without a row."""
        return self._count(program, NO_ROW)

    def overflows(self, row: Row) -> bool:
        """Whether the row is too long even with no examples."""
        return self._count(self._baseline, row) > self._window

    def fits(self, program: Program) -> bool:
        return len(program.prompt.examples) <= self._max_examples and self.tokens(program) <= self._room

    def fitting(self, program: Program, rows: Sequence[Row]) -> tuple[Row, ...]:
        """As many of the rows as fit in place of the program's examples. Oversized ones are skipped."""
        bare = self.tokens(program.edit(examples=()))
        examples: tuple[Row, ...] = ()
        room = self._room - bare
        for row in rows[: 2 * self._max_examples + 20]:
            length = self.tokens(program.edit(examples=(row,))) - bare
            if length <= room and len(examples) < self._max_examples:
                examples += (row,)
                room -= length
        # Tokens can merge differently across examples, so the sum is only an estimate.
        while examples and not self.fits(program.edit(examples=examples)):
            examples = examples[:-1]
        return examples
