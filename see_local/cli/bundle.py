import shlex
from pathlib import Path
from typing import Any

import click

from see_local.cli import options
from see_local.views import print_json, with_progress
from see_local.views.terminal import counted, printable


@options.command()
@click.argument("folder", type=options.PATH, default="see-local-bundle")
@options.option("--model M", "An alias, a hub id or a folder.", name="models", multiple=True)
@options.option("--embedder M", "The same, for --adaptive.", name="embedders", multiple=True)
@options.option("--task TASK", "A public set or task, or your own.", name="tasks", multiple=True)
@options.option("--vllm", "Add vLLM, for an NVIDIA GPU.")
@options.option("--ray", "Add Ray, for --replicas.")
@options.option("--parquet", "Add the reader for Parquet files.")
@options.trust_remote_code
def bundle(folder: Path, as_json: bool, **flags: Any) -> None:
    """Write a FOLDER that installs see-local on a machine with no network.

    Run it on the same operating system, processor and Python version as that machine has.
    """
    from see_local.bundle.writing import write_bundle

    models, trusted = [*flags["models"], *flags["embedders"]], bool(flags["trust_remote_code"])
    extras = [extra for extra in ("vllm", "ray", "parquet") if flags[extra]]
    manifest = with_progress(write_bundle, folder, models, flags["tasks"], extras, trusted)
    if as_json:
        print_json(manifest | {"path": str(folder)})
        return
    contents = ", ".join(counted(len(manifest[f"{kind}s"]), kind) for kind in ("package", "model", "task"))
    python, installer = manifest["python"], shlex.quote(str(folder / "install.py"))
    click.echo(printable(f"{folder} holds {contents}, for Python {python} on {manifest['platform']}."))
    click.echo(printable(f"Copy it to the other machine, and there run:\n  python{python} {installer}"))
