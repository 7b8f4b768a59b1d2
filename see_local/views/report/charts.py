"""Where the report's charts put things. Positions are in per cent of the plot, from its top left."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple


class Interval(NamedTuple):
    low: float
    mean: float
    high: float
    zero: float


class Step(NamedTuple):
    """A round. The best score stays at `y` from `x` until the next round ends, at `until` and `next_y`."""

    x: float
    y: float
    until: float
    next_y: float
    standing: dict[str, Any]


class Band(NamedTuple):
    phase: int
    x: float
    width: float


class Progress(NamedTuple):
    steps: list[Step]
    bands: list[Band]
    scores: list[tuple[float, float]]  # Ticks, as (position, value).
    seconds: list[tuple[float, float]]


class Dot(NamedTuple):
    x: float
    y: float
    candidate: dict[str, Any]
    role: str  # `baseline`, `best`, `short` or nothing.


class Lengths(NamedTuple):
    dots: list[Dot]
    tokens: list[tuple[float, int]]  # Ticks, as (position, value).


class Point(NamedTuple):
    """The answers with at least this confidence: their share of the rows, and how many of them are wrong."""

    x: float
    y: float
    share: float
    error: float


class Coverage(NamedTuple):
    points: list[Point]
    errors: list[tuple[float, float]]  # Ticks, as (position, value).


def coverage(confidences: Sequence[float], wrong: Sequence[bool]) -> Coverage:
    """Error against the share answered. Fewer rows than a tenth say too little to be drawn."""
    ranked = sorted(zip(confidences, wrong, strict=True), key=lambda pair: -pair[0])
    mistakes = list(itertools.accumulate(is_wrong for _, is_wrong in ranked))
    ends = [n for n in range(1, len(ranked)) if ranked[n][0] < ranked[n - 1][0] and n >= len(ranked) / 10]
    rates = {n / len(ranked): mistakes[n - 1] / n for n in [*ends[:: 1 + len(ends) // 200], len(ranked)]}
    top = max(1, math.ceil(25 * max(rates.values()))) / 25
    points = [
        Point(_place(share, 0, 1), _place(error, top, 0), share, error) for share, error in rates.items()
    ]
    return Coverage(points, [(25 * quarter, top * (1 - quarter / 4)) for quarter in range(5)])


def lengths(candidates: Sequence[dict[str, Any]], result: dict[str, Any]) -> Lengths:
    """Dev score against length, on a scale that doubles. The prompts that were tested are drawn last."""
    roles = {result[role]["id"]: role for role in ("short", "baseline", "best")}
    tested = [
        candidates[number] | {"dev": result[role]["dev"], "dev_rows": result["dev_rows"]}
        for number, role in roles.items()
    ]
    shown = [*(each for each in candidates if each["dev_rows"] and each["id"] not in roles), *tested]
    powers = [math.log2(max(1, each["tokens"])) for each in shown]
    least, most = math.floor(min(powers)), math.floor(max(powers)) + 1
    return Lengths(
        [
            Dot(_place(power, least, most), _place(each["dev"], 1, 0), each, roles.get(each["id"], ""))
            for power, each in zip(powers, shown, strict=True)
        ],
        [(_place(power, least, most), 2**power) for power in range(least, most + 1)],
    )


def intervals(gains: Sequence[dict[str, float]]) -> list[Interval]:
    """On one scale, which holds 0."""
    least = min(0, *(gain["low"] for gain in gains)) - 0.02
    most = max(0, *(gain["high"] for gain in gains)) + 0.02
    points = ((gain["low"], gain["mean"], gain["high"], 0) for gain in gains)
    return [Interval(*(_place(value, least, most) for value in values)) for values in points]


def progress(history: Sequence[dict[str, Any]], seconds: float) -> Progress | None:
    if not (seconds and (rounds := [standing for standing in history if standing["score"] is not None])):
        return None
    least = min(0, math.floor(min(standing["score"] for standing in rounds)))
    most = 0 if least else 1  # Log-probabilities lie below 0.
    points = [(_place(each["seconds"], 0, seconds), _place(each["score"], most, least)) for each in rounds]
    following = [*points[1:], (100, points[-1][1])]
    steps = [Step(*point, *after, each) for point, after, each in zip(points, following, rounds, strict=True)]
    bands, start = [], 0.0
    for phase, within in itertools.groupby(steps, key=lambda step: step.standing["phase"]):
        *_, last = within
        bands.append(Band(phase, start, round(last.x - start, 2)))
        start = last.x
    quarters = [quarter / 4 for quarter in range(5)]
    return Progress(
        steps,
        bands,
        [(100 * share, most + share * (least - most)) for share in quarters],
        [(100 * share, share * seconds) for share in quarters],
    )


def _place(value: float, start: float, end: float) -> float:
    return round(100 * (value - start) / (end - start), 2)
