from pathlib import Path
from typing import Any

import click

from see_local.cli import options
from see_local.cli.options import PATH, one_of, option
from see_local.core.settings import ModelSettings, PromptName, settings_from
from see_local.views import progress_view
from see_local.views.evaluation import print_comparison
from see_local.views.terminal import show


@click.command()
@click.argument("a", type=PATH)
@click.argument("b", type=PATH)
@click.argument("task", required=False)
@option(
    "--prompt-a",
    "Which of run A's prompts. [default: recommended]",
    one_of(PromptName),
    default="recommended",
)
@option(
    "--prompt-b",
    "Which of run B's prompts. [default: recommended]",
    one_of(PromptName),
    default="recommended",
)
@option("--model-a M", "The model for A alone. [default: --model, or its own]")
@option("--model-b M", "The model for B alone. [default: --model, or its own]")
@options.model
@options.data
@options.max_output_tokens
@options.as_json
def compare(a: Path, b: Path, task: str | None, as_json: bool, **flags: Any) -> None:
    """Score two runs, exports or prompt files on the same rows, and say whether B is better.

    The rows are TASK's, or else the runs' own test rows. Any that either run was searched on is left out.
    To compare two models, name one run twice and give --model-b.
    """
    from see_local.commands import compare as workflow

    def side(path: Path, letter: str) -> workflow.Side:
        model = settings_from(ModelSettings, flags | {"model": flags[f"model_{letter}"] or flags["model"]})
        return workflow.Side(path, flags[f"prompt_{letter}"], model)

    data, limit = options.data_settings(flags), flags["max_output_tokens"]
    with progress_view() as emit:
        result = workflow.compare((side(a, "a"), side(b, "b")), task, data, limit, emit)
    show(result, as_json, print_comparison)
