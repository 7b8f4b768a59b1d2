"""Where the report's charts put things. Positions are in per cent of the plot, from its top left."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from see_local.views.advice import NAMES
from see_local.views.terminal import clock, counted

QUARTERS = (0, 0.25, 0.5, 0.75, 1)


class Dot(NamedTuple):
    x: float
    y: float
    radius: float
    title: str
    opacity: float = 1
    name: str = ""
    name_offset: int = 0  # In pixels, downwards.


class Plot(NamedTuple):
    x_ticks: dict[float, str]
    y_ticks: dict[float, str]
    dots: list[Dot]
    line: Sequence[tuple[float, float]] = ()
    bands: Sequence[tuple[int, float, float]] = ()  # Each phase, with its x and its width.


def coverage(confidences: Sequence[float], wrong: Sequence[bool]) -> Plot:
    """Error against the share answered, surest first. Fewer rows than a tenth say too little to be drawn."""
    ranked = sorted(zip(confidences, wrong, strict=True), key=lambda pair: -pair[0])
    mistakes = list(itertools.accumulate(is_wrong for _, is_wrong in ranked))
    ends = [n for n in range(1, len(ranked)) if ranked[n][0] < ranked[n - 1][0] and n >= len(ranked) / 10]
    rates = {n / len(ranked): mistakes[n - 1] / n for n in [*ends[:: 1 + len(ends) // 200], len(ranked)]}
    top = max(1, math.ceil(25 * max(rates.values()))) / 25
    dots = [
        Dot(
            _place(share, 0, 1),
            _place(error, top, 0),
            0.5,
            f"{share:.0%} answered, {error:.1%} of them wrong",
        )
        for share, error in rates.items()
    ]
    shares = {100 * part: f"{part:.0%}" for part in QUARTERS}
    return Plot(shares, _y_ticks(top, 0, ".0%"), dots, [(dot.x, dot.y) for dot in dots])


def lengths(candidates: Sequence[dict[str, Any]], result: dict[str, Any]) -> Plot:
    """Dev score against length, on a scale that doubles. The prompts that were tested are drawn last."""
    roles = {result[role]["id"]: role for role in ("short", "baseline", "best")}
    tested = [
        candidates[number] | {"dev": result[role]["dev"], "dev_rows": result["dev_rows"]}
        for number, role in roles.items()
    ]
    shown = [*(each for each in candidates if each["dev_rows"] and each["id"] not in roles), *tested]
    powers = [math.log2(max(1, each["tokens"])) for each in shown]
    least, most = math.floor(min(powers)), math.floor(max(powers)) + 1
    dots = []
    for power, each in zip(powers, shown, strict=True):
        title = (
            f"{_title(each['id'], each['dev'], each['dev_rows'])}, with {counted(each['tokens'], 'token')}"
        )
        opacity = 1 if each["dev_rows"] >= result["dev_rows"] else 0.25
        dot = Dot(_place(power, least, most), _place(each["dev"], 1, 0), 2, title, opacity)
        if role := roles.get(each["id"]):
            dot = dot._replace(radius=4, name=NAMES[role], name_offset=20 if role == "short" else -10)
        dots.append(dot)
    tokens = {_place(power, least, most): f"{2**power:,}" for power in range(least, most + 1)}
    return Plot(tokens, _y_ticks(1, 0), dots)


def intervals(gains: Sequence[dict[str, float]]) -> list[list[float]]:
    """Each gain's low end, mean and high end, and then 0, all on one scale."""
    least = min(0, *(gain["low"] for gain in gains)) - 0.02
    most = max(0, *(gain["high"] for gain in gains)) + 0.02
    points = ((gain["low"], gain["mean"], gain["high"], 0) for gain in gains)
    return [[_place(value, least, most) for value in values] for values in points]


def progress(history: Sequence[dict[str, Any]], seconds: float) -> Plot | None:
    """A dot ends each round, and the best score stays level until the next."""
    if not (seconds and (rounds := [standing for standing in history if standing["score"] is not None])):
        return None
    least = min(0, math.floor(min(standing["score"] for standing in rounds)))
    most = 0 if least else 1  # Log-probabilities lie below 0.
    dots, line, bands, start = list[Dot](), [], [], 0.0
    for phase, within in itertools.groupby(rounds, key=lambda standing: standing["phase"]):
        for each in within:
            x, y = _place(each["seconds"], 0, seconds), _place(each["score"], most, least)
            line += [(x, dots[-1].y), (x, y)] if dots else [(x, y)]
            dots.append(Dot(x, y, 2.5, _title(each["best"], each["score"], each["dev_rows"])))
        bands.append((phase, start, round(x - start, 2)))
        start = x
    times = {100 * part: clock(part * seconds) for part in QUARTERS}
    return Plot(times, _y_ticks(most, least), dots, [*line, (100, y)], bands)


def _title(candidate: int, score: float, rows: int) -> str:
    return f"#{candidate}: {score:.2f} on {rows} dev rows"


def _y_ticks(top: float, bottom: float, form: str = ".2f") -> dict[float, str]:
    return {100 * part: format(top + part * (bottom - top), form) for part in QUARTERS}


def _place(value: float, start: float, end: float) -> float:
    return round(100 * (value - start) / (end - start), 2)
