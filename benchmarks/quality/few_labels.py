"""A search on 20 labelled rows, alone and with rows that a larger model has labelled.

    python -m benchmarks.quality.few_labels --out DIR [--task TASK] [--model M] [--proposer M] [--int8]

Both are tested on the task's whole test split. The proposer writes the prompts in both.
"""

import argparse
from contextlib import closing
from pathlib import Path
from random import Random

from benchmarks.common.loaded_model import LoadedModel
from benchmarks.common.tables import print_header, print_row
from benchmarks.quality.suite import SUITE, load
from see_local.core.settings import DataSettings, SearchSettings
from see_local.data.splits import stratified
from see_local.program import Row

LABELLED = 20


def record(row: Row) -> dict[str, str]:
    return {"input": row.text, "output": row.answer}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--task", choices=SUITE, default="banking10")
    parser.add_argument("--model", default="smollm2-360m")
    parser.add_argument("--proposer", default="smollm3-3b")
    parser.add_argument("--unlabelled", type=int, default=80)
    parser.add_argument("--tokens", type=int, default=100_000)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--int8", action="store_true")
    arguments = parser.parse_args()
    task = load(arguments.task, arguments.out / "tasks")
    print_header("Seed", "Model-labelled rows", "The labeller on dev", "Starting prompt", "Reference", "Best")
    replies = arguments.out / "replies.sqlite"
    with closing(LoadedModel(arguments.model, replies, arguments.int8, arguments.proposer)) as model:
        for seed in range(arguments.seeds):
            rows = list(map(record, stratified(task.train + task.dev, Random(seed))))
            splits = {"train": rows[:LABELLED], "test": list(map(record, task.test))}
            search = SearchSettings(max_tokens=arguments.tokens, seed=seed, proposers=(arguments.proposer,))
            more = [{"input": row["input"]} for row in rows[LABELLED:][: arguments.unlabelled]]
            for name, unlabelled in (("alone", None), ("with", more)):
                data = DataSettings(instruction=task.instruction, constraint="labels", unlabelled=unlabelled)
                result = model.optimize(splits, search, arguments.out / "runs" / f"{name}.{seed}", data)
                labels = result["unlabelled"] or {"model_labelled": 0, "agreement": ""}
                scores = (f"{100 * result[key]['test']:.0f}" for key in ("baseline", "reference", "best"))
                print_row(seed, labels["model_labelled"], labels["agreement"], *scores)


if __name__ == "__main__":
    main()
