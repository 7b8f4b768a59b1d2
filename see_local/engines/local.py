"""What the in-process engines share: requests go in as token ids, and replies come out step by step."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

from see_local.engines.failures import explained_failures
from see_local.engines.protocol import TOO_LONG, BatchCalls, Call, Reply, Request, Steps, Usage, Watch, gather
from see_local.engines.text.chat import THINK, ChatFormat
from see_local.engines.text.counting import LocalCounter


@dataclass(frozen=True)
class Job:
    """A request as token ids. One with a continuation is scored, and one without is generated."""

    place: int
    request: Request
    prompt: tuple[int, ...]
    continuation: tuple[int, ...] = ()

    @property
    def length(self) -> int:
        """The job's greatest possible length in tokens."""
        return len(self.prompt) + (len(self.continuation) or self.request.max_tokens)


class LocalEngine(LocalCounter, BatchCalls):
    """An `Engine` over a model that this process has loaded."""

    idle_seconds = 0.0

    def _call(self, call: Call, requests: Sequence[Request], watch: Watch) -> list[Reply]:
        if call == "score" and not all(request.continuation for request in requests):
            raise ValueError("a request to score needs a continuation")
        jobs = [Job(place, request, self.chat.encode(request)) for place, request in enumerate(requests)]
        if call == "score":
            jobs = [replace(job, continuation=self.chat.encode_continuation(job.request)) for job in jobs]
        return gather(self._all_steps(jobs), watch)

    def _all_steps(self, jobs: list[Job]) -> Steps:
        yield {job.place: TOO_LONG for job in jobs if job.length > self.context}
        runnable = [job for job in jobs if job.length <= self.context]
        runnable.sort(key=lambda job: job.request.messages)  # So that those with one prefix run together.
        with explained_failures():
            yield from self._steps(runnable)

    def _reply(self, job: Job, output: list[int], cached: int) -> Reply:
        """The reply that a job has if its output ends here."""
        text = self.chat.decode(output)
        usage = Usage(len(job.prompt), cached, len(output))
        if stops := [text.index(stop) for stop in job.request.stop if stop in text]:
            return Reply(self._interrupted(job.request, text[: min(stops)]), "stop", usage)
        if self.chat.end_tokens.intersection(output[-1:]):
            return Reply(text, "stop", usage)
        return Reply(self._interrupted(job.request, text), "length", usage)

    def _interrupted(self, request: Request, text: str) -> str:
        """Text that the model didn't end itself. If it is thinking that the template opened, it gets the tag.

        A prefill or a constraint makes the model answer at once, so such a reply is not thinking.
        """
        is_opened = isinstance(self.chat, ChatFormat) and self.chat.opens_thinking
        is_thinking = is_opened and not (request.prefill or request.constraint or "</think>" in text)
        return THINK + text if is_thinking else text

    @abstractmethod
    def _steps(self, jobs: list[Job]) -> Steps:
        """Run the jobs, yielding what each step of the model finished."""

    @abstractmethod
    def close(self) -> None:
        """Give the model's memory back."""
