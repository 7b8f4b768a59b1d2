from pathlib import Path
from typing import Any

import click

from see_local.cli import options
from see_local.core.files import read_instruction
from see_local.core.settings import ModelSettings, settings_from
from see_local.views import progress_view
from see_local.views.summary import failure_warnings
from see_local.views.terminal import print_json, printable


@click.command("eval")
@click.argument("target", type=options.PATH, metavar="RUN|PROMPT_FILE")
@click.argument("task", required=False)
@options.which_prompt
@options.model
@options.data
@options.max_output_tokens
@options.as_json
def evaluate(target: Path, task: str | None, which: str, as_json: bool, **flags: Any) -> None:
    """Score one prompt on a task's test rows.

    A run brings its own prompt, rows and model; TASK and --model replace the last two. If TASK is one
    file, every row that the search has not seen is scored. PROMPT_FILE is a text file with an instruction.
    """
    from see_local.workflows import evaluate as workflow

    run = target if target.is_dir() else None
    flags["instruction"] = None if run else read_instruction(target)
    data, model = options.data_settings(flags), settings_from(ModelSettings, flags)
    with progress_view() as emit:
        result = workflow.evaluate(run, task, data, model, which, flags["max_output_tokens"], emit)
    if as_json:
        print_json(result)
        return
    line = "{score:.3f} ({metric}) on {rows} test rows of {task}, with {model}.".format_map(result)
    named = (f"{score:.3f} ({name})" for name, score in result["scores"].items())
    click.echo(printable("\n".join([line, *named, *failure_warnings(result)])))
