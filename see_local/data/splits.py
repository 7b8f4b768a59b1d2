"""Seeded orders and splits that keep each answer's share."""

import random
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array, csgraph

from see_local.core.task import Row

TEST_SHARE, MOST_TEST_ROWS = 0.4, 1000
DEV_SHARE, MOST_DEV_ROWS = 0.5, 500  # Of what the test rows leave.


def by_answer(rows: Sequence[Row], rng: random.Random) -> list[list[Row]]:
    """The rows grouped by answer, with the groups and their members in random order."""
    groups = defaultdict(list)
    for row in rng.sample(rows, len(rows)):
        groups[row.answer].append(row)
    return list(groups.values())


def stratified(rows: Sequence[Row], rng: random.Random) -> list[Row]:
    """A random order in which every prefix has about the same mix of answers as the whole."""
    groups = by_answer(rows, rng)
    spread = [((n + rng.random()) / len(group), row) for group in groups for n, row in enumerate(group)]
    return [row for _, row in sorted(spread, key=lambda pair: pair[0])]


def sample_by_answer(rows: Sequence[Row], size: int, rng: random.Random) -> list[Row]:
    """About `size` rows with the same mix of answers. If the answers are labels, even the rarest is kept."""
    if len(rows) <= size:
        return list(rows)
    groups = by_answer(rows, rng)
    if len(groups) > size:
        return rng.sample(rows, size)
    return [row for group in groups for row in group[: max(2, round(len(group) * size / len(rows)))]]


def split_off_test(rows: Sequence[Row], seed: int) -> tuple[list[Row], list[Row]]:
    return _split(rows, min(round(TEST_SHARE * len(rows)), MOST_TEST_ROWS), random.Random(f"test {seed}"))


def split_off_dev(rows: Sequence[Row], seed: int) -> tuple[list[Row], list[Row]]:
    return _split(rows, min(round(DEV_SHARE * len(rows)), MOST_DEV_ROWS), random.Random(f"dev {seed}"))


def _split(rows: Sequence[Row], size: int, rng: random.Random) -> tuple[list[Row], list[Row]]:
    """The rows that are left, and about `size` that are taken. Linked rows stay on the same side."""
    families = {id(family[0]): family for family in _families(rows)}
    left: list[Row] = []
    taken: list[Row] = []
    for row in stratified([family[0] for family in families.values()], rng):
        family = families[id(row)]
        (taken if len(taken) + len(family) / 2 <= size else left).extend(family)
    return left, taken


def _families(rows: Sequence[Row]) -> list[list[Row]]:
    families = defaultdict(list)
    for row, family in zip(rows, family_numbers(rows), strict=True):
        families[family].append(row)
    return list(families.values())


def family_numbers(rows: Sequence[Row]) -> list[int]:
    """Rows share a number if they are linked, directly or through others, by their input or their group."""
    first: dict[object, int] = {}
    keys = ((place, key) for place, row in enumerate(rows) for key in (row.input_key, row.group) if key)
    links = [(place, first.setdefault(key, place)) for place, key in keys]
    graph = coo_array((np.ones(len(links)), np.array(links, int).reshape(-1, 2).T), shape=(len(rows),) * 2)
    return list(csgraph.connected_components(graph, directed=False)[1].tolist())
