"""The quality benchmark's tables. Scores are in per cent, as means over seeds."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from scipy import stats

from benchmarks.common.tables import print_header, print_row
from benchmarks.quality.suite import SUITE

PEERS = ("mipro", "gepa", "capo", "knn")
TITLES = {
    **{"baseline": "Starting prompt", "reference": "Reference", "short": "Short prompt"},
    **{"default": "Default", "a-fifth": "Default, in a fifth of the time", "rewording": "No examples"},
    **{"published": "SEE as published", "ape": "APE", "mipro": "MIPROv2", "gepa": "GEPA", "capo": "CAPO"},
    **{"a-quarter": "No examples, with a quarter of the tokens"},
    **{"adaptive": "Adaptive", "classifier": "Classifier", "knn": "KNNFewShot"},
}
PARTS = {
    "default": ("baseline", "reference", "short", "classifier"),
    "adaptive": ("baseline", "reference", "classifier"),
    "rewording": ("baseline",),
}

Cells = dict[str, dict[str, list[dict[str, Any]]]]  # By method and task, one record for each seed.


def print_tables(records: Mapping[tuple[int, str, str], dict[str, Any]]) -> None:
    cells: Cells = defaultdict(lambda: defaultdict(list))
    ours = next((method for _, _, method in records), "")  # The first is compared with the rest.
    for (_, task, method), record in records.items():
        for part in PARTS.get(method, ()) if method == ours else ():
            if part in record:
                cells[part][task].append(record[part])
        cells[method][task].append(record)
    for title, set_aside in (("Tuned on", False), ("Set aside", True)):
        if tasks := [
            name
            for name in SUITE
            if SUITE[name].set_aside == set_aside and any(name in each for each in cells.values())
        ]:
            _print_table(title, tasks, cells, ours)
    for task, runs in cells["adaptive"].items():
        shares = ", ".join(f"{record['adaptive']['model_share']:.0%}" for record in runs)
        print(f"Adaptive's model share on {task}, by seed: {shares}.")
    _print_attribution(cells["rewording"])
    machines = defaultdict(set)
    for (_, task, method), record in records.items():
        machines[record["machine"]].add(f"{method} on {task}")
    for machine, measured in machines.items():  # A faster machine buys a longer search.
        print(f"On {machine}: {', '.join(sorted(measured)) if len(machines) > 1 else 'all'}.")


def _print_table(title: str, tasks: Sequence[str], cells: Cells, ours: str) -> None:
    def mean(method: str, task: str, figure: str = "test") -> float:
        return fmean(record[figure] for record in cells[method][task])

    def shown(method: str, task: str) -> str:
        scores = sorted(100 * record["test"] for record in cells[method].get(task, []))
        spread = f" ({scores[0]:.0f} to {scores[-1]:.0f})" if len(set(scores)) > 1 else ""
        return f"{fmean(scores):.0f}{spread}" if scores else ""

    print_header(title, *tasks, "Mean", "Our lead", "Tokens", "Seconds")
    for method in list(cells):
        totals = [""] * 4
        if all(task in cells[method] for task in tasks):
            leads = [100 * (mean(ours, task) - mean(method, task)) for task in tasks if task in cells[ours]]
            searched = "seconds" in cells[method][tasks[0]][0]
            totals = [
                f"{100 * fmean(mean(method, task) for task in tasks):.1f}",
                _with_interval(leads) if leads and method != ours else "",
                f"{fmean(mean(method, task, 'tokens') for task in tasks):,.0f}",
                f"{fmean(mean(method, task, 'seconds') for task in tasks):.0f}" if searched else "",
            ]
        print_row(TITLES.get(method, method), *(shown(method, task) for task in tasks), *totals)
    print("\nIn brackets: for a task, the range over seeds; for a lead, its 95% interval over tasks.\n")


def _print_attribution(runs: Mapping[str, list[dict[str, Any]]]) -> None:
    parts = ("wording", "format", "reasoning")
    if split := {task: records for task, records in runs.items() if all("without" in r for r in records)}:
        print_header("Points lost without", *parts)
    for task, records in split.items():
        losses = (fmean(each["test"] - each["without"][part] for each in records) for part in parts)
        print_row(task, *(f"{100 * loss:.0f}" for loss in losses))


def _with_interval(leads: Sequence[float]) -> str:
    if len(set(leads)) < 2:
        return f"{fmean(leads):+.1f}"
    low, high = stats.ttest_1samp(leads, 0).confidence_interval()
    return f"{fmean(leads):+.1f} ({low:+.1f} to {high:+.1f})"
