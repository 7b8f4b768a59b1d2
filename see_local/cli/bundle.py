import shlex
from collections.abc import Sequence
from pathlib import Path

import click

from see_local.cli import options
from see_local.cli.options import PATH, option
from see_local.views import progress_view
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
def bundle(
    folder: Path,
    models: Sequence[str],
    embedders: Sequence[str],
    tasks: Sequence[str],
    as_json: bool,
    **extras: bool,
) -> None:
    """Write a FOLDER that installs see-local on a machine with no network.

    Run it on the same operating system, processor and Python version as that machine has.
    """
    from see_local.bundle.writing import write_bundle

    trusted = bool(extras.pop("trust_remote_code"))
    wanted = [extra for extra, chosen in extras.items() if chosen]
    with progress_view() as emit:
        manifest = write_bundle(folder, [*models, *embedders], tasks, wanted, trusted, emit)
    if as_json:
        print_json(manifest | {"path": str(folder)})
        return
    contents = ", ".join(counted(len(manifest[f"{kind}s"]), kind) for kind in ("package", "model", "task"))
    python, installer = manifest["python"], shlex.quote(str(folder / "install.py"))
    click.echo(printable(f"{folder} holds {contents}, for Python {python} on {manifest['platform']}."))
    click.echo(printable(f"Copy it to the other machine, and there run:\n  python{python} {installer}"))
