"""What `eval` and `predict` take from a run: a program, the model's settings and the grading."""

from see_local.core.errors import InputError
from see_local.core.events import Emit, Note
from see_local.core.settings import ModelSettings
from see_local.core.task import Task
from see_local.engines.protocol import Engine
from see_local.models.resolving import is_same_model
from see_local.programs import Adaptive, Decoding, Program
from see_local.programs.reasoning import KEPT_FROM_THINKING
from see_local.runs.folder import RunFolder
from see_local.runs.manifest import Manifest
from see_local.scoring.grading import FREE_TEXT_TOKENS, Grading
from see_local.scoring.metrics import metric_for
from see_local.search.methods import method_for
from see_local.workflows.banks import load_embedder


def program_of(folder: RunFolder, which: str, emit: Emit, flag: str = "--prompt") -> Program:
    if caveat := folder.caveat(which, flag):
        emit(caveat)
    return folder.program(which)


def connect_bank(folder: RunFolder, changes: ModelSettings, emit: Emit) -> None:
    """Load the embedder that the run's bank needs for new rows. `changes` may say where it is."""
    if facts := (run := folder.manifest()).bank:
        folder.embed = load_embedder(facts, run.model.under(changes), emit)


def check_engine(program: Program, run: Manifest, model: ModelSettings, engine: Engine, emit: Emit) -> None:
    if engine.always_thinks and not (program.prompt.reasoning or program.decoding.reads_calls):
        emit(Note(KEPT_FROM_THINKING, warning=True))
    if not (isinstance(program, Adaptive) and program.calibration and program.needs_model):
        return
    if "score" in engine.lacks and not program.bank.has_tags:
        raise InputError(
            "The server can't give each label's probability, which this program needs. Use vLLM. "
            "Or pass --prompt classifier, which needs no language model."
        )
    if not model.is_served and model.model != run.model.model:
        emit(Note(f"This program was calibrated for {run.model.model}, and may suit no other.", warning=True))


def model_of(run: Manifest, changes: ModelSettings) -> ModelSettings:
    """The settings that loaded the run's model are not used for another model or another engine."""
    own = run.model
    if changes.is_served and not own.is_served:
        return changes  # A server has its own names for models.
    if changes.model and own.model and not own.is_served and is_same_model(changes.model, str(own.model)):
        changes = changes.edit(model=own.model)
    same = (own.is_served or changes.model in {None, own.model}) and changes.engine in {"auto", own.engine}
    return (own if same else ModelSettings(model=own.model)).under(changes)


def grading_of(run: Manifest, task: Task, model: ModelSettings, engine: Engine, limit: int | None) -> Grading:
    """The run's own. For another model, metric or limit, it is inferred again from the run's rows."""
    if not task.train:
        return _exported_grading(run, task, engine, limit)
    asked = (model.model, task.metric, task.options.constraint, task.options.json_schema, task.options.tools)
    stored = (run.model.model, run.metric, run.options.constraint, run.options.json_schema, run.options.tools)
    if run.grading and not limit and asked == stored:
        return Grading.restore(task, run.grading)
    reasoning = method_for(run.search).chain_of_thought
    return Grading.infer(task, engine, limit or run.search.max_output_tokens, reasoning)


def _exported_grading(run: Manifest, task: Task, engine: Engine, limit: int | None) -> Grading:
    """An export is decoded as it says, as far as the engine and the flags allow."""
    decoding = run.grading or Decoding(max_output_tokens=FREE_TEXT_TOKENS)
    metric, is_free = (
        metric_for(task.metric or "exact", task.options, decoding.labels),
        task.options.constraint == "none",
    )
    decoding = decoding.edit(
        max_output_tokens=limit or decoding.max_output_tokens,
        validity=metric.validity,
        reply_lead=engine.reply_lead,
        choices=() if is_free or "choice" in engine.lacks else decoding.choices,
        json_schema=None
        if is_free or "json" in engine.lacks
        else task.options.json_schema or decoding.json_schema,
        pattern="" if is_free or "regex" in engine.lacks else decoding.pattern,
        tools=task.options.tools,
    )
    return Grading(metric, decoding)
