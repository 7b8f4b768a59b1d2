"""Compares the rules on every recording, at equal computed tokens.

python -m benchmarks.replay.compare [--seeds N] [--tokens N...]
"""

from collections.abc import Sequence
from statistics import fmean

import numpy as np

from benchmarks.common.results import Results, Values, parser_for
from benchmarks.common.tables import Cells, by_row
from benchmarks.quality.tables import FAR_BELOW
from benchmarks.replay.recordings import FOLDER, Recording
from benchmarks.replay.rules import RULES, Rule
from benchmarks.replay.trials import REFERENCE


def measure(rule: Rule, recording: Recording, seeds: int, tokens: int) -> tuple[float, float]:
    """The winner's mean score on held-out rows, and how often it is far below the reference there."""
    scores = np.zeros((seeds, 2))
    for seed in range(seeds):
        trial = rule.trial(recording, seed, tokens)
        scores[seed] = (
            trial.held_out_score(rule.winner(trial)),
            recording.scores[REFERENCE, trial.held_out].mean(),
        )
    scores *= 100
    return float(scores[:, 0].mean()), float((scores[:, 0] < scores[:, 1] - FAR_BELOW).mean())


def table(records: Sequence[Values]) -> str:
    columns: Cells = {
        **{"Tokens": "{tokens:,}", "Rule": "{rule}"},
        **{task: f"{{scores[{task}]:.1f}}" for task in records[0]["scores"]},
        "Mean": lambda own: f"{fmean(own['scores'].values()):.1f}",
        f"Over {FAR_BELOW} points below the reference": "{far_below:.0%}",
    }
    return by_row(columns, records)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--seeds", type=int, default=1000)
    parser.add_argument("--tokens", type=int, nargs="+", default=[40_000, 10_000])
    arguments = parser.parse_args()
    recordings = {path.stem: Recording.read(path.stem) for path in sorted(FOLDER.glob("*.npz"))}
    results, records = Results("replay.compare", arguments, "seeds"), []
    for tokens in arguments.tokens:
        for name, rule in RULES.items():
            found = {task: measure(rule, own, arguments.seeds, tokens) for task, own in recordings.items()}
            scores, far_below = zip(*found.values(), strict=True)
            figures = {"scores": dict(zip(found, scores, strict=True)), "far_below": fmean(far_below)}
            records.append(results.add(figures, tokens=tokens, rule=name))
    print(table(records))


if __name__ == "__main__":
    main()
