"""The `task.toml` format, and which files a TASK argument means."""

from pathlib import Path
from typing import Literal, Self

from pydantic import PositiveInt

from see_local.core.events import Emit, Note, ignore
from see_local.core.files import (
    BUNDLED,
    INSTALLED,
    read_instruction,
    read_rubric,
    read_schema,
    read_toml,
    read_tools,
)
from see_local.core.settings import OWN_METRIC, ConstraintName, DataSettings, StepSettings, Strict, validating
from see_local.core.task import SPLITS
from see_local.data.conventions.given_splits import file_of, unread_files
from see_local.data.public.catalogue import public_tasks, pulled_tasks
from see_local.program import InputError, did_you_mean
from see_local.program.functions import StepFunction

FORMAT = 1


class StepTable(Strict):
    name: str
    instruction: str | None = None
    instruction_file: str | None = None
    frozen: bool = False
    max_output_tokens: PositiveInt | None = None

    def settings(self, folder: Path) -> StepSettings:
        if self.instruction and self.instruction_file:
            raise InputError(f"The step {self.name} has both `instruction` and `instruction_file`. Keep one.")
        text = read_instruction(folder / self.instruction_file) if self.instruction_file else self.instruction
        return StepSettings(**self.model_dump(exclude={"instruction_file"})).edit(instruction=text)


class TaskFile(Strict):
    """Paths are relative to the file's own folder."""

    format: Literal[1] = 1
    description: str = ""
    credit: str = ""
    licence: str = ""
    data: str | None = None
    train: str | None = None
    dev: str | None = None
    test: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    input_columns: tuple[str, ...] = ()
    answer_column: str | None = None
    answer_separator: str | None = None
    group_column: str | None = None
    metric: str | None = None
    constraint: ConstraintName | None = None
    schema_file: str | None = None
    rubric_file: str | None = None
    instruction: str | None = None
    instruction_file: str | None = None
    tools_file: str | None = None
    steps: tuple[StepTable, ...] = ()

    @classmethod
    def read(cls, path: Path) -> Self:
        keys = read_toml(path)
        if isinstance(found := keys.get("format"), int) and found > FORMAT:
            raise InputError(f"{path} is in format {found}, from a newer see-local. Upgrade to open it.")
        if OWN_METRIC.fullmatch(metric := str(keys.get("metric"))):
            raise InputError(
                f"{path} names code as its metric, and a task file never runs code. "
                f"Take that line out, and if you trust the code, pass --metric {metric}."
            )
        steps = keys.get("steps")
        if isinstance(steps, list) and any(isinstance(step, dict) and "function" in step for step in steps):
            raise InputError(
                f"{path} names a step's function, and a task file never runs code. "
                "Take that line out, and if you trust the code, pass --step STEP=FILE.py:NAME."
            )
        with validating(str(path)):
            spec = cls.model_validate(keys)
        if spec.data and (spec.train or spec.dev or spec.test):
            raise InputError(f"{path} names both `data` and split files. Keep one or the other.")
        if spec.instruction and spec.instruction_file:
            raise InputError(f"{path} has both `instruction` and `instruction_file`. Keep one.")
        return spec

    def settings(self, folder: Path, flags: DataSettings) -> DataSettings:
        """This file's settings, overridden by the flags."""
        said = self.model_dump(include=set(DataSettings.model_fields), exclude_defaults=True)
        if self.steps:
            said["steps"] = tuple(step.settings(folder) for step in self.steps)
        for name, file, read in (
            ("instruction", self.instruction_file, read_instruction),
            ("json_schema", self.schema_file, read_schema),
            ("rubric", self.rubric_file, read_rubric),
            ("tools", self.tools_file, read_tools),
        ):
            if file and name not in flags.model_fields_set:
                said[name] = read(folder / file)
        settings = DataSettings(**said | {name: getattr(flags, name) for name in flags.model_fields_set})
        functions = {step: _beside(folder, each) for step, each in flags.functions.items()}
        return settings.edit(functions=functions)

    def files(self, folder: Path, emit: Emit = ignore) -> dict[str, Path]:
        """Either `data`, or `train` and `test` and perhaps `dev`. Splits that aren't named are looked for."""
        if self.data:
            return {"data": folder / self.data}
        named = {split: folder / name for split in SPLITS if (name := getattr(self, split))}
        found = {split: named.get(split) or file_of(split, folder, any_name=not named) for split in SPLITS}
        files = {split: path for split, path in found.items() if path}
        if "test" not in files and {"train", "dev"} <= files.keys():
            files["test"] = files.pop("dev")
            emit(Note(f"{folder} has no test file, so {files['test'].name} gives the test rows."))
        if missing := [split for split in ("train", "test") if split not in files]:
            raise InputError(
                f"{folder} has no {missing[0]}.jsonl or {missing[0]}.csv. A task folder holds "
                "train, dev and test files. To have one file split for you, name that file."
            )
        read = [*files.values(), folder / (self.schema_file or ""), folder / (self.tools_file or "")]
        if unread := unread_files(folder, read, only_splits=bool(named)):
            emit(Note(unread, warning=True))
        return files


def _beside(folder: Path, function: str | StepFunction) -> str | StepFunction:
    """A function's file is looked for in the working folder, and then in the task's."""
    file = function.rpartition(":")[0] if isinstance(function, str) else ""
    return str(folder / str(function)) if not Path(file).exists() and (folder / file).is_file() else function


def bundled_tasks() -> dict[str, Path]:
    """Those that came with the package, or with the bundle that installed it."""
    paths = (path for home in (BUNDLED, INSTALLED) for path in sorted(home.glob("tasks/*/task.toml")))
    return {path.parent.name: path for path in paths}


def locate(task: str) -> tuple[str, Path, TaskFile]:
    """The task's name, its folder, and its file, which is made up for a bare data file."""
    path = Path(task).expanduser()
    named = bundled_tasks() | pulled_tasks()
    if not (path.is_file() or (path / "task.toml").exists() or file_of("train", path)):
        if task in public_tasks() and task not in named:
            raise InputError(f"The public task {task} is not here yet. Run `see-local tasks pull {task}`.")
        path = named.get(task, path)
    if not path.exists():
        hint = did_you_mean(task, [*named, *map(str, path.parent.glob("*"))], 0.8)
        raise InputError(
            f"{task} is not a file, a folder or a task's name.{hint} See `see-local tasks list`."
        )
    if path.is_dir():
        own_file = path / "task.toml"
        return path.resolve().name, path, TaskFile.read(own_file) if own_file.exists() else TaskFile()
    if path.suffix == ".toml":
        name = path.resolve().parent.name if path.stem == "task" else path.stem
        return name, path.parent, TaskFile.read(path)
    return path.stem, path.parent, TaskFile(data=path.name)
