"""The plan that `optimize` would follow, with the calls and tokens to expect."""

from collections import Counter
from dataclasses import replace
from typing import Any

from see_local.core.events import Emit, Event, RoundStarted, ignore
from see_local.core.settings import DataSettings, ModelSettings, SearchSettings
from see_local.core.task import Task
from see_local.engines.launch.prepare import prepare_counter
from see_local.engines.middleware.journal import Journal, JournaledEngine
from see_local.engines.middleware.meter import MeteredEngine
from see_local.engines.protocol import TokenCounter
from see_local.programs import Static
from see_local.runs.manifest import FORMAT
from see_local.scoring.grading import Grading
from see_local.scoring.verdict import TestPass
from see_local.search.budget.forecast import AssumedEvaluator, CountingEngine
from see_local.search.budget.lengths import Sizer
from see_local.search.contenders import contenders
from see_local.search.methods import method_for
from see_local.search.recipe import Method
from see_local.search.state import Search
from see_local.workflows.optimize import check_settings, checked_task
from see_local.workflows.tasks import dataset_of

Work = Counter[str]
FIGURES = ("candidates", "calls", "prompt_tokens", "output_tokens")


def dry_run(
    source: str | None, data: DataSettings, model: ModelSettings, search: SearchSettings, emit: Emit
) -> dict[str, Any]:
    check_settings(search)
    task, _ = checked_task(dataset_of(source, data, emit), emit)
    model, counter = prepare_counter(model, emit, search.auxiliaries)
    method = method_for(search)
    phases, test = _forecast(task, method, search, counter)
    if method.between_cycles and search.max_tokens:  # Further cycles use up the rest of the limit.
        first, *later = (work["prompt_tokens"] + work["output_tokens"] for work in phases)
        cycles = (search.max_tokens - first) / max(1, sum(later))
        phases[1:] = [Work({name: int(cycles * work[name]) for name in work}) for work in phases[1:]]
    return {
        "format": FORMAT,
        "dry_run": True,
        "task": task.name,
        "method": search.method,
        "engine": model.engine,
        "model": model.model,
        "proposers": search.proposers,
        "metric": task.metric,
        "splits": task.sizes,
        "max_time": search.seconds,
        "max_tokens": search.max_tokens,
        "repeats": bool(method.between_cycles),
        "phases": [
            {"name": name, **_figures(work)} for name, work in zip(method.phases, phases, strict=True)
        ],
        "search": _figures(sum(phases, Work())),
        "test": _figures(test),
    }


def _forecast(
    task: Task, method: Method, settings: SearchSettings, counter: TokenCounter
) -> tuple[list[Work], Work]:
    """The work of each phase in one cycle, and of the test pass. A time limit can't be applied."""
    grading = Grading.infer(task, counter, settings.max_output_tokens, method.reasoning)
    baseline = Static(method.baseline(task.instruction), grading.decoding)
    sizer, journal = Sizer(counter, settings, baseline, task.dev), Journal(":memory:")
    engine = CountingEngine(counter, baseline, task.train)
    journaled, phases = JournaledEngine(engine, journal, ignore), [Work() for _ in method.phases]

    def follow(event: Event) -> None:
        if isinstance(event, RoundStarted):
            engine.work = phases[event.phase]

    metered = MeteredEngine(journaled, journal, None, settings.max_tokens, ignore)
    once, evaluator = replace(method, between_cycles=()), AssumedEvaluator(metered, grading.metric)
    search = Search(once, settings, task.train, task.dev, [baseline], metered, evaluator, sizer, {}, follow)
    engine.work = phases[0]
    search.run()
    for candidate in search.ledger.candidates.values():
        phases[candidate.phase]["candidates"] += 1
    engine.work, evaluator = Work(), AssumedEvaluator(journaled, grading.metric)
    TestPass(evaluator, contenders(search, settings.seed), task.test, search.pool.rows or task.dev).run(
        ignore
    )
    return phases, engine.work


def _figures(work: Work) -> dict[str, int]:
    return {name: work[name] for name in FIGURES}
