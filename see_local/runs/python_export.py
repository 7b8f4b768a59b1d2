"""Writes a program as a folder that needs no see-local: one Python file, and its data."""

import ast
import json
import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Any

from see_local.core.errors import InputError
from see_local.core.files import staged
from see_local.core.messages import Message, fold_system_turn
from see_local.core.prompt import Prompt, Reasoning
from see_local.core.task import Row
from see_local.engines.server.dialect import SPELLINGS, USUAL_OPTIONS
from see_local.engines.server.engine import OVER_LONG
from see_local.engines.server.tokens import MARKER_SHAPE
from see_local.engines.text.chat import template_options
from see_local.models.embedders import EmbedderFiles
from see_local.models.weights import copy_model
from see_local.programs import Adaptive, Decoding, Pipeline, Program, Static
from see_local.programs.decoding import THINKING_ALOUD
from see_local.programs.extraction import AFTER_REASONING
from see_local.programs.reasoning import AROUND_A_LABEL, FOLLOW_UP
from see_local.runs.export import export_facts
from see_local.runs.folder import BANK, RunFolder
from see_local.runs.manifest import FORMAT, Manifest

CORE = ["core/calls", "core/messages", "core/layout", "core/tools", "core/passages"]
STATIC = [*CORE, "runs/client/server", "runs/client/rows", "runs/client/static"]
RETRIEVAL = ["retrieval/index", "retrieval/bank", "programs/neighbours", "programs/calibration"]
ADAPTIVE = ["engines/text/sequences", "engines/text/label_tree", "runs/client/adaptive"]
SLOT = "\ufdd0slot-{}\ufdd0"  # Stands for a field while a prompt is rendered.
HEADER = '''r"""A prompt program for vLLM's server. Its folder carries labelled rows, so guard it well.

    vllm serve MODEL --host 127.0.0.1 --generation-config vllm --structured-outputs-config.backend guidance \\
        --tokenizer-mode hf --config-format hf --load-format safetensors --max-model-len auto
    python program.py --base-url http://127.0.0.1:8000 < rows.jsonl

Or import it, and call Program(base_url, model, api_key).predict(rows). program.json names the model and the
columns, and requirements.txt what to install.
"""
'''


def write_program(program: Program, run: RunFolder, embedder: EmbedderFiles | None, output: Path) -> Path:
    if not (manifest := run.manifest()).grading:
        raise InputError(f"This run stopped before its model loaded. Run `see-local resume {run.path}`.")
    columns, kind = run.task().columns, "Static"
    settings, modules, needs = _reading(manifest) | _settings(program, manifest, columns), STATIC, []
    with staged(output.resolve()) as draft:
        draft.chmod(0o700)
        if isinstance(program, Pipeline):
            settings["steps"] = _steps(program, manifest, columns, draft / "functions")
            kind, modules = "Pipeline", [*STATIC, "runs/client/pipeline"]
        if isinstance(program, Adaptive):
            kind = "Adaptive"
            settings["adaptive"] = program.to_json()["adaptive"] | {
                "label_lead": program.decoding.lead(program.prompt),
                "embedder": embedder and {"prefix": embedder.model.prefix},
            }
            bank = program.bank
            names = bank.index.texts[len(bank.rows) :]
            _write_json(draft / "bank.json", {"rows": list(map(_entry, bank.rows)), "names": names})
            shutil.copyfile(run.path / BANK, draft / BANK)
            if embedder:
                copy_model(embedder.folder, draft / "embedder")
            modules = [*STATIC, *RETRIEVAL, *(["engines/torch/embedder"] if embedder else []), *ADAPTIVE]
            needs = ["numpy", *(["torch", "transformers>=5"] if embedder else ["scikit-learn"])]
        _write_json(draft / "program.json", settings)
        (draft / "requirements.txt").write_text(
            "".join(f"{line}\n" for line in ["# Python 3.11 or later", *needs])
        )
        ending = f'Program = {kind}\n\nif __name__ == "__main__":\n    main(Program)\n'
        (draft / "program.py").write_text(_joined([*modules, "runs/client/main"], ending), encoding="utf-8")
    return output / "program.py"


def _reading(manifest: Manifest) -> dict[str, Any]:
    """What is the same for every step."""
    columns = manifest.columns
    return {
        "format": FORMAT,
        "model": manifest.model.model,
        "columns": columns.inputs,
        "history": columns.history,
        "passages": columns.passages,
        **export_facts(manifest),
        "tool_support": manifest.tool_support._asdict(),
        "has_system_turn": manifest.has_system_turn,
        "chat_template_kwargs": template_options(),
        "thinking": f"(?im){THINKING_ALOUD.pattern}",
        "marker_shape": MARKER_SHAPE.pattern,
        "over_long": OVER_LONG.pattern,
    }


