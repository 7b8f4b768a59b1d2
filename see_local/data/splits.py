"""Seeded orders and splits that keep each answer's share."""

import itertools
import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
from scipy.sparse import coo_array, csgraph

from see_local.core.task import SPLITS
from see_local.program import Row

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


def split_like(
    rows: Sequence[Row], earlier: Mapping[str, Sequence[Row]], seed: int, with_test: bool = True
) -> dict[str, list[Row]]:
    """An earlier run's row stays in its split, with any that is linked to it. The rest are split anew."""
    splits = SPLITS if with_test else SPLITS[:2]
    known = {
        key: split
        for split in reversed(splits)
        for row in earlier.get(split, ())
        for key in filter(None, (row.input_key, row.group))
    }
    parts: dict[str, list[Row]] = {split: [] for split in splits}
    for family in _families(rows) if known else ():
        if found := [known[key] for row in family for key in (row.input_key, row.group) if key in known]:
            for row in family:
                parts[known.get(row.input_key, min(found, key=SPLITS.index))].append(row)
    placed = {id(row) for own in parts.values() for row in own}
    new = [row for row in rows if id(row) not in placed]
    if with_test:
        new, test = split_off_test(new, seed)
        parts["test"] += test
    train, dev = split_off_dev(new, seed)
    return parts | {"train": parts["train"] + train, "dev": parts["dev"] + dev}


def folds(rows: Sequence[Row], count: int, seed: int) -> list[list[Row]]:
    """Each has about the same mix of answers. Linked rows share one."""
    ordered = _ordered_families(rows, lambda firsts: itertools.chain(*by_answer(firsts, random.Random(seed))))
    return [list(itertools.chain(*ordered[start::count])) for start in range(min(count, len(ordered)))]


def _split(rows: Sequence[Row], size: int, rng: random.Random) -> tuple[list[Row], list[Row]]:
    """The rows that are left, and about `size` that are taken. Linked rows stay on the same side."""
    left: list[Row] = []
    taken: list[Row] = []
    for family in _ordered_families(rows, lambda firsts: stratified(firsts, rng)):
        (taken if len(taken) + len(family) / 2 <= size else left).extend(family)
    return left, taken


def _ordered_families(rows: Sequence[Row], order: Callable[[list[Row]], Iterable[Row]]) -> list[list[Row]]:
    """In the order that `order` gives their first rows."""
    families = {id(family[0]): family for family in _families(rows)}
    return [families[id(row)] for row in order([family[0] for family in families.values()])]


def _families(rows: Sequence[Row]) -> list[list[Row]]:
    families = defaultdict(list)
    for row, family in zip(rows, family_numbers(rows) if rows else (), strict=True):
        families[family].append(row)
    return list(families.values())


def family_numbers(rows: Sequence[Row]) -> list[int]:
    """Rows share a number if they are linked, directly or through others, by their input or their group."""
    first: dict[object, int] = {}
    keys = ((place, key) for place, row in enumerate(rows) for key in (row.input_key, row.group) if key)
    links = [(place, first.setdefault(key, place)) for place, key in keys]
    graph = coo_array((np.ones(len(links)), np.array(links, int).reshape(-1, 2).T), shape=(len(rows),) * 2)
    return list(csgraph.connected_components(graph, directed=False)[1].tolist())
