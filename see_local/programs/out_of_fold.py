"""Stands in for a program in a cross-validation. Each row is answered by one that was searched without it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from see_local.core.prompt import Prompt
from see_local.core.task import Row
from see_local.engines.protocol import Request
from see_local.programs.base import Exchange, Program


@dataclass(frozen=True, eq=False)
class OutOfFold(Program):
    final: Program  # Searched on all the rows. It answers any other row.
    by_row: Mapping[Row, Program]

    __hash__, __eq__ = object.__hash__, object.__eq__

    @property
    def shipped(self) -> Program:
        return self.final

    @property
    def prompts(self) -> Mapping[str, Prompt]:
        return self.final.prompts

    def exchange(self, row: Row) -> Exchange:
        return self.by_row.get(row, self.final).exchange(row)

    def requests(self, row: Row) -> list[Request]:
        return self.final.requests(row)

    def template(self, columns: Sequence[str]) -> Request:
        return self.final.template(columns)

    def to_json(self) -> dict[str, Any]:
        return self.final.to_json()
