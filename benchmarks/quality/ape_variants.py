"""APE's choices side by side. Each variant differs from the first in one setting.

    see-local tasks pull instruction-induction
    python -m benchmarks.quality.ape_variants --out DIR --model smollm2-1.7b

The defaults are set from this, so it never reads a test file: it holds out some of the train rows.
Every variant has the same number of proposals and dev rows, and no time limit.
A task that is recorded for this machine is not run again.
"""

import random
import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from benchmarks.common.loaded_model import LoadedModel
from benchmarks.common.results import Results, Values, parser_for
from benchmarks.common.tables import by_row
from see_local.core.settings import ApeSettings, SearchSettings
from see_local.data.public.catalogue import pulled_folder

TASKS = ("antonyms", "first_word_letter", "larger_animal", "translation_en-fr")
SPLITS = {"test": slice(60), "dev": slice(60, 92), "train": slice(92, None)}
FIRST = {"proposals": 16, "templates": ("forward",), "score": "accuracy", "resample_rounds": 0}
VARIANTS: dict[str, dict[str, object]] = {
    "Forward": {},
    "Reverse": {"templates": ("reverse",)},
    "Log-probability": {"score": "logprob"},
    "Resampling": {"resample_rounds": None},
}


def without_test_rows(task: str, folder: Path) -> Path:
    lines = (pulled_folder() / task / "train.jsonl").read_bytes().splitlines(keepends=True)
    random.Random(0).shuffle(lines)
    folder.mkdir(parents=True, exist_ok=True)
    for split, part in SPLITS.items():
        (folder / f"{split}.jsonl").write_bytes(b"".join(lines[part]))
    shutil.copy(pulled_folder() / task / "task.toml", folder)
    return folder


def measure(task: str, model: LoadedModel, out: Path) -> Values:
    rows, scores = without_test_rows(task, out / "rows" / task), {}
    for name, change in VARIANTS.items():
        ape = ApeSettings.model_validate(FIRST | change)
        search = SearchSettings(method="ape", ape=ape, max_examples=0, max_tokens=10**9)
        result = model.optimize(str(rows), search, out / task / name)
        scores[name] = 100 * result["best"]["test"] if result["best"]["id"] else 0
    return {"Human": 100 * result["baseline"]["test"], **scores}


def table(records: Sequence[Values]) -> str:
    return by_row({"Task": "{task}", **{name: f"{{{name}:.0f}}" for name in ("Human", *VARIANTS)}}, records)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--out", type=Path, required=True, help="a folder for this benchmark's runs alone")
    parser.add_argument("--task", action="append", metavar="TASK", help="an instruction-induction task")
    parser.add_argument("--model", default="smollm2-1.7b")
    arguments = parser.parse_args()
    model, results = LoadedModel(arguments.model), Results("quality.ape_variants", arguments, "model")
    tasks = arguments.task or TASKS
    records = [results.once(partial(measure, task, model, arguments.out), task=task) for task in tasks]
    print(table([*records, results.add_mean({*TASKS, *tasks}, "Human", *VARIANTS)]))


if __name__ == "__main__":
    main()
