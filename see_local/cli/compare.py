from pathlib import Path
from typing import Any

import click

from see_local.cli import options
from see_local.core.settings import model_settings
from see_local.views import show, with_progress
from see_local.views.findings import print_comparison


@options.command()
@click.argument("a", type=options.PATH)
@click.argument("b", type=options.PATH)
@click.argument("task", required=False)
@options.prompt_choice("--prompt-a", "run A's")
@options.prompt_choice("--prompt-b", "run B's")
@options.option("--model-a M", "The model for A alone. [default: --model, or its own]")
@options.option("--model-b M", "The model for B alone. [default: --model, or its own]")
@options.model
@options.data
@options.max_output_tokens
def compare(a: Path, b: Path, task: str | None, as_json: bool, **flags: Any) -> None:
    """Score two runs, exports or prompt files on the same rows, and say whether B is better.

    The rows are TASK's, or else the runs' own test rows. Any that either run was searched on is left out.
    To compare two models, name one run twice and give --model-b.
    """
    from see_local.commands.compare import Side, compare

    def side(path: Path, letter: str) -> Side:
        model = model_settings(flags | {"model": flags[f"model_{letter}"] or flags["model"]})
        return Side(path, flags[f"prompt_{letter}"], model)

    data, limit = options.data_settings(flags), flags["max_output_tokens"]
    show(with_progress(compare, (side(a, "a"), side(b, "b")), task, data, limit), as_json, print_comparison)