def _steps(pipeline: Pipeline, manifest: Manifest, columns: Sequence[str], functions: Path) -> dict[str, Any]:
    """A function's file is copied. One that was given from Python is named when the export runs."""
    steps: dict[str, Any] = {}
    for place, (step, stored) in enumerate(zip(pipeline.steps, manifest.steps, strict=True)):
        if step.prompt:
            fields = pipeline.fields_of(place, columns)
            own = _settings(Static(step.prompt, pipeline.decoding_of(step)), manifest, fields)
            steps[step.name] = own | {"columns": fields}
        elif stored.function_name:
            file, _, name = stored.function_name.rpartition(":")
            if not Path(file).is_file():
                raise InputError(f"The function of the step {step.name} was in {file}. Put that file back.")
            (functions / step.name).mkdir(parents=True)
            copy = Path(shutil.copy(file, functions / step.name)).relative_to(functions.parent)
            steps[step.name] = {"function": f"{copy.as_posix()}:{name}"}
        else:
            steps[step.name] = {"function": None}
    return steps


def _settings(program: Program, manifest: Manifest, columns: Sequence[str]) -> dict[str, Any]:
    prompt, decoding = program.prompt, program.decoding
    request = decoding.request(prompt, ())
    sampling = USUAL_OPTIONS | {"temperature": 0, "max_tokens": request.max_tokens}
    sampling["stop"] = request.stop
    if request.constraint:
        kind, text = request.constraint
        sampling |= SPELLINGS[kind]["structured_outputs"](json.loads(text))
    is_free = decoding.validity.labels == "equals" and not decoding.choices
    return {
        **_parts(
            prompt, [name for name in columns if name != manifest.columns.history], manifest.has_system_turn
        ),
        "examples": list(map(_entry, prompt.examples)),
        "reasoning": prompt.reasoning and _reasoning(prompt.reasoning, decoding),
        "prefill": prompt.prefill,
        "sampling": sampling,
        "tools": json.loads(request.tools or "null"),
        "tool_descriptions": dict(prompt.descriptions),
        "reads_calls": decoding.reads_calls,
        "tags": decoding.tags,
        "tag_separator": decoding.tag_separator if decoding.tags else None,
        "extraction": decoding.rule,
        "only_labels": decoding.labels if is_free else [],
        "cut_off": "none" if decoding.reasoning else decoding.validity.cut_off,
    }


def _reasoning(reasoning: Reasoning, decoding: Decoding) -> dict[str, Any]:
    sampling = {"temperature": 0, "max_tokens": reasoning.tokens}
    thinking = {"chat_template_kwargs": template_options(reasoning.mode == "thinking")}
    return {
        "sampling": USUAL_OPTIONS | sampling | thinking,
        "extraction": AFTER_REASONING,
        "choices": decoding.choices,
        "around_a_label": AROUND_A_LABEL,
        "always_follows_up": bool(decoding.json_schema or decoding.most_tags),
        "follow_up": FOLLOW_UP,
    }


def _parts(prompt: Prompt, columns: Sequence[str], has_system_turn: bool) -> dict[str, Any]:
    """The turns that open the prompt, show an example and ask. Adjacent turns of one role are one message."""
    inputs = tuple((column, SLOT.format(place)) for place, column in enumerate(columns))
    row = Row(inputs, (SLOT.format(len(columns)),))
    [question] = replace(prompt, instruction="", examples=()).messages(row)

    def before_question(other: Prompt) -> list[Message]:
        *earlier, last = other.messages(row) if has_system_turn else fold_system_turn(other.messages(row))
        return [*earlier, last._replace(content=last.content.removesuffix(question.content))]

    def in_pieces(messages: list[Message]) -> list[Any]:
        split = ((role, re.split(SLOT.format(r"(\d+)"), content)) for role, content in messages if content)
        return [
            [role, [int(each) if odd % 2 else each for odd, each in enumerate(pieces)]]
            for role, pieces in split
        ]

    return {
        "opening": in_pieces(before_question(replace(prompt, examples=()))),
        "example": in_pieces(before_question(replace(prompt, instruction="", examples=(row,)))),
        "question": in_pieces([question]),
    }


def _entry(row: Row) -> list[Any]:
    entry: list[Any] = [dict(row.inputs), row.worked or row.answer]
    return [*entry, row.history, row.is_call] if row.history or row.is_call else entry


def _write_json(path: Path, content: dict[str, Any]) -> None:
    path.write_text(json.dumps(content, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")


def _joined(modules: Sequence[str], ending: str) -> str:
    """The modules' source as one file, with their outside imports at its top."""
    imports: set[str] = set()
    bodies = []
    for module in modules:
        source = files("see_local").joinpath(f"{module}.py").read_text(encoding="utf-8")
        tree = ast.parse(source)
        own = [node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
        imports.update(line for line in map(ast.unparse, own) if not line.startswith("from see_local"))
        body = "\n".join(source.splitlines()[own[-1].end_lineno :]).strip()
        bodies.append(f"# {ast.get_docstring(tree)}\n\n{body}")
    return "\n\n\n".join([HEADER + "\n" + "\n".join(sorted(imports)), *bodies, ending])
