"""The Python API. Its names, arguments and result keys keep working in every later release."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from os import PathLike
from pathlib import Path
from typing import Any, TypedDict, Unpack, cast, get_args

from see_local.core.errors import InputError
from see_local.core.events import Emit, ignore
from see_local.core.settings import (
    ConstraintName,
    DataSettings,
    DataType,
    EngineName,
    ModelSettings,
    PromptName,
    SearchSettings,
    settings_from,
)
from see_local.core.task import Source
from see_local.results import Evaluation, Result

Folder = str | PathLike[str]
Metric = str | Callable[[str, dict[str, Any]], float | tuple[float, str]]


class Placement(TypedDict, total=False):
    gpu_memory_utilization: float | None
    tensor_parallel_size: int
    model: Folder | None
    replicas: int
    base_url: str | None
    concurrency: int | None
    request_timeout: float | str
    offline: bool
    trust_remote_code: bool


class Scoring(Placement, total=False):
    engine: EngineName
    dtype: DataType
    max_model_len: int | None
    quantization: str | None
    instruction: str | None
    input_columns: Sequence[str]
    answer_column: str | None
    answer_separator: str | None
    group_column: str | None
    encoding: str | None
    sheet: str | None
    split_seed: int
    metric: Metric | None
    rubric: str
    judge: str | None
    constraint: ConstraintName
    json_schema: dict[str, Any] | None
    max_output_tokens: int | None


class Searching(Scoring, total=False):
    method: str
    proposers: Sequence[str]
    extensions: bool
    max_time: float | str | None
    max_tokens: int | None
    seed: int
    max_examples: int
    max_prompt_tokens: int


def optimize(
    task: Source,
    *,
    run_dir: Folder | None = None,
    from_run: Folder | None = None,
    progress: bool = False,
    **options: Unpack[Searching],
) -> Result:
    """Search for a better prompt, and test it on held-out rows.

    `task` is a list of dicts, such lists under "train", "test" and optionally "dev", a path or a task's name.
    The options are the flags of `see-local optimize`. With `progress`, the run is shown on standard error.
    """
    from see_local.workflows import optimize as workflow

    given = _given(options, Searching)
    data, model = settings_from(DataSettings, given), settings_from(ModelSettings, given)
    search = settings_from(SearchSettings, given)
    with _view(progress) as emit:
        result = workflow.optimize(task, data, model, search, _path(run_dir), _path(from_run), emit)
    return cast(Result, result)


def evaluate(
    run: Folder | None = None,
    task: Source | None = None,
    *,
    prompt: PromptName = "recommended",
    progress: bool = False,
    **options: Unpack[Scoring],
) -> Evaluation:
    """Score a run's prompt, on its own test rows or on `task`. With no run, score `instruction` on `task`."""
    from see_local.workflows import evaluate as workflow

    given = _given(options, Scoring)
    if (run is None and task is None) or (run is not None and "instruction" in given):
        raise InputError("Give a run, or else a task and an instruction.")
    if prompt not in get_args(PromptName):
        raise InputError(f"There is no prompt {prompt!r}. Choose from {', '.join(get_args(PromptName))}.")
    data, model = settings_from(DataSettings, given), settings_from(ModelSettings, given)
    limit = settings_from(SearchSettings, given).max_output_tokens
    with _view(progress) as emit:
        return cast(Evaluation, workflow.evaluate(_path(run), task, data, model, prompt, limit, emit))


def resume(
    run: Folder, *, metric: Metric | None = None, progress: bool = False, **options: Unpack[Placement]
) -> Result:
    """Finish a run that was stopped. One whose metric was a function needs that function again."""
    from see_local.workflows import resume as workflow

    given = _given(options, Placement) | _given({"metric": metric}, Scoring)
    data, model = settings_from(DataSettings, given), settings_from(ModelSettings, given)
    with _view(progress) as emit:
        return cast(Result, workflow.resume(Path(run), model, data, emit))


def _given(options: Mapping[str, Any], kind: Any) -> dict[str, Any]:
    if unknown := sorted(options.keys() - kind.__optional_keys__):
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
    given = {name: value for name, value in options.items() if value is not None}
    if callable(function := given.get("metric")):
        name = getattr(function, "__name__", type(function).__name__)
        given |= {"metric": f"function:{name}", "function": function}
    if "model" in given:
        given["model"] = str(given["model"])
    return given


def _path(folder: Folder | None) -> Path | None:
    return None if folder is None else Path(folder)


def _view(progress: bool) -> AbstractContextManager[Emit]:
    from see_local.views import progress_view

    return progress_view() if progress else nullcontext(ignore)
