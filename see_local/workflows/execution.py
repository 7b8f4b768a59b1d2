"""Runs the search and the test pass. A new run and a resumed one take the same path."""

import time
from typing import Any

from see_local.core.errors import InputError
from see_local.core.events import Emit, Event, Note, RoundEnded, RunOpened, SearchStarted
from see_local.core.settings import SearchSettings
from see_local.core.task import Task
from see_local.engines.launch.base import Launch
from see_local.engines.middleware.journal import Journal, JournaledEngine
from see_local.engines.middleware.meter import MeteredEngine
from see_local.engines.protocol import ABILITIES, Engine
from see_local.programs import Program, Static, program_from_json
from see_local.runs.folder import CANDIDATES, PREDICTIONS, RESULT, RunFolder
from see_local.runs.manifest import Manifest, StoredDecoding
from see_local.runs.records import candidates_record, predictions_record, result_record
from see_local.scoring.checks import long_rows
from see_local.scoring.evaluator import Evaluator
from see_local.scoring.grading import Grading
from see_local.scoring.verdict import TestPass
from see_local.search.budget.lengths import Sizer
from see_local.search.contenders import contenders
from see_local.search.methods import method_for
from see_local.search.proposing.proposers import models_named
from see_local.search.recipe import Method
from see_local.search.state import Search

FEWEST_CELLS = 40  # A few rows for each of a few prompts.


def with_launch(manifest: Manifest, task: Task, launch: Launch) -> Manifest:
    """The manifest with the models that were chosen. Proposers that don't suit the method are refused."""
    proposers = models_named(manifest.search.proposers, launch.auxiliary_info, context=0)
    method_for(manifest.search).check_proposers(proposers, launch.auxiliary_info)
    options = manifest.options.edit(judge=task.options.judge)
    return manifest.edit(model=launch.settings, pins=manifest.pins | launch.pins, options=options)


def execute(folder: RunFolder, manifest: Manifest, task: Task, launch: Launch, emit: Emit) -> dict[str, Any]:
    emit(RunOpened(folder.path))
    settings, model, method = manifest.search, manifest.model, method_for(manifest.search)
    # A replay passes through earlier states, which must not replace what was saved.
    saved = len(folder.read(CANDIDATES)["candidates"]) if folder.has(CANDIDATES) else 0

    def save_and_emit(event: Event) -> None:
        if isinstance(event, RoundEnded) and len(search.ledger.candidates) >= saved:
            folder.write(CANDIDATES, candidates_record(search, task))
        emit(event)

    def clock() -> float:
        return time.monotonic() - engine.idle_seconds

    with launch.start(folder.log, emit) as engine:
        if manifest.grading:
            grading = Grading.restore(task, manifest.grading)
        else:
            grading = Grading.infer(task, engine, settings.max_output_tokens, method.reasoning)
        baseline = Static(method.baseline(task.instruction), grading.decoding)
        sizer = Sizer(engine, settings, baseline, task.dev)
        _refuse_impossible(method, engine, task, baseline, sizer, settings)
        folder.write_manifest(manifest := _with_engine(manifest, task, baseline, engine, emit))
        earlier = (program_from_json({"prompt": each}, grading.decoding) for each in manifest.earlier_prompts)
        starts = list(dict.fromkeys([baseline, *filter(sizer.fits, earlier)]))
        with Journal.opened(folder.journal) as journal:
            limits = settings.seconds, settings.max_tokens
            emit(SearchStarted(task.name, str(model.model), model.engine, *limits, tuple(method.phases)))
            journaled = JournaledEngine(engine, journal, emit)
            metered = MeteredEngine(journaled, journal, *limits, emit, clock)
            search = Search(
                method,
                settings,
                task.train,
                task.dev,
                starts,
                metered,
                Evaluator(metered, grading.metric),
                sizer,
                launch.auxiliary_info,
                save_and_emit,
            )
            stop_reason = search.run()
            folder.write(CANDIDATES, candidates_record(search, task))
            programs, dev = contenders(search, settings.seed), search.pool.rows or task.dev
            test = TestPass(Evaluator(journaled, grading.metric), programs, task.test, dev)
            test.run(emit)
        folder.write(PREDICTIONS, predictions_record(test))
        folder.write(RESULT, result_record(folder.path, manifest, task, search, stop_reason, test))
    return folder.result()


def _with_engine(manifest: Manifest, task: Task, baseline: Program, engine: Engine, emit: Emit) -> Manifest:
    """The manifest with what is known once the model has loaded. The user is told it too."""
    decoding, too_long = baseline.decoding, [finding.message for finding in long_rows(task, baseline, engine)]
    for message in too_long:
        emit(Note(message, warning=True))
    if decoding.constrained_to:
        form = f"the {len(decoding.choices)} labels" if decoding.choices else "a JSON Schema"
        emit(Note(f"Replies are constrained to {form}. --constraint none allows free text."))
    if not engine.has_system_turn:
        emit(Note("This model has no place for a system turn, so the instruction opens the first user turn."))
    stored = manifest.grading or StoredDecoding(metric=task.metric, **decoding.model_dump())
    findings = tuple(dict.fromkeys([*manifest.findings, *too_long]))
    return manifest.edit(grading=stored, has_system_turn=engine.has_system_turn, findings=findings)


def _refuse_impossible(
    method: Method, engine: Engine, task: Task, baseline: Program, sizer: Sizer, settings: SearchSettings
) -> None:
    for ability, flag in method.needs.items():
        if ability in engine.lacks:
            raise InputError(
                f"The server can't {ABILITIES[ability]}, which {flag} needs. Leave that out, or use vLLM."
            )
    if all(map(sizer.overflows, task.dev)):
        raise InputError(
            "No dev row fits the model's context beside the prompt and a reply. "
            "Shorten them or the prompt, raise --max-model-len, or lower --max-output-tokens."
        )
    if (tokens := sizer.tokens(baseline)) > settings.max_prompt_tokens:
        raise InputError(
            f"The starting prompt has {tokens} tokens with its template, and --max-prompt-tokens is "
            f"{settings.max_prompt_tokens}. Shorten the prompt, or raise the limit."
        )
    least = round(FEWEST_CELLS * (tokens + sizer.typical_row)) + baseline.decoding.max_output_tokens
    if settings.max_tokens and settings.max_tokens < least:
        raise InputError(
            f"--max-tokens {settings.max_tokens} can't compare even a few prompts here. Give {least} or more."
        )
