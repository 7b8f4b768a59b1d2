import shlex
from pathlib import Path
from typing import Any

import click

from see_local.cli import options
from see_local.cli.options import PATH, option
from see_local.views import with_progress
from see_local.views.terminal import counted, print_json, printable


@click.command()
@click.argument("folder", type=PATH, default="see-local-bundle")
@option("--model M", "An alias, a hub id or a folder.", name="models", multiple=True)
@option("--embedder M", "The same, for --adaptive.", name="embedders", multiple=True)
@option("--task TASK", "A public set or task, or your own.", name="tasks", multiple=True)
@option("--vllm", "Add vLLM, for an NVIDIA GPU.")
@option("--ray", "Add Ray, for --replicas.")
@option("--parquet", "Add the reader for Parquet files.")
@options.trust_remote_code
@options.as_json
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
