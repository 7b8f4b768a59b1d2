"""Runs the search and the test pass. A new run and a resumed one take the same path."""

import time
from typing import Any

from see_local.core.events import (
    Activity,
    Emit,
    Event,
    Note,
    RoundEnded,
    RunOpened,
    SearchStarted,
    SpeedMeasured,
)
from see_local.core.files import write_whole
from see_local.core.memory import rare_collections
from see_local.core.settings import SearchSettings
from see_local.core.task import Task
from see_local.engines.launch.base import Launch
from see_local.engines.middleware.functions import WithFunctions
from see_local.engines.middleware.journal import Journal, JournaledEngine
from see_local.engines.middleware.logprobs import WithLogprobs
from see_local.engines.middleware.meter import MeteredEngine
from see_local.engines.protocol import Engine, ModelInfo
from see_local.job.cross_validation import cross_validated
from see_local.job.job import Job
from see_local.job.testing import announce_price, run_test_pass
from see_local.job.unlabelled import model_labels
from see_local.program import Program, ToolSupport
from see_local.program.prompts.messages import uses_tools
from see_local.program.retrieval.bank import Bank
from see_local.runs.folder import BANK, CANDIDATES, MODEL_LABELLED, PREDICTIONS, RESULT, RunFolder
from see_local.runs.manifest import Manifest
from see_local.runs.records import candidates_record, predictions_record, result_record
from see_local.scoring.checks import long_rows
from see_local.scoring.evaluator import Evaluator
from see_local.scoring.grading import Grading
from see_local.search.methods import method_for, method_for_task
from see_local.search.outcome import final_test
from see_local.search.proposing.proposers import models_named
from see_local.search.setup import Setup
from see_local.search.state import Search

MANY_CANDIDATES = 200


def with_models(manifest: Manifest, job: Job) -> Manifest:
    """The manifest with the models that were chosen. Proposers that don't suit the method are refused."""
    launch, task = job.prepare_models(), job.task
    proposers = models_named(manifest.search.proposers, launch.auxiliary_info, context=0)
    method_for(manifest.search).check_proposers(proposers, launch.auxiliary_info)
    options = manifest.options.edit(judge=task.options.judge)
    return manifest.edit(
        model=launch.settings, pins=manifest.pins | launch.pins, options=options, steps=task.steps
    )


