"""Takes a program out of its run: printed in one of three forms, or as a folder that needs no see-local."""

import json
from dataclasses import replace
from pathlib import Path

from see_local.core.events import Emit, Note
from see_local.core.settings import ModelSettings
from see_local.job.job import Job, RunPrograms
from see_local.models.aliases import hub_id_of
from see_local.program import InputError, Program
from see_local.program.export import Export
from see_local.runs.program_export import export_python, export_vllm
from see_local.runs.prompt_export import export_messages, export_text, only_template
from see_local.scoring.grading import Grading


def export(path: Path, which: str, form: str, output: Path | None, model: ModelSettings, emit: Emit) -> str:
    """Returns the text to print. With an `output` folder, that is the path of its `program.py`."""
    job = Job.of_run(path, model, emit)
    assert job.folder
    program, run = RunPrograms(job).chosen(which), job.folder.manifest()
    own = Export(program, job.columns, run.model.model, run.metric, hub_id=hub_id_of(run.model.model))
    own = replace(own, seen=job.task.seen)
    warn_of_rows(program, str(output or "This export"), emit)
    if form == "text":
        return export_text(own) + "\n"
    if not run.decoding:
        raise InputError(f"This run's model never loaded. Run `see-local resume {job.folder.path}`.")
    if form == "messages":
        has_own_tools = bool(job.columns.tools) and job.task.has_own_tools
        return json.dumps(export_messages(own, run, has_own_tools), indent=2, ensure_ascii=False) + "\n"
    # The code that reads a reply is today's, so its patterns are too, as in `predict`.
    own = replace(own, program=replace(program, decoding=Grading.restore(job.task, run.decoding).decoding))
    if not output:
        only_template(own)
        return export_vllm(own)
    if output.exists() and (output.is_file() or any(output.iterdir())):
        raise InputError(f"{output} is not an empty folder. Delete it, or choose another --output.")
    files = job.indexer.files if job.indexer and program.lookup else None
    functions = {step.name: step.function_name for step in run.steps if step.function_name}
    own = replace(own, functions=functions, embedder_prefix=files.model.prefix if files else None)
    export_python(own, job.folder.path, files.folder if files else None, output)
    if len(program.steps) > len(program.prompts):
        folder = output / "functions"
        emit(Note(f"The steps' functions are in {folder}. Add any file that they import or read."))
    return str(output / "program.py")


def warn_of_rows(program: Program, holder: str, emit: Emit) -> None:
    if rows := len(program.lookup.bank.rows if program.lookup else program.examples):
        caveat = f"{holder} carries {rows:,} of your labelled rows. Guard it as you guard them."
        emit(Note(caveat, warning=True))
