"""The flags that commands share, and how flags become settings."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, get_args

import click

from see_local.core.files import read_instruction, read_rubric, read_schema
from see_local.core.settings import (
    ConstraintName,
    DataSettings,
    DataType,
    EngineName,
    PromptName,
    duration,
    settings_from,
)

Command = TypeVar("Command", bound=Callable[..., Any])

PATH = click.Path(path_type=Path)
POSITIVE = click.IntRange(min=1)
NATURAL = click.IntRange(min=0)


def data_settings(flags: dict[str, Any]) -> DataSettings:
    """With the files that the flags name read in."""
    if flags.get("instruction_file") and flags.get("instruction") is not None:
        raise click.UsageError("Give --instruction or --instruction-file, not both.")
    files = {
        "instruction": ("instruction_file", read_instruction),
        "rubric": ("rubric_file", read_rubric),
        "json_schema": ("schema_file", read_schema),
    }
    read = {name: read(flags[flag]) for name, (flag, read) in files.items() if flags.get(flag)}
    return settings_from(DataSettings, flags | read)


def together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")

which_prompt = click.option(
    "--prompt",
    "which",
    type=click.Choice(get_args(PromptName)),
    default="recommended",
    show_default=True,
    help="Which of the run's prompts.",
)

max_output_tokens = click.option(
    "--max-output-tokens",
    type=POSITIVE,
    metavar="N",
    help="Longest reply. [default: from the longest answer]",
)

max_model_len = click.option(
    "--max-model-len", type=POSITIVE, metavar="N", help="Context in tokens. [default: up to 8192]"
)

instruction = together(
    click.option(
        "--instruction", metavar="TEXT", help="The prompt to start from. [default: the task's, or none]"
    ),
    click.option("--instruction-file", type=PATH, metavar="F", help="The same, from a text file."),
)

reading = together(
    click.option(
        "--input-column",
        "input_columns",
        multiple=True,
        metavar="C",
        help="A column or dotted path that the model reads. Repeatable.",
    ),
    click.option("--encoding", metavar="NAME", help="The data's text encoding. [default: utf-8]"),
    click.option("--sheet", metavar="NAME", help="The workbook's sheet. [default: the one with a table]"),
)

data = together(
    reading,
    click.option("--answer-column", metavar="C", help="The column with the right answer."),
    click.option(
        "--answer-separator", metavar="S", help="What separates several accepted answers in a cell."
    ),
    click.option("--group-column", metavar="C", help="Rows that agree in this column stay in one split."),
    click.option("--split-seed", type=NATURAL, metavar="N", help="Seed for splitting one file. [default: 0]"),
    click.option(
        "--metric",
        metavar="NAME",
        help="exact, macro-f1, contains, set, f1, number, choice, json, judge or file.py:name. "
        "[default: inferred]",
    ),
    click.option("--rubric", "rubric_file", type=PATH, metavar="F", help="judge: what a good reply must do."),
    click.option("--judge", metavar="M|URL", help="judge: the model that marks replies. [default: --model]"),
    click.option(
        "--constraint",
        type=click.Choice(get_args(ConstraintName)),
        help="[default: auto, which holds replies to the labels or the answers' schema]",
    ),
    click.option("--schema", "schema_file", type=PATH, metavar="F", help="Hold replies to this JSON Schema."),
)

trust_remote_code = click.option(
    "--trust-remote-code", is_flag=True, default=None, help="Allow the Python code that comes with a model."
)

placement = together(
    click.option(
        "--gpu-memory-utilization",
        type=click.FloatRange(0, 1, min_open=True),
        metavar="F",
        help="vLLM: share of the GPU to use.",
    ),
    click.option(
        "--tensor-parallel-size", type=POSITIVE, metavar="N", help="vLLM: GPUs to spread the model over."
    ),
    click.option("--replicas", type=POSITIVE, metavar="N", help="Copies of the engine, on Ray. [default: 1]"),
    click.option("--base-url", metavar="URL", help="A server's address. Its key is SEE_LOCAL_API_KEY."),
    click.option(
        "--concurrency",
        type=POSITIVE,
        metavar="N",
        help="Server: requests at once. [default: its slots, or 64]",
    ),
    click.option(
        "--request-timeout",
        type=duration,
        metavar="T",
        help="Server: longest wait for a reply. [default: 5m]",
    ),
    click.option("--offline", is_flag=True, default=None, help="Never download weights."),
    trust_remote_code,
)

model = together(
    click.option(
        "--model",
        metavar="M",
        help="An alias, a hub id, a folder, or a server's name for it. [default: an ungated one that fits]",
    ),
    click.option(
        "--engine",
        type=click.Choice(get_args(EngineName)),
        help="[default: auto, which is vllm where it can run]",
    ),
    click.option("--dtype", type=click.Choice(get_args(DataType)), help="[default: auto, the fastest here]"),
    max_model_len,
    click.option("--quantization", metavar="Q", help="vLLM: quantization method, such as fp8."),
    placement,
)