def run_search(job: Job, folder: RunFolder) -> dict[str, Any]:
    manifest, task, launch, emit = folder.manifest(), job.task, job.prepare_models(), job.emit
    emit(RunOpened(folder.path))
    settings, model = manifest.search, manifest.model
    # A replay passes through earlier states, which must not replace what was saved.
    saved = len(folder.read(CANDIDATES)["candidates"]) if folder.has(CANDIDATES) else 0
    places, leader = {row: place for place, row in enumerate(task.train)}, None

    def save() -> None:
        """Writing thousands of candidates after every round would keep a GPU waiting."""
        nonlocal saved, leader
        count = len(search.ledger.candidates)
        if count >= saved and (
            count < MANY_CANDIDATES or count > 2 * saved or search.pool.best is not leader
        ):
            folder.write(CANDIDATES, candidates_record(search, places))
            saved, leader = count, search.pool.best

    def save_and_emit(event: Event) -> None:
        if isinstance(event, RoundEnded):
            save()
        if isinstance(event, SpeedMeasured) and len(search.engine.batches) == 1:
            announce_price(search, len(task.tested), manifest, emit)
        emit(event)

    def clock() -> float:
        return time.monotonic() - engine.idle_seconds

    began = time.monotonic()
    bank, manifest = _with_bank(job, folder, manifest)
    with launch.start(folder.log, emit) as engine:
        stored = Grading.restore(task, manifest.decoding) if manifest.decoding else None
        method = method_for_task(settings, task)
        setup = Setup(method, settings, task, engine, stored, emit, bank)
        folder.write_manifest(manifest := _with_engine(manifest, task, setup.baseline, engine, emit))
        with Journal.opened(folder.journal) as journal, rare_collections():
            journaled = JournaledEngine(WithFunctions(engine, task.steps), journal, emit)
            labels = model_labels(task, setup, journaled, _labeller(settings, launch), emit)
            if labels.rows:
                write_whole(folder.path / MODEL_LABELLED, labels.as_csv(task.columns))
                grading = Grading(setup.metric, setup.baseline.decoding)
                setup = Setup(
                    method, settings, labels.added_to(task, settings.seed), engine, grading, emit, bank
                )
            if manifest.baseline:
                setup.continue_from(manifest.baseline)
            earlier = map(setup.inherited, manifest.earlier_prompts)
            limits = settings.seconds, settings.max_tokens
            emit(SearchStarted(task.name, str(model.model), model.engine, *limits, tuple(method.phases)))
            metered = MeteredEngine(journaled, *limits, emit, clock)
            search = Search(setup, metered, launch.auxiliary_info, save_and_emit)
            seconds = {"load": time.monotonic() - began}
            stop_reason = search.run(earlier)
            seconds["search"], began = metered.seconds, time.monotonic()
            folder.write(CANDIDATES, candidates_record(search, places))
            emit(Activity("Testing"))
            test = final_test(search, Evaluator(WithLogprobs(journaled), setup.metric, setup.refusals), task)
            if task.is_cross_validated:
                test = cross_validated(test, setup, task, journaled, launch.auxiliary_info, clock, emit)
            test = run_test_pass(test, search, manifest, folder, emit)
            result = result_record(folder.path, manifest, task, search, stop_reason, test, test.verdict())
        folder.write(PREDICTIONS, predictions_record(test, task, bank))
        unlabelled = {
            "rows": manifest.unlabelled_rows,
            "model_labelled": len(labels.rows),
            "agreement": labels.agreement,
        }
        result["unlabelled"] = unlabelled if manifest.unlabelled_rows else None
        folder.write(RESULT, result | {"seconds": seconds | {"test": time.monotonic() - began}})
    return folder.result()


def _labeller(settings: SearchSettings, launch: Launch) -> ModelInfo | None:
    """The first proposer that can chat and is not the task model."""
    proposers = filter(None, map(launch.auxiliary_info.get, settings.proposers))
    return next((each for each in proposers if each.kind == "chat"), None)


def _with_bank(job: Job, folder: RunFolder, manifest: Manifest) -> tuple[Bank | None, Manifest]:
    job.load_embedder()
    if not job.indexer or folder.has(BANK):
        return job.bank, manifest
    bank = job.indexer.build(job.task, manifest.search.adaptive)
    folder.write_manifest(manifest := manifest.edit(bank=job.indexer.facts))
    folder.write_bank(bank, job.task)
    return bank, manifest


def _with_engine(manifest: Manifest, task: Task, baseline: Program, engine: Engine, emit: Emit) -> Manifest:
    """The manifest with what is known once the model has loaded. The user is told it too."""
    decoding, too_long = baseline.decoding, [finding.message for finding in long_rows(task, baseline, engine)]
    for message in too_long:
        emit(Note(message, warning=True))
    if decoding.constrained_to:
        form = (
            "a JSON Schema"
            if decoding.json_schema
            else f"the {len(decoding.choices or decoding.tags)} labels"
        )
        emit(Note(f"Replies are constrained to {form}. `optimize --constraint none` allows free text."))
    if not engine.has_system_turn:
        emit(Note("This model has no place for a system turn, so the instruction opens the first user turn."))
    offers_tools = task.offers_tools(decoding.tools)
    has_calls = any(row.history and uses_tools(row.history.turns, "") for row in task.rows)
    support = engine.tool_support() if offers_tools or has_calls else ToolSupport()
    if offers_tools and not support.tools:
        emit(Note("This model's chat template has no place for tools, so the prompt lists them."))
    findings = tuple(dict.fromkeys([*manifest.findings, *too_long]))
    return manifest.edit(
        decoding=manifest.decoding or decoding,
        has_system_turn=engine.has_system_turn,
        tool_support=support,
        findings=findings,
    )
