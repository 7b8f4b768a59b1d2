import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import hypothesis
import pytest
from huggingface_hub import is_offline_mode
from mock_server import MockServer
from scripted import ScriptedEngine, learner, write_tickets, write_worded_tickets

from see_local.cli import cli
from see_local.core.events import ignore
from see_local.engines.launch import prepare
from see_local.job import searching
from see_local.models import embedders
from see_local.models.aliases import find_model
from see_local.models.weights import fetch_weights, local_weights
from see_local.program import ToolSupport
from see_local.program.server import connection
from see_local.program.server.http import KEY, PROPOSER_KEY

hypothesis.settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
hypothesis.settings.load_profile("seeded")

PUBLIC_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """Each test works in an empty folder, without the user's settings."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    for name in ("SEE_LOCAL_MODELS", "SEE_LOCAL_TASKS", "SEE_LOCAL_DEBUG", "NO_COLOR", "FORCE_COLOR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(embedders, "local_weights", lambda model: None)  # Whatever this machine has pulled.


@pytest.fixture
def see(capfd):
    """Runs a command line in this process."""

    def run(*arguments):
        capfd.readouterr()
        with pytest.raises(SystemExit) as ending:
            cli([str(argument) for argument in arguments], prog_name="see-local")
        out, err = capfd.readouterr()
        return SimpleNamespace(status=ending.value.code, out=out, err=err)

    return run


@pytest.fixture
def script(monkeypatch):
    """Puts a scripted engine, and its clock, in the place of any model that a command would load."""

    def install(*arguments, **options):
        engine = ScriptedEngine(*arguments, **options)
        monkeypatch.setattr(prepare, "prepare", engine.prepare)
        monkeypatch.setattr(searching, "time", SimpleNamespace(monotonic=lambda: engine.now))
        return engine

    return install


@pytest.fixture
def tickets():
    return write_tickets(Path("tickets"))


@pytest.fixture
def few_tickets():
    """For a run whose every request is dear: on a server, on a real model, or repeated many times."""
    return write_tickets(Path("few"), 16)


@pytest.fixture
def worded():
    return write_worded_tickets(Path("worded"))


@pytest.fixture
def serve(monkeypatch):
    """Starts mock servers. A client doesn't wait long for one that fails."""
    monkeypatch.setattr(connection, "PAUSES", (0.01,) * 4)
    for name in (KEY, PROPOSER_KEY):
        monkeypatch.delenv(name, raising=False)
    servers = []

    def start(*arguments, **options):
        servers.append(MockServer(*arguments, **options))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture
def optimize(see, tickets):
    """Optimizes the tickets into the folder `run`, and returns the result."""

    def run(*flags, task=tickets, folder="run"):
        ran = see("optimize", task, "--run-dir", folder, "--json", *flags)
        assert ran.status == 0, ran.err
        return json.loads(ran.out)

    return run


@pytest.fixture(scope="session")
def kept_runs():
    return {}


@pytest.fixture
def copy_of_run(see, tickets, kept_runs, tmp_path_factory):
    """Copies a run into `folder`. It is searched once a session for the same task, flags and scripted model.

    Name the task and other files as `Path`s, so that their contents count. No engine is left installed.
    """

    def search(arguments, folder, reply, support, stop_after):
        engine = ScriptedEngine(reply)
        engine.support = support
        if stop_after:
            engine.fail_after(stop_after, KeyboardInterrupt())
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(prepare, "prepare", engine.prepare)
            patch.setattr(searching, "time", SimpleNamespace(monotonic=lambda: engine.now))
            ran = see("optimize", *arguments, "--run-dir", folder, "--json")
        assert ran.status == (130 if stop_after else 0), ran.err
        kept = Path(shutil.move(folder, tmp_path_factory.mktemp("kept")))
        return kept, Path.cwd(), SimpleNamespace(**vars(ran), requests=tuple(engine.requests))

    def copy(*flags, task=tickets, folder="run", reply=learner, support=None, stop_after=None):
        has_limit = {"--max-tokens", "--max-time"} & set(flags)
        arguments = task, *flags, *([] if has_limit else ["--max-tokens", 30_000])
        model = reply, support or ToolSupport(), stop_after
        if (key := (*map(_with_contents, arguments), *model)) not in kept_runs:
            kept_runs[key] = search(arguments, folder, *model)
        kept, first_home, ran = kept_runs[key]
        manifest = Path(shutil.copytree(kept, folder), "manifest.json")  # It has the data's whole paths.
        manifest.write_text(manifest.read_text().replace(str(first_home), str(Path.cwd())))
        return ran

    return copy


def _with_contents(argument):
    if not isinstance(argument, Path):
        return str(argument)
    files = sorted(argument.rglob("*")) if argument.is_dir() else [argument]
    return tuple((file, file.read_bytes()) for file in files if file.is_file())


@pytest.fixture
def finished(copy_of_run):
    """Like `optimize`, for a test that only needs the run: it gets a copy. `reply` scripts the search."""

    def copy(*flags, folder="run", **options):
        return json.loads(copy_of_run(*flags, folder=folder, **options).out) | {"run_dir": folder}

    return copy


@pytest.fixture(scope="session")
def real_model():
    """SmolLM2-135M, which is downloaded on first use."""
    if is_offline_mode() and not local_weights(find_model("smollm2-135m")):
        pytest.skip("SmolLM2-135M is not on this machine, and downloads are off")
    return fetch_weights(find_model("smollm2-135m"), offline=False, emit=ignore)


@pytest.fixture(scope="session")
def real_embedder():
    """all-MiniLM-L6-v2, which is downloaded on first use."""
    return fetch_weights(find_model("all-minilm-l6-v2"), offline=False, emit=ignore)


@pytest.fixture
def public_data():
    if not PUBLIC_DATA.is_dir():
        pytest.skip(f"the public data sets are not part of this repository, and {PUBLIC_DATA} is absent")
    return PUBLIC_DATA
