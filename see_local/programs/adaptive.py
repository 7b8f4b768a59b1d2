"""The program that gives each row its own examples, and calibrates its label scores."""

from collections.abc import Generator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from see_local.core.errors import InputError
from see_local.core.prompt import Prompt
from see_local.core.task import Row
from see_local.engines.protocol import Reply, Request
from see_local.programs.base import Exchange, Program
from see_local.programs.calibration import Calibration
from see_local.programs.decoding import Decoding, Prediction
from see_local.programs.neighbours import Neighbours
from see_local.retrieval.bank import NO_FAMILY, Bank, key_of
from see_local.retrieval.index import Floats


@dataclass(frozen=True)
class Adaptive(Program):
    """The prompt's own examples come before a row's neighbours, so that they are cached.

    With a calibration it scores labels, and with none it generates a reply.
    """

    bank: Bank[Row]
    neighbours: Neighbours = Neighbours()
    calibration: Calibration | None = None

    calibration_type: ClassVar[type[Calibration]] = Calibration
    __hash__ = Program.__hash__

    @property
    def own_examples(self) -> int:
        return self.neighbours.count

    @property
    def needs_model(self) -> bool:
        return not self.calibration or self.calibration.reach > 0

    def prepare(self, rows: Sequence[Row]) -> None:
        self.bank.look_up(rows)

    def exchange(self, row: Row) -> Exchange:
        if not self.calibration:
            return self.decoding.read((yield from self._ask(row)))
        prior = self.bank.prior(self.bank.match(row))
        if not self.calibration.needs_model(prior):
            return self._likeliest(prior, None)
        reply = yield from self._ask(row)
        if not reply.logprobs:  # The row is too long or was refused, but the classifier can still answer.
            return self._likeliest(prior, None)
        return self._likeliest(self.calibration.combined(prior, np.array(reply.logprobs)), reply)

    def request(self, row: Row) -> Request:
        if not row.has_input:  # Only the shared part is wanted.
            return self.decoding.request(self.prompt, self.prompt.messages(row))
        return self._request(row, self.neighbours.count)

    def template(self, columns: Sequence[str]) -> Request:
        raise InputError(
            "This program is adaptive, and one prompt can't hold it. Use --format python --output DIR."
        )

    def with_neighbours(self, **changes: Any) -> Self:
        return replace(self, neighbours=replace(self.neighbours, **changes))

    def to_json(self) -> dict[str, Any]:
        calibration = self.calibration and asdict(self.calibration)
        return super().to_json() | {
            "adaptive": {"neighbours": asdict(self.neighbours), "calibration": calibration}
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any], decoding: Decoding, bank: Bank[Row]) -> Self:
        neighbours, fitted = stored["adaptive"]["neighbours"], stored["adaptive"]["calibration"]
        calibration = fitted and cls.calibration_type(**fitted | {"bias": tuple(fitted["bias"])})
        return cls(Prompt.from_json(stored["prompt"]), decoding, bank, Neighbours(**neighbours), calibration)

    def _ask(self, row: Row) -> Generator[Request, Reply, Reply]:
        for count in self.neighbours.counts:
            reply = yield self._request(row, count)
            if reply.finish not in {"too_long", "refused"}:
                break
        return reply

    def _request(self, row: Row, count: int) -> Request:
        bank, prompt, match = self.bank, self.prompt, self.bank.match(row)
        if match.family != NO_FAMILY:
            others = tuple(example for example in prompt.examples if bank.family(example) != match.family)
            prompt = prompt if others == prompt.examples else replace(prompt, examples=others)
        if count:
            shown = {key_of(example.text) for example in prompt.examples}
            prompt = replace(
                prompt, examples=(*prompt.examples, *self.neighbours.of(bank, match, shown, count))
            )
        request = self.decoding.request(prompt, prompt.messages(row))
        if prompt.examples != self.prompt.examples:
            request = replace(request, lead=min(self.prompt.lead, prompt.lead))
        return self._scoring(request, row)

    def _scoring(self, request: Request, row: Row) -> Request:
        """With a calibration, the request is for the shortlisted labels' scores."""
        if not self.calibration:
            return request
        bank, lead = self.bank, self.decoding.lead(self.prompt)
        shortlist = self.calibration.shortlisted(bank.prior(bank.match(row)))
        labels = tuple(lead + bank.labels[label] for label in shortlist)
        return replace(
            request, constraint=None, labels=labels, max_tokens=max(request.max_tokens, len(labels))
        )

    def _likeliest(self, logprobs: Floats, reply: Reply | None) -> Prediction:
        label = self.bank.labels[int(logprobs.argmax())]
        return Prediction(label, "ok", replace(reply or Reply(), text=label), np.exp(logprobs), bool(reply))
