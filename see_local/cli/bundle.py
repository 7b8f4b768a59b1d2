import json
import shlex
from pathlib import Path

import click

from see_local.cli import options
from see_local.views import progress_view
from see_local.views.terminal import counted, printable


@click.command()
@click.argument("folder", type=options.PATH, default="see-local-bundle")
@click.option(
    "--model", "models", multiple=True, metavar="M", help="An alias, a hub id or a folder. Repeatable."
)
@click.option(
    "--task", "tasks", multiple=True, metavar="TASK", help="A public set or task, or your own. Repeatable."
)
@click.option("--vllm", is_flag=True, help="Add vLLM, for an NVIDIA GPU.")
@click.option("--ray", is_flag=True, help="Add Ray, for --replicas.")
@click.option("--parquet", is_flag=True, help="Add the reader for Parquet files.")
@options.trust_remote_code
@options.as_json
def bundle(
    folder: Path,
    models: tuple[str, ...],
    tasks: tuple[str, ...],
    trust_remote_code: bool,
    as_json: bool,
    **extras: bool,
) -> None:
    """Write a FOLDER that installs see-local on a machine with no network.

    Run it on the same operating system, processor and Python version as that machine has.
    """
    from see_local.bundle.writing import write_bundle

    wanted = [extra for extra, chosen in extras.items() if chosen]
    with progress_view() as emit:
        manifest = write_bundle(folder, models, tasks, wanted, bool(trust_remote_code), emit)
    if as_json:
        click.echo(json.dumps(manifest | {"path": str(folder)}, indent=2))
        return
    contents = ", ".join(counted(len(manifest[f"{kind}s"]), kind) for kind in ("package", "model", "task"))
    click.echo(
        printable(
            f"{folder} holds {contents}, for Python {manifest['python']} on {manifest['platform']}.\n"
            f"Copy it to the other machine, and there run:\n"
            f"  python{manifest['python']} {shlex.quote(str(folder / 'install.py'))}"
        )
    )
