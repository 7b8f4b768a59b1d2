"""The JSON that a run leaves behind: its candidates, its result and its test predictions; or its plan."""

import math
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from see_local.prompt import Prompt
from see_local.runs.manifest import FORMAT, Manifest
from see_local.scoring.likelihood import Likelihood
from see_local.scoring.verdict import Trial
from see_local.search.candidates import Candidate
from see_local.search.forecast import Forecast, Work
from see_local.search.methods import method_of
from see_local.search.state import Search
from see_local.settings import ModelSettings, SearchSettings
from see_local.task import Task


def candidates_record(search: Search, task: Task) -> dict[str, Any]:
    """The pool in full, and every candidate's descent, with examples as places in the train split."""
    places = {row: place for place, row in enumerate(task.train)}

    def entry(candidate: Candidate) -> dict[str, Any]:
        prompt = candidate.prompt
        rows = search.evaluator.scored(prompt, search.dev)
        examples = [places[row] if row in places else row.to_json() for row in prompt.examples]
        scores = search.pool.scores
        read = scores.cells[prompt] if isinstance(scores, Likelihood) else {}
        logprob = scores.score(prompt, read) if read else -math.inf
        return vars(candidate) | {
            "prompt": replace(prompt, examples=()).to_json() | {"examples": examples},
            "dev": search.evaluator.score(prompt, rows) if rows else None,
            "dev_rows": len(rows),
            "logprob": logprob if math.isfinite(logprob) else None,
            "logprob_rows": len(read),
        }

    return {
        "format": FORMAT,
        "pool": [entry(member) | {"prompt": member.prompt.to_json()} for member in search.pool.members],
        "candidates": [entry(candidate) for candidate in search.ledger.candidates.values()],
        "history": [
            vars(standing) | {"score": standing.score if math.isfinite(standing.score) else None}
            for standing in search.ledger.history
        ],
    }


def result_record(
    path: Path, manifest: Manifest, task: Task, search: Search, stop_reason: str, trial: Trial
) -> dict[str, Any]:
    def tested(prompt: Prompt) -> dict[str, Any]:
        return {
            "prompt": prompt.to_json(),
            "test": trial.evaluator.score(prompt, task.test),
            "tokens": search.sizer.tokens(prompt),
            "failures": trial.evaluator.failures(prompt, task.test),
        }

    def selected(prompt: Prompt) -> dict[str, Any]:
        dev = trial.evaluator.score(prompt, trial.dev)
        return {"id": search.ledger.candidates[prompt].id, **tested(prompt), "dev": dev}

    phases = method_of(manifest.search).phases
    return {
        "format": FORMAT,
        "version": manifest.version,
        "run_dir": str(path),
        "task": task.name,
        "method": manifest.search.method,
        "extensions": manifest.search.extensions,
        "engine": manifest.model.engine,
        "model": manifest.model.model,
        "proposers": manifest.search.proposers,
        "metric": task.metric,
        "seed": manifest.search.seed,
        "splits": {split: len(rows) for split, rows in task.splits.items()},
        "dev_rows": len(trial.dev),
        "max_output_tokens": trial.evaluator.grading.max_output_tokens,
        "constraint": trial.evaluator.grading.held_to,
        "stop_reason": stop_reason,
        "verdict": trial.gain.verdict,
        "verdict_over_reference": trial.gain_over_reference.verdict,
        "recommended": trial.recommended,
        "baseline": selected(trial.baseline),
        "best": selected(trial.best),
        "short": selected(trial.short),
        "reference": tested(trial.reference),
        "gain": asdict(trial.gain),
        "gain_over_reference": asdict(trial.gain_over_reference),
        "usage": {
            **asdict(search.engine.usage),
            "search_seconds": search.engine.seconds,
            "candidates": len(search.ledger.candidates),
        },
        "phases": phases,
        "rounds": [search.ledger.rounds[phase] for phase in range(len(phases))],
        "operators": [asdict(entry) for entry in search.ledger.yields()],
        "discarded": dict(search.ledger.discarded),
        "findings": manifest.findings,
        "warnings": search.ledger.warnings,
    }


def predictions_record(task: Task, trial: Trial) -> dict[str, Any]:
    """Each tested prompt's replies, in the order of the test rows."""
    record: dict[str, Any] = {"format": FORMAT}
    for name, prompt in trial.prompts.items():
        cells = [trial.evaluator.cells[prompt][row] for row in task.test]
        record[name] = [
            {"reply": c.reply.text, "answer": c.answer, "status": c.status, "score": c.score} for c in cells
        ]
    return record


def plan_record(
    task: Task, model: ModelSettings, search: SearchSettings, forecast: Forecast
) -> dict[str, Any]:
    def figures(work: Work) -> dict[str, int]:
        return {name: round(figure) for name, figure in vars(work).items()}

    phases = forecast.search()
    return {
        "format": FORMAT,
        "dry_run": True,
        "task": task.name,
        "method": search.method,
        "engine": model.engine,
        "model": model.model,
        "proposers": search.proposers,
        "metric": task.metric,
        "splits": {split: len(rows) for split, rows in task.splits.items()},
        "max_time": search.seconds,
        "max_tokens": search.max_tokens,
        "repeats": search.method == "see" and search.extensions,
        "phases": [{"name": name, **figures(work)} for name, work in phases.items()],
        "search": figures(sum(phases.values(), Work())),
        "test": figures(forecast.test()),
    }
