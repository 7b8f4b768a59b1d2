"""A search on 20 labelled rows, alone and with rows that a larger model has labelled.

    python -m benchmarks.quality.few_labels --out DIR [--task TASK] [--model M] [--proposer M] [--int8]

Both are tested on the task's whole test split. The proposer writes the prompts in both.
A search that is recorded for this machine is not run again.
"""

import argparse
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from random import Random
from statistics import fmean

from benchmarks.common.loaded_model import LoadedModel
from benchmarks.common.results import Results, Values, parser_for
from benchmarks.common.tables import markdown
from benchmarks.quality.suite import SUITE, load
from see_local.core.settings import DataSettings, SearchSettings
from see_local.data.splits import stratified
from see_local.program import Row

LABELLED = 20
PROMPTS = {"baseline": "Starting prompt", "reference": "Reference", "best": "The search's winner"}


def fields(row: Row) -> dict[str, str]:
    return {"input": row.text, "output": row.answer}


def measure(model: LoadedModel, unlabelled: int, seed: int, arguments: argparse.Namespace) -> Values:
    task = load(arguments.task, arguments.out / "tasks")
    rows = list(map(fields, stratified(task.train + task.dev, Random(seed))))
    splits = {"train": rows[:LABELLED], "test": list(map(fields, task.test))}
    search = SearchSettings(max_tokens=arguments.tokens, seed=seed, proposers=(arguments.proposer,))
    more = [{"input": row["input"]} for row in rows[LABELLED:][:unlabelled]]
    data = DataSettings(instruction=task.instruction, constraint="labels", unlabelled=more or None)
    result = model.optimize(splits, search, arguments.out / "runs" / f"{unlabelled}.{seed}", data)
    labelling = {name: result["unlabelled"][name] for name in ("model_labelled", "agreement") if more}
    return {prompt: 100 * result[prompt]["test"] for prompt in PROMPTS} | labelling


def table(records: Sequence[Values]) -> str:
    def row(unlabelled: int) -> Iterator[str]:
        yield f"{LABELLED} labelled" + f", and {unlabelled} model-labelled" * bool(unlabelled)
        for prompt in PROMPTS:
            scores = [record[prompt] for record in records if record["unlabelled"] == unlabelled]
            by_seed = f" ({', '.join(f'{score:.0f}' for score in scores)})" if len(set(scores)) > 1 else ""
            yield f"{fmean(scores):.0f}{by_seed}"

    counts = sorted({record["unlabelled"] for record in records})
    return markdown(["Rows", *PROMPTS.values()], *(list(row(count)) for count in counts))


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--task", choices=SUITE, default="banking10")
    parser.add_argument("--model", default="smollm2-360m")
    parser.add_argument("--proposer", default="smollm3-3b")
    parser.add_argument("--unlabelled", type=int, default=80)
    parser.add_argument("--tokens", type=int, default=100_000)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--int8", action="store_true")
    arguments = parser.parse_args()
    results = Results("quality.few_labels", arguments, "model", "proposer", "task", "tokens")
    replies = arguments.out / "replies.sqlite"
    with closing(LoadedModel(arguments.model, replies, arguments.int8, arguments.proposer)) as model:
        records = [
            results.once(partial(measure, model, count, seed, arguments), unlabelled=count, seed=seed)
            for seed in range(arguments.seeds)
            for count in (0, arguments.unlabelled)
        ]
    print(table(records))


if __name__ == "__main__":
    main()
