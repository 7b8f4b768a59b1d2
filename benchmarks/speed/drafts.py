"""What drafts save the embedded engine, when a prompt answers the rows that its parent has just answered.

python -m benchmarks.speed.drafts [--model M] [--rows N...]
"""

from collections import defaultdict
from dataclasses import replace
from functools import partial
from operator import truediv
from statistics import median
from typing import TYPE_CHECKING, cast
from unittest.mock import patch

from benchmarks.common.results import Results, Values, parser_for
from benchmarks.common.tables import by_row
from benchmarks.quality.suite import bookings, named
from benchmarks.speed.workloads import seconds
from see_local.core.events import ignore
from see_local.core.settings import ModelSettings
from see_local.engines.launch.prepare import prepare_local
from see_local.program import Prompt, Request

if TYPE_CHECKING:
    from see_local.engines.torch.engine import TorchEngine

REPEATS = 3
STEPS = "Think step by step.", "Go through it carefully, step by step, and then give the answer."
COLUMNS = {
    **{"Replies": "{replies}", "Rows": "{rows}", "Seconds with no drafts": "{seconds:.1f}"},
    **{"With drafts from the prompt": "{prompt:.0%}", "And from the parent's replies": "{parent:.0%}"},
}
table = partial(by_row, COLUMNS)


def families(rows: int) -> dict[str, list[list[Request]]]:
    """A parent's requests, and its child's. The child has other wording, or one other example."""
    sums, trips = named("order-totals"), bookings()
    reasoning = [Prompt(f"Work out the total cost of this order. {steps}") for steps in STEPS]
    shown = [Prompt(trips.instruction, trips.train[first : first + 5]) for first in (0, 1)]
    return {
        name: [
            [Request(prompt.messages(row), max_tokens=64) for row in task.dev[:rows]] for prompt in prompts
        ]
        for name, task, prompts in (("Reasoning", sums, reasoning), ("JSON", trips, shown))
    }


def measure(engine: "TorchEngine", parent: list[Request], child: list[Request]) -> Values:
    from see_local.engines.torch.engine import STEP_COST

    def timed(before: list[Request]) -> float:
        """The child's prompt is put in the cache first, by a request that leaves no draft for it."""
        engine.forget()
        engine.generate([*before, replace(child[0], max_tokens=1, purpose="judge")])
        return seconds(engine, child)

    times = defaultdict(list)
    for _ in range(REPEATS):
        with patch.dict(STEP_COST, dict.fromkeys(STEP_COST, 0)):
            times["none"].append(timed([]))
        times["prompt"].append(timed([]))
        times["parent"].append(timed(parent))
    shares = {source: median(map(truediv, times[source], times["none"])) for source in ("prompt", "parent")}
    return {"seconds": median(times["none"])} | shares


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--model", default="smollm2-360m")
    parser.add_argument("--rows", type=int, nargs="+", default=[2, 8, 32])
    arguments = parser.parse_args()
    results = Results("speed.drafts", arguments, "model")
    launch = prepare_local(ModelSettings(model=arguments.model, engine="torch"), ignore)
    engine = cast("TorchEngine", launch.load_here())
    records = [
        results.add(measure(engine, *family), replies=name, rows=rows)
        for rows in arguments.rows
        for name, family in families(rows).items()
    ]
    print(table(records))


if __name__ == "__main__":
    main()
