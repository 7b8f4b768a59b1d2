"""Times a whole `see-local eval` process with `--quantization int8` and without, in turns.

python -m benchmarks.speed.int8 [--model M] [--task TASK] [--repeats N] [--only WAY...]
"""

import json
import tempfile
from collections import defaultdict
from functools import partial
from operator import eq, truediv
from pathlib import Path
from statistics import median

from benchmarks.common.processes import SEE_LOCAL, run_measured
from benchmarks.common.results import Results, Values, parser_for
from benchmarks.common.tables import Cells, by_row, model_title
from benchmarks.speed.workloads import TASK_OPTIONS, add_task_options, stored_run, task_from

EXACT = "float32"
WAYS = {
    EXACT: ["--dtype", "float32"],
    "bfloat16": ["--dtype", "bfloat16"],
    "int8, float32": ["--quantization", "int8", "--dtype", "float32"],
    "int8, bfloat16": ["--quantization", "int8", "--dtype", "bfloat16"],
}
COLUMNS: Cells = {
    "Model": lambda record: model_title(record["model"]),
    **{"Run in": "{way}", "Seconds": "{seconds:.1f}", "Times float32's speed": "{speedup:.2f}"},
    "Score": lambda record: f"{100 * record['score']:.1f}",
    **{"Same answers as float32": "{same} of {rows}", "Peak memory, GB": "{peak_gb:.1f}"},
}
table = partial(by_row, COLUMNS)


def evaluate(run: Path, flags: list[str]) -> Values:
    result, rows = run.with_name("result.json"), run.with_name("rows.jsonl")
    rows.unlink(missing_ok=True)
    command = [*SEE_LOCAL, "eval", str(run), "--json", f"--output={rows}", *flags]
    with result.open("w") as output:
        seconds, peak = run_measured(command, output)
    answers = [json.loads(line)["prediction"] for line in rows.read_bytes().splitlines()]
    score = json.loads(result.read_bytes())["score"]
    return {"seconds": seconds, "peak": peak, "score": score, "answers": answers}


def compared(runs: list[Values], exact: list[Values]) -> Values:
    seconds, exact_seconds = ([run["seconds"] for run in each] for each in (runs, exact))
    return {
        "seconds": median(seconds),
        "speedup": median(map(truediv, exact_seconds, seconds)),
        "score": runs[0]["score"],
        "same": sum(map(eq, runs[0]["answers"], exact[0]["answers"])),
        "rows": len(runs[0]["answers"]),
        "peak_gb": max(run["peak"] for run in runs) / 1e9,
    }


def main() -> None:
    parser = parser_for(__doc__)
    add_task_options(parser)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=WAYS, default=list(WAYS), help="to time beside float32")
    arguments = parser.parse_args()
    results, runs = Results("speed.int8", arguments, *TASK_OPTIONS), defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        run = stored_run(task_from(arguments), arguments.model, Path(folder, "run"))
        for way in list(dict.fromkeys([EXACT, *arguments.only])) * arguments.repeats:
            runs[way].append(evaluate(run, WAYS[way]))
    print(table([results.add(compared(own, runs[EXACT]), way=way) for way, own in runs.items()]))


if __name__ == "__main__":
    main()
