"""An export or a prompt file, opened in place of a run. It has a program, and no rows of its own."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from see_local.core import markup
from see_local.core.errors import InputError
from see_local.core.events import Note, ignore
from see_local.core.files import check_format, read_instruction, read_text
from see_local.core.prompt import Prompt
from see_local.core.settings import MetricOptions, ModelSettings, SearchSettings, StepSettings, validating
from see_local.core.task import Row, Task
from see_local.data.columns import Columns
from see_local.engines.launch.embedding import LoadedEmbedder
from see_local.models.aliases import Model
from see_local.models.embedders import EmbedderFiles
from see_local.programs import Adaptive, Decoding, Pipeline, Program, Static, adaptive_type
from see_local.programs.pipeline import Step
from see_local.retrieval.bank import Bank
from see_local.retrieval.index import Floats
from see_local.runs.bank_file import read_arrays
from see_local.runs.export_forms import ROLE_LINE, from_messages, from_program, from_text, row_of
from see_local.runs.folder import BANK, RunFolder, resolved
from see_local.runs.manifest import FORMAT, Manifest, StoredDecoding
from see_local.scoring.grading import FREE_TEXT_TOKENS

PROGRAM = "program.json"


def open_run(path: Path) -> RunFolder:
    """A run folder, `latest`, an export or a prompt file."""
    path = resolved(path)
    path = path.parent if path.name in {PROGRAM, "program.py"} and (path.parent / PROGRAM).exists() else path
    if not path.exists():
        raise InputError(
            f"Can't read {path}: there is no such run or file. Check the path, or see `see-local runs`."
        )
    return ExportedRun(path) if path.is_file() or (path / PROGRAM).exists() else RunFolder.existing(path)


def is_plain_prompt(path: Path) -> bool:
    """Whether it is a file with only an instruction in it."""
    return (
        resolved(path).is_file() and path.name != "program.py" and not _form_of(path, read_instruction(path))
    )


def _form_of(path: Path, text: str) -> str:
    if path.suffix.lower() == ".json" or re.match(r'\{\s*"(format|model|messages)"\s*:', text):
        return "messages"
    return "text" if ROLE_LINE.match(text) or text.startswith("=== ") else ""


class ExportedRun(RunFolder):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with self._reading():
            self._stored = self._read()
            check_format(self._stored, FORMAT, path)
            self._program = self._assembled()
            self._manifest = self._described()

    def manifest(self) -> Manifest:
        return self._manifest

    def task(self) -> Task:
        manifest = self._manifest
        return Task(
            manifest.task, (), (), (), manifest.metric, options=manifest.options, steps=manifest.steps
        )

    def program(self, which: str = "recommended") -> Program:
        if which != "recommended":
            raise InputError(f"{self.path} holds only one prompt. Name its run to choose another.")
        return self._program

    def caveat(self, which: str, flag: str = "--prompt") -> Note | None:
        turns = [str(turn.get("content")) for turn in self._stored.get("messages", ())]
        text = "\n".join(turns)
        for name in markup.fields_in(text):
            if name not in self._columns:
                return Note(
                    f"{{{{{name}}}}} is not among the export's `variables`, so it is sent as it is.",
                    warning=True,
                )
        for name in self._columns if turns else ():
            if f"{{{{{name}}}}}" not in text:
                return Note(
                    f"The export has no {{{{{name}}}}}, so the model won't see that column.", warning=True
                )
        return None

    def is_seen(self, row: Row) -> bool:
        """Whether it is one of the examples. An export doesn't record the other rows that its search had."""
        program = self._program
        if isinstance(program, Pipeline):
            return any(
                set(row.inputs) <= set(each.inputs)
                for own in program.prompts.values()
                for each in own.examples
            )
        if isinstance(program, Adaptive) and program.bank.family(row) >= 0:
            return True
        *earlier, (_, question) = program.prompt.messages(row)
        return any(text.endswith(question) for role, text in earlier if role == "user") or (
            f"Input: {row.text}\nOutput:" in question
        )

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            with validating(str(self.path)):
                yield
        except (ValueError, LookupError, TypeError, AttributeError, re.error) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else error
            raise InputError(
                f"Can't read the export {self.path}: {cause}. Correct it, or export it again."
            ) from error

    def _read(self) -> dict[str, Any]:
        if self.path.is_dir():
            return dict(json.loads(read_text(self.path / PROGRAM, most=None)))
        text = read_instruction(self.path)
        match _form_of(self.path, text):
            case "messages":
                return dict(json.loads(text))
            case "text" if text.startswith("=== "):
                raise ValueError("text can't hold a pipeline, which --format python can")
            case "text":
                return from_text(text)
        return {"instruction": text}

    @cached_property
    def _columns(self) -> Sequence[str]:
        stored = self._stored
        texts = [
            stored.get("instruction", ""),
            *(str(turn["content"]) for turn in stored.get("messages", ())),
        ]
        if columns := stored.get("columns") or stored.get("variables") or markup.fields_in("\n".join(texts)):
            return tuple(columns)
        if "messages" in stored:
            raise ValueError("it has no {{placeholder}} for a row's text")
        return ()

    def _assembled(self) -> Program:
        stored = self._stored
        if "instruction" in stored:
            return Static(Prompt.written(stored["instruction"]), Decoding(max_output_tokens=FREE_TEXT_TOKENS))
        if not self.path.is_dir():
            return Static(*from_messages(stored, self._columns))
        prompt, decoding = from_program(stored)
        if "steps" in stored:
            return Pipeline.of([self._step(name, own) for name, own in stored["steps"].items()], decoding)
        if "adaptive" in stored:
            adaptive = {"prompt": Prompt().to_json(), "adaptive": stored["adaptive"]}
            return adaptive_type(self.bank).from_json(adaptive, decoding, self.bank).with_prompt(prompt)
        return Static(prompt, decoding)

    def _step(self, name: str, stored: dict[str, Any]) -> Step:
        if "function" in stored:
            return Step(name, None)
        prompt, decoding = from_program(stored)
        return Step(name, prompt, decoding.max_output_tokens)

    def _described(self) -> Manifest:
        stored, history = self._stored, self._stored.get("history")
        metric = stored.get("metric") or ""
        has_decoding = self.path.is_dir() or "sampling" in stored
        return Manifest(
            version="",
            task=self.path.stem,
            metric=metric,
            options=MetricOptions(tools=self._program.decoding.tools),
            instruction=stored.get("instruction", ""),
            columns=Columns(
                inputs=tuple(self._columns),
                answer=stored.get("answer_column") or "",
                class_names=True,
                history=history["variable"] if isinstance(history, dict) else history,
                passages=stored.get("passages", ()),
                tools=stored.get("tools_column"),
            ),
            earlier_prompts=[],
            model=ModelSettings(model=stored.get("model")),
            search=SearchSettings(),
            data_files={},
            pins={},
            findings=(),
            steps=tuple(self._step_settings(name, own) for name, own in stored.get("steps", {}).items()),
            grading=StoredDecoding(metric=metric, **self._program.decoding.model_dump())
            if has_decoding
            else None,
        )

    def _step_settings(self, name: str, stored: dict[str, Any]) -> StepSettings:
        if "function" not in stored:
            return StepSettings(name=name, instruction="")
        return StepSettings(
            name=name, function_name=stored["function"] and str(self.path / stored["function"])
        )

    @cached_property
    def bank(self) -> Bank[Row]:
        rows = list(map(row_of, json.loads(read_text(self.path / "bank.json", most=None))["rows"]))
        return read_arrays(self.path / BANK, lambda places: rows, self._embedded)

    def _embedded(self, texts: Sequence[str]) -> Floats:
        if not self.embed:
            folder, prefix = self.path / "embedder", self._stored["adaptive"]["embedder"]["prefix"]
            files = EmbedderFiles(folder.name, Model(hub_id=str(folder), prefix=prefix), folder)
            self.embed = LoadedEmbedder(files, False, ignore)
        return self.embed(texts)
