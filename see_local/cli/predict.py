import os
from collections import Counter
from pathlib import Path
from typing import Any

import click

from see_local.cli import options
from see_local.cli.options import PATH, option
from see_local.core.errors import InputError
from see_local.core.files import write_whole
from see_local.core.settings import ModelSettings, settings_from
from see_local.data import writers
from see_local.data.writers import Labelled
from see_local.views import progress_view
from see_local.views.terminal import counted, print_verbatim, printable

REMEDIES = {
    "truncated": "cut off (raise --max-output-tokens)",
    "invalid": "with no valid answer",
    "too_long": "too long for the model (raise --max-model-len)",
    "no_input": "with no input",
}


@click.command()
@click.argument("run", type=PATH)
@click.argument("file", type=PATH)
@option("--output/-o F", "A new .csv, .tsv, .jsonl or .json file. [default: CSV on standard output]", PATH)
@options.which_prompt
@options.model
@options.reading
@options.max_output_tokens
@options.as_json
def predict(run: Path, file: Path, output: Path | None, which: str, as_json: bool, **flags: Any) -> None:
    """Label each row of FILE with a run's prompt, and keep the file's other columns."""
    from see_local.workflows import predict as workflow

    suffix = _checked_suffix(output) if output else ".json" if as_json else ".csv"
    data, model = options.data_settings(flags), settings_from(ModelSettings, flags)
    done: list[Labelled] = []
    try:
        with progress_view() as emit:
            done.extend(workflow.predict(run, file, data, model, which, flags["max_output_tokens"], emit))
    except BaseException as error:
        if done:
            error.add_note(f"Only the rows up to {done[-1].record.source} were labelled and written.")
        raise
    finally:
        if done:
            _deliver(done, suffix, output)


def _checked_suffix(output: Path) -> str:
    if output.suffix.lower() not in writers.SUFFIXES:
        raise InputError(f"Can't write {output}. End --output with one of {', '.join(writers.SUFFIXES)}.")
    if output.exists():
        raise InputError(f"{output} exists. Delete it, or choose another --output.")
    if not (output.parent.is_dir() and os.access(output.parent, os.W_OK)):
        raise InputError(f"Can't write in {output.parent}. Create that folder, or choose another --output.")
    return output.suffix.lower()


def _deliver(predictions: list[Labelled], suffix: str, output: Path | None) -> None:
    text, defused = writers.write(predictions, suffix)
    if output:
        write_whole(output, text)
    else:
        print_verbatim(text)
    where = f" in {output}" if output else ""
    statuses = Counter(prediction.status for prediction in predictions)
    lines = [f"Labelled {statuses['ok']:,} of {counted(len(predictions), 'row')}{where}."]
    lines += [
        f"{counted(statuses[name], 'row')} {what}." for name, what in REMEDIES.items() if statuses[name]
    ]
    if defused:
        lines.append(f"An apostrophe keeps {counted(defused, 'cell')} from running as formulas.")
    click.echo(printable("\n".join(lines)), err=True)
