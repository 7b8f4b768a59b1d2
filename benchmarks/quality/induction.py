"""APE against a person's instruction, on the 24 instruction-induction tasks.

    see-local tasks pull instruction-induction
    python -m benchmarks.quality.induction --out DIR --model smollm3-3b --tokens 12000

Each run is `see-local optimize TASK --method ape --max-examples 0 --max-tokens TOKENS`, on a model that stays
loaded. Stop it at any time: a task that is recorded for this machine is not run again.
"""

import argparse
import random
import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.common.loaded_model import LoadedModel
from benchmarks.common.results import MEAN, Results, Values, parser_for
from benchmarks.common.tables import Cells, by_row
from benchmarks.quality.tables import with_interval
from see_local.core.settings import SearchSettings
from see_local.data.public.catalogue import pulled_folder

# APE's zero-shot scores with text-davinci-002, a far larger model, in per cent.
PUBLISHED = {
    "active_to_passive": 100,
    "antonyms": 83,
    "cause_and_effect": 84,
    "common_concept": 27,
    "diff": 100,
    "first_word_letter": 100,
    "informal_to_formal": 65,
    "larger_animal": 97,
    "letters_list": 99,
    "negation": 83,
    "num_to_verbal": 100,
    "orthography_starts_with": 68,
    "rhymes": 100,
    "second_word_letter": 87,
    "sentence_similarity": 36,
    "sentiment": 94,
    "singular_to_plural": 100,
    "sum": 100,
    "synonyms": 22,
    "taxonomy_animal": 66,
    "translation_en-de": 82,
    "translation_en-es": 86,
    "translation_en-fr": 78,
    "word_in_context": 62,
}


def with_test_rows(task: str, most: int, folder: Path) -> Path:
    """A copy of the task, with a seeded sample of its test rows."""
    shutil.copytree(pulled_folder() / task, folder, dirs_exist_ok=True)
    lines = (folder / "test.jsonl").read_bytes().splitlines(keepends=True)
    (folder / "test.jsonl").write_bytes(b"".join(random.Random(0).sample(lines, min(most, len(lines)))))
    return folder


def measure(task: str, model: LoadedModel, arguments: argparse.Namespace) -> Values:
    rows = with_test_rows(task, arguments.test_rows, arguments.out / "rows" / task)
    search = SearchSettings(method="ape", max_examples=0, max_tokens=arguments.tokens)
    result = model.optimize(str(rows), search, arguments.out / task)
    human, found = result["baseline"], result["best"]
    # A search that ends with nothing keeps the starting prompt, which is not APE's to claim.
    text, score = (found["prompt"]["instruction"], found["test"]) if found["id"] else ("(none)", 0)
    return {
        "human": 100 * human["test"],
        "ape": 100 * score,
        "published": PUBLISHED[task],
        "instruction": text,
    }


def table(records: Sequence[Values]) -> str:
    def score(name: str, record: Values) -> str:
        return format(record[name], ".1f" if record["task"] == MEAN else ".0f")

    columns: Cells = {
        "Task": "{task}",
        **{heading: partial(score, heading.lower()) for heading in ("Human", "APE", "Published")},
        "APE's instruction": lambda record: " ".join(record["instruction"].split()).replace("|", r"\|"),
    }
    return by_row(columns, records)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--out", type=Path, required=True, help="a folder for this benchmark's runs alone")
    parser.add_argument("--task", action="append", choices=PUBLISHED, metavar="TASK", help="default: all")
    parser.add_argument("--model", default="smollm3-3b")
    parser.add_argument("--tokens", type=int, default=12_000)
    parser.add_argument("--test-rows", type=int, default=100, help="the most for each task")
    parser.add_argument("--int8", action="store_true", help="for a CPU without bfloat16")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    model = LoadedModel(arguments.model, arguments.out / "replies.sqlite", arguments.int8)
    results = Results("quality.induction", arguments, "model", "tokens", "test_rows")
    tasks = arguments.task or PUBLISHED
    records = [results.once(partial(measure, task, model, arguments), task=task) for task in tasks]
    print(table([*records, results.add_mean(PUBLISHED, "human", "ape", "published")]))
    gains = [record["ape"] - record["human"] for record in records]
    wins, losses = sum(gain > 0 for gain in gains), sum(gain < 0 for gain in gains)
    print(f"\nAPE less human, with its 95% interval over tasks: {with_interval(gains)}.")
    print(f"APE is ahead on {wins} tasks and behind on {losses}; the median gain is {median(gains):+.1f}.")


if __name__ == "__main__":
    main()
