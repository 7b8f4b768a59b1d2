import sys
from functools import partial
from pathlib import Path
from typing import Any

import click

from see_local.cli import options
from see_local.cli.options import PATH, option
from see_local.core.settings import EvalSettings, model_settings, settings_from
from see_local.views import show, with_progress
from see_local.views.findings import print_evaluation

GATE_FAILED = 3  # The exit status.


@options.command("eval")
@click.argument("target", type=PATH, metavar="RUN|EXPORT|PROMPT_FILE")
@click.argument("task", required=False)
@option("--fail-under SCORE", "Exit with 3 below this score, from 0 to 1.", click.FloatRange(0, 1))
@option("--must-pass FILE", "Exit with 3 if any of these rows is wrong.", PATH)
@option("--output/-o F", "Write each scored row to a new .csv, .tsv, .jsonl or .json file.", PATH)
@options.which_prompt
@options.model
@options.data
@options.max_output_tokens
def evaluate(target: Path, task: str | None, which: str, as_json: bool, **flags: Any) -> None:
    """Score one prompt on a task's test rows.

    A run brings its own prompt, rows and model; TASK and --model replace the last two. An export brings its
    prompt and model. If TASK is one file, every row that the search has not seen is scored. PROMPT_FILE is a
    text file with an instruction.
    """
    from see_local.commands.evaluate import evaluate
    from see_local.data.prompt_files import read_prompt
    from see_local.job.entries import is_plain_prompt

    run = None if is_plain_prompt(target) else target
    flags["instruction"] = None if run else read_prompt(target)
    data, model = options.data_settings(flags), model_settings(flags)
    settings = settings_from(EvalSettings, flags)
    result = with_progress(evaluate, run, task, data, model, which, settings)
    show(result, as_json, partial(print_evaluation, least=settings.fail_under))
    if not result["passed"]:
        sys.exit(GATE_FAILED)
