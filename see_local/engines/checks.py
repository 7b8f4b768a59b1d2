"""Checks that an engine does what a search relies on, and measures its speed. `doctor --run` runs them."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from scipy.special import softmax

from see_local.engines.protocol import Engine
from see_local.program import Constraint, Message, Request, Usage
from see_local.program.reading.text import json_object
from see_local.program.server.probing import TRIALS, UNLIKELY

QUIZ = "This is a quiz on geography, and the answer to every question is a city. " * 12
CAPITALS = {"France": " Paris", "Italy": " Rome", "Japan": " Tokyo", "Peru": " Lima"}
LABELS = tuple(CAPITALS.values())
QUESTIONS = [
    Request((Message("user", f"{QUIZ}Which is the capital of {land}?"),), "It is") for land in CAPITALS
]
# Each label after each of two questions, and then a continuation of several tokens.
SCORED = [replace(question, continuation=label) for question in QUESTIONS[:2] for label in LABELS]
SCORED += [replace(QUESTIONS[0], continuation=" a large and very old city on a river.")]
SCHEMA = {
    "type": "object",
    "properties": {"is_city": {"type": "boolean"}},
    "required": ["is_city"],
    "additionalProperties": False,
}
LEAST_CACHED = 0.7
TIMED_SECONDS, LARGEST_BATCH = 2, 1024


class Check(NamedTuple):
    name: str
    state: Literal["passed", "failed", "skipped"]
    detail: str


class Yardstick(NamedTuple):
    """From a plain forward pass: the log-probability of each token of each continuation in `SCORED`."""

    logprobs: Sequence[Sequence[float]]
    tolerance: float  # For a token's log-probability.


def checks(engine: Engine, yardstick: Yardstick | str, is_served: bool = False) -> Iterator[Check]:
    """In place of a yardstick, give the reason that there is none."""
    yield _cache(engine, is_served)
    yield _labels(engine)
    yield _schema(engine)
    yield _sampling(engine)
    for name, compare in {"Log-probabilities": _logprobs, "Label scores": _label_scores}.items():
        if isinstance(yardstick, str):
            yield Check(name, "skipped", yardstick)
        else:
            error = compare(engine, yardstick.logprobs)
            yield _verdict(name, error <= yardstick.tolerance, f"{error:.4f} from a plain forward pass")


def speeds(engine: Engine) -> dict[str, float]:
    """Each is for a second, in the smallest batch that takes long enough to time."""

    def asked(text: str, max_tokens: int) -> Request:
        return Request((Message("user", text),), max_tokens=max_tokens)

    return {
        "prompt_tokens": _rate(
            engine, lambda name: asked(f"{name}. {QUIZ}", 1), lambda usage, _: usage.computed
        ),
        "output_tokens": _rate(
            engine,
            lambda name: asked(f"Tell a story about {name}.", 32),
            lambda usage, _: usage.output_tokens,
        ),
        "rows": _rate(
            engine, lambda name: asked(f"{QUIZ}Which city is {name} km from Oslo?", 4), lambda _, rows: rows
        ),
    }


def _rate(engine: Engine, request: Callable[[int], Request], work: Callable[[Usage, int], int]) -> float:
    size = 1
    while True:
        began = time.perf_counter()
        replies = engine.generate([request(number) for number in range(size, 2 * size)])
        if (seconds := time.perf_counter() - began) >= TIMED_SECONDS or size >= LARGEST_BATCH:
            return work(sum((reply.usage for reply in replies), Usage()), size) / seconds
        size *= 4


def _cache(engine: Engine, is_served: bool) -> Check:
    first, *others = (replace(question, prefill="", max_tokens=1) for question in QUESTIONS)
    engine.generate([first])
    usage = sum((reply.usage for reply in engine.generate(others)), Usage())
    if is_served and not usage.cached_tokens:
        return Check("Prefix cache", "skipped", "the server reports no cached tokens")
    share = usage.cached_tokens / max(1, usage.prompt_tokens)
    return _verdict("Prefix cache", share >= LEAST_CACHED, f"{share:.0%} of the prompt tokens were cached")


def _labels(engine: Engine) -> Check:
    if "choice" in engine.lacks:
        return Check("Label constraint", "skipped", "the server has none")
    request = replace(QUESTIONS[0], prefill="", constraint=TRIALS["choice"])
    [reply] = engine.generate([request])
    is_held = reply.text.strip() in UNLIKELY and reply.finish == "stop"
    return _verdict("Label constraint", is_held, f"the reply was {reply.text!r}")


def _schema(engine: Engine) -> Check:
    if "json" in engine.lacks:
        return Check("Schema constraint", "skipped", "the server has none")
    [reply] = engine.generate(
        [replace(QUESTIONS[0], prefill="", max_tokens=48, constraint=Constraint.to_schema(SCHEMA))]
    )
    is_held = json_object(reply.text) in ({"is_city": True}, {"is_city": False})
    return _verdict("Schema constraint", is_held, f"the reply was {reply.text!r}")


def _sampling(engine: Engine) -> Check:
    request = Request((Message("user", "Name any animal."),), max_tokens=8, temperature=1.5)
    texts = {reply.text for reply in engine.generate([replace(request, seed=seed) for seed in range(6)])}
    return _verdict("Sampling", len(texts) > 1, f"{len(texts)} of 6 replies were distinct")


def _logprobs(engine: Engine, plain: Sequence[Sequence[float]]) -> float:
    pairs = zip(engine.score(SCORED), plain, strict=True)
    return max(abs((reply.logprob or 0) - sum(tokens)) / len(tokens) for reply, tokens in pairs)


def _label_scores(engine: Engine, plain: Sequence[Sequence[float]]) -> float:
    """The labels start with different tokens, so those decide their probabilities."""
    replies = engine.generate([replace(question, labels=LABELS) for question in QUESTIONS[:2]])
    found = softmax([reply.logprobs for reply in replies], axis=1)
    firsts = [tokens[0] for tokens in plain]
    expected = softmax([firsts[: len(LABELS)], firsts[len(LABELS) : 2 * len(LABELS)]], axis=1)
    return float(abs(found - expected).max())


def _verdict(name: str, has_passed: bool, detail: str) -> Check:
    return Check(name, "passed" if has_passed else "failed", detail)
