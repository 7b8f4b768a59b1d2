"""How often a whole search says `improved`, on a scripted engine whose true scores are known.

    python tests/support/simulate_verdicts.py [SEEDS]

There are 100 train, 100 dev and 150 test rows. Each prompt is right on each row by its own toss of a coin.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

from scripted import ScriptedEngine, answer, luck, text_of, ticket

import see_local
from see_local.engines.launch import prepare

SPLITS = {"train": range(100), "dev": range(100, 200), "test": range(200, 350)}
ROWS = {split: list(map(ticket, numbers)) for split, numbers in SPLITS.items()}


def outcome(seed, advantage):
    """A third of all rewordings hold the word that brings the advantage."""

    def reply(request):
        return answer(request, luck(seed, request) < 0.7 + advantage * ("carefully" in text_of(request)))

    prepare.prepare = ScriptedEngine(reply).prepare
    with tempfile.TemporaryDirectory() as folder:
        options = {"instruction": "Route the ticket.", "max_examples": 2, "max_tokens": 50_000, "seed": seed}
        result = see_local.optimize(ROWS, run_dir=Path(folder, "run"), **options)
    return "carefully" in result["best"]["prompt"]["instruction"], result["verdict"]


if __name__ == "__main__":
    seeds = int(sys.argv[1]) if sys.argv[1:] else 200
    for advantage in (0, 0.15):
        outcomes = [outcome(seed, advantage) for seed in range(seeds)]
        print(f"A true gain of {advantage:.0%}: {dict(Counter(verdict for _, verdict in outcomes))}")
        if advantage:
            print(
                f"Found in {sum(found for found, _ in outcomes)}, "
                f"and also proved in {outcomes.count((True, 'improved'))}"
            )
