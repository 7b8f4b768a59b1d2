"""What every program is, and how many programs share one batch."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Mapping, Sequence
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

    @property
    def prompts(self) -> Mapping[str, Prompt]:
        """Each of its prompts, by the name of its step."""
        return {"": self.prompt}

    @property
    def shipped(self) -> "Program":
        """The program that is stored and exported for it."""
        return self

    @property
    def own_examples(self) -> int:
        """How many examples each row gets besides the prompt's."""
        return 0

    @property
    def needs_model(self) -> bool:
        """Whether any row may need the language model."""
        return True

    def prepare(self, rows: Sequence[Row]) -> None:  # noqa: B027
        """Called with a batch's rows before their exchanges, for work that is faster in bulk."""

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

    def requests(self, row: Row) -> list[Request]:
        """What to count for the program's length."""
        return [self.request(row)]

    def edit(self, **parts: Any) -> Self:
        """The same program with other parts in its prompt."""
        return self.with_prompt(replace(self.prompt, **parts))

    def reworded(self, wording: str) -> Self:
        return self.with_prompt(self.prompt.reworded(wording))

    def prompt_of(self, step: str) -> Prompt:
        return self.prompts[step] if step else self.prompt

    def with_prompt(self, prompt: Prompt, step: str = "") -> Self:
        return replace(self, prompt=prompt)

    def to_json(self) -> dict[str, Any]:
        """The decoding is left out, because a run stores it once for all its programs."""
        return {"prompt": self.prompt.to_json()}


def run_together(
    jobs: Sequence[tuple[Program, Row]], engine: Engine, watch: Watch = unwatched
) -> Iterator[tuple[int, Prediction]]:
    """Run each program on its row, with one batch for each step. Yields each job's place and prediction.

    If a limit cuts a batch off, the jobs that it finished are yielded before `LimitReached` is raised.
    """
    for _, own in itertools.groupby(jobs, key=lambda job: id(job[0])):
        programs, rows = zip(*own, strict=True)
        programs[0].prepare(rows)
    exchanges = [program.exchange(row) for program, row in jobs]
    replies: dict[int, Any] = dict.fromkeys(range(len(jobs)))  # Sending None starts an exchange.
    limit = None
    while replies:
        requests = {}
        for place, reply in replies.items():
            try:
                requests[place] = exchanges[place].send(reply)
            except StopIteration as finished:
                yield place, finished.value
        if limit or not requests:
            break
        places = list(requests)
        try:
            replies = dict(zip(places, engine.generate(list(requests.values()), watch), strict=True))
        except LimitReached as reached:
            replies, limit = {places[index]: reply for index, reply in reached.replies.items()}, reached
    if limit:
        raise limit
