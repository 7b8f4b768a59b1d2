"""Takes a run from its folder to its result. A first start and a resume are the same thing."""

import random
from collections.abc import Callable, Mapping
from typing import Any

from see_local.engines.journal import Journal, JournaledEngine
from see_local.engines.meter import MeteredEngine
from see_local.engines.protocol import ABILITIES, Ability, Engine, Proposer
from see_local.errors import InputError
from see_local.events import Emit, Event, Note, RoundEnded, SearchStarted
from see_local.prompt import Prompt
from see_local.runs.folder import CANDIDATES, PREDICTIONS, RESULT, RunFolder
from see_local.runs.records import candidates_record, predictions_record, result_record
from see_local.scoring.checks import long_rows
from see_local.scoring.evaluator import Evaluator
from see_local.scoring.grading import Grading
from see_local.scoring.verdict import Trial
from see_local.search.brevity import shortest
from see_local.search.methods import method_of
from see_local.search.sizing import Sizer
from see_local.search.state import Cast, Search
from see_local.settings import SearchSettings
from see_local.task import Task

FEWEST_CELLS = 40  # A few rows for each of a few prompts.


def execute(
    folder: RunFolder,
    task: Task,
    engine: Engine,
    guests: Mapping[str, Proposer],
    emit: Emit,
    clock: Callable[[], float],
) -> dict[str, Any]:
    manifest = folder.manifest()
    settings, baseline = manifest.search, manifest.baseline
    grading = manifest.grading or Grading.of(
        task, engine, settings.max_output_tokens, settings.ape.chain_of_thought
    )
    grading = grading.model_copy(update={"options": task.options})
    _check_abilities(engine, settings)
    sizer = Sizer(engine, grading, settings, baseline, task.dev)
    _check_sizes(task, sizer, grading, settings)
    too_long = [finding.message for finding in long_rows(task, baseline, grading, engine)]
    for message in too_long:
        emit(Note(message, warning=True))
    if grading.held_to:
        form = f"the {len(grading.choices)} labels" if grading.choices else "a JSON Schema"
        emit(Note(f"Every prompt's replies are held to {form}. --constraint none frees them."))
    findings = tuple(dict.fromkeys([*manifest.findings, *too_long]))
    manifest = manifest.model_copy(
        update={"grading": grading, "has_system_turn": engine.has_system_turn, "findings": findings}
    )
    folder.write_manifest(manifest)
    if not engine.has_system_turn:
        emit(Note("This model has no place for a system turn, so the instruction opens the first user turn."))
    earlier = filter(sizer.fits, map(Prompt.from_json, manifest.earlier_prompts))
    starts = list(dict.fromkeys([baseline, *earlier]))
    # A replay passes through earlier states, which must not replace what was saved.
    saved = len(folder.read(CANDIDATES)["candidates"]) if folder.has(CANDIDATES) else 0

    def save_and_emit(event: Event) -> None:
        if isinstance(event, RoundEnded) and len(search.ledger.candidates) >= saved:
            folder.write(CANDIDATES, candidates_record(search, task))
        emit(event)

    with Journal.opened(folder.journal) as journal:
        journaled = JournaledEngine(engine, journal, emit)
        model, method = manifest.model, method_of(settings)
        emit(
            SearchStarted(
                task.name,
                str(model.model),
                model.engine,
                settings.seconds,
                settings.max_tokens,
                method.phases,
            )
        )
        metered = MeteredEngine(journaled, journal, settings.seconds, settings.max_tokens, emit, clock)
        cast = Cast.of(settings, guests, engine.context)
        search = Search(task.train, task.dev, starts, metered, grading, sizer, settings, save_and_emit, cast)
        stop_reason = method.run(search)
        folder.write(CANDIDATES, candidates_record(search, task))
        best, short = (
            (search.pool.best.prompt, shortest(search).prompt) if search.pool.members else [baseline] * 2
        )
        shuffled = random.Random(f"reference {settings.seed}").sample(search.train, len(search.train))
        trial = Trial.hold(
            Evaluator(journaled, grading),
            task.test,
            search.pool.rows or task.dev,
            baseline,
            best,
            short,
            sizer.fill(baseline, shuffled),
            emit,
        )
    folder.write(PREDICTIONS, predictions_record(task, trial))
    folder.write(RESULT, result_record(folder.path, manifest, task, search, stop_reason, trial))
    return folder.result()


def _check_abilities(engine: Engine, settings: SearchSettings) -> None:
    needs: dict[str, tuple[bool, Ability]] = {
        "--method ape": (settings.method == "ape", "prefill"),
        "--score logprob": (settings.ape.score == "logprob", "score"),
        "--chain-of-thought": (settings.ape.chain_of_thought, "score"),
    }
    for flag, (is_given, ability) in needs.items():
        if is_given and ability in engine.lacks:
            raise InputError(
                f"The server can't {ABILITIES[ability]}, which {flag} needs. Leave that out, or use vLLM."
            )


def _check_sizes(task: Task, sizer: Sizer, grading: Grading, settings: SearchSettings) -> None:
    if all(map(sizer.overflows, task.dev)):
        raise InputError(
            "No dev row fits the model's context beside the prompt and a reply. "
            "Shorten them or the prompt, raise --max-model-len, or lower --max-output-tokens."
        )
    if (tokens := sizer.tokens(Prompt.starting(task.instruction, settings))) > settings.max_prompt_tokens:
        raise InputError(
            f"The starting prompt has {tokens} tokens with its template, and --max-prompt-tokens is "
            f"{settings.max_prompt_tokens}. Shorten the one, or raise the other."
        )
    least = round(FEWEST_CELLS * (tokens + sizer.typical_row)) + grading.max_output_tokens
    if settings.max_tokens and settings.max_tokens < least:
        raise InputError(
            f"--max-tokens {settings.max_tokens} can't compare even a few prompts here. Give {least} or more."
        )
