"""The plan that `optimize` would follow, with the calls and tokens to expect."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from see_local.core.events import Activity, Emit, Event, RoundStarted, ignore
from see_local.core.settings import DataSettings, ModelSettings, SearchSettings
from see_local.core.task import Task
from see_local.engines.launch.prepare import prepare_counter
from see_local.engines.middleware.journal import Journal, JournaledEngine
from see_local.engines.protocol import TokenCounter
from see_local.job.indexing import Indexer
from see_local.job.inputs import read_inputs
from see_local.job.testing import final_test
from see_local.models.embedders import WORDS
from see_local.runs.manifest import FORMAT
from see_local.scoring.grading import Grading
from see_local.search.budget.forecast import AssumedEvaluator, CountingEngine, Work
from see_local.search.methods import method_for_task, refuse_impossible
from see_local.search.recipe import Method
from see_local.search.state import Search, searched_part

FIGURES = ("candidates", "calls", "prompt_tokens", "output_tokens")


def dry_run(
    source: str | None,
    data: DataSettings,
    model: ModelSettings,
    search: SearchSettings,
    from_run: Path | None,
    emit: Emit,
) -> dict[str, Any]:
    job, _, _, search, _ = read_inputs(source, data, model, search, from_run, emit)
    method = method_for_task(search, task := job.task)
    model, counter = prepare_counter(job.model, emit, search.auxiliaries)
    emit(Activity("Forecasting the search"))
    *phases, test = _forecast(replace(method, between_cycles=()), search, task, counter)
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
        "phases": [{"name": name, **_figures(phases[place])} for place, name in enumerate(method.phases)],
        "search": _figures(sum(phases, Work())),
        "test": _figures(test),
    }


def _forecast(method: Method, settings: SearchSettings, task: Task, counter: TokenCounter) -> list[Work]:
    """The work of each phase, and then of the test pass. Its clock stands still, so no time limit applies."""
    by_words = Indexer.chosen((), False, ModelSettings(embedder=WORDS), ignore)
    bank = by_words.build(task, adaptive=False) if method.with_bank else None  # Of a sample.
    grading = Grading.infer(task, counter, settings.max_output_tokens, method.chain_of_thought)
    phases = [Work() for _ in method.phases]
    engine = CountingEngine(counter, method.program(task, grading.decoding), task.train, phases[0])

    def follow(event: Event) -> None:
        if isinstance(event, RoundStarted):
            engine.work = phases[event.phase]

    rows, journaled = searched_part(task), JournaledEngine(engine, Journal(":memory:"), ignore)
    search = Search(method, settings, rows, grading, journaled, follow, bank, {}, lambda: 0, AssumedEvaluator)
    refuse_impossible(search)
    search.run()
    for candidate in search.ledger.candidates.values():
        phases[candidate.phase]["candidates"] += 1
    engine.work = Work()
    test = final_test(search, AssumedEvaluator(journaled, grading.metric), task)
    test.score_main(ignore)
    test.score_extras(ignore)
    return [*phases, engine.work]


def _figures(work: Work) -> dict[str, int]:
    return {name: work[name] for name in FIGURES}
