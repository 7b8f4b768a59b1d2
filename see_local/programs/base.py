"""What every program is, and how many programs share one batch."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from see_local.core.prompt import Prompt
from see_local.core.task import Row
from see_local.engines.protocol import Engine, LimitReached, Reply, Request, Watch, unwatched
from see_local.programs.decoding import Decoding, Prediction

Exchange = Generator[Request, Reply, Prediction]


@dataclass(frozen=True)
class Program(ABC):
    prompt: Prompt  # The part that all rows share, and that moves edit.
    decoding: Decoding

    def __hash__(self) -> int:
        return hash(self.prompt)

    @abstractmethod
    def exchange(self, row: Row) -> Exchange:
        """Yield each request that the row needs, receive its reply, and return the prediction."""

    @abstractmethod
    def template(self, columns: Sequence[str]) -> Request:
        """The request to export, with `{{column}}` in place of each field."""

    def run(self, rows: Sequence[Row], engine: Engine, watch: Watch = unwatched) -> list[Prediction]:
        predictions = dict(run_together([(self, row) for row in rows], engine, watch))
        return [predictions[place] for place in range(len(rows))]

    def request(self, row: Row) -> Request:
        """The first request for a row."""
        return next(self.exchange(row))

    def edit(self, **parts: Any) -> Self:
        """The same program with other parts in its prompt."""
        return replace(self, prompt=replace(self.prompt, **parts))

    def reworded(self, wording: str) -> Self:
        return replace(self, prompt=self.prompt.reworded(wording))

    def to_json(self) -> dict[str, Any]:
        """The decoding is left out, because a run stores it once for all its programs."""
        return {"prompt": self.prompt.to_json()}


def run_together(
    jobs: Sequence[tuple[Program, Row]], engine: Engine, watch: Watch = unwatched
) -> Iterator[tuple[int, Prediction]]:
    """Run each program on its row, with one batch for each step. Yields each job's place and prediction.

    If a limit cuts a batch off, the jobs that it finished are yielded before `LimitReached` is raised.
    """
    exchanges = [program.exchange(row) for program, row in jobs]
    requests = dict(enumerate(map(next, exchanges)))
    while requests:
        places, limit = list(requests), None
        try:
            replies = dict(enumerate(engine.generate(list(requests.values()), watch)))
        except LimitReached as reached:
            replies, limit = dict(reached.replies), reached
        requests = {}
        for index, reply in replies.items():
            try:
                requests[places[index]] = exchanges[places[index]].send(reply)
            except StopIteration as finished:
                yield places[index], finished.value
        if limit:
            raise limit
