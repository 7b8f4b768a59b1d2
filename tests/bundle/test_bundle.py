"""Bundles. To stay quick and off the network, these hold see-local's own wheel and pip's alone."""

import csv
import ensurepip
import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from scripted import write_tickets
from tiny import save_tiny_model

PIP_WHEELS = sysconfig.get_config_var("WHEEL_PKG_DIR") or Path(ensurepip.__file__).with_name("_bundled")
NO_INDEX = {"PIP_NO_DEPS": "1", "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(PIP_WHEELS)}


def run(*command, **environment):
    return subprocess.run(
        list(map(str, command)), capture_output=True, text=True, env=os.environ | environment
    )


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    model, task = save_tiny_model(home / "Tuned", "llama"), write_tickets(home / "tickets")
    (home / "prompt.txt").write_text("Route it.")
    (task / "task.toml").write_text('instruction_file = "../prompt.txt"')
    flags = ["--model", model, "--task", task]
    ran = run(sys.executable, "-m", "see_local", "bundle", home / "bundle", *flags, **NO_INDEX)
    assert ran.returncode == 0, ran.stderr
    return home / "bundle"


@pytest.fixture
def bundle(original):
    return shutil.copytree(original, Path("the disk/bundle"))


def test_it_installs_with_python_alone_and_its_model_and_task_go_by_name(bundle, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)  # Or the installed program would import the checkout.
    installed = run(sys.executable, "-S", bundle / "install.py")
    assert "see-local-env/bin/see-local doctor" in installed.stdout, installed.stderr
    shutil.rmtree(bundle)
    [packages] = Path("see-local-env/lib").glob("python*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    program = "see-local-env/bin/see-local"
    listed = {
        task["name"]: task["path"] for task in json.loads(run(program, "tasks", "list", "--json").stdout)
    }
    assert all("see-local-env" in listed[name] for name in ("demo", "tickets"))
    assert json.loads(run(program, "check", "tickets", "--json").stdout)["rows"] == 180
    assert "all as recorded" in run(program, "models", "verify", "tuned").stdout


def test_it_lists_licences_and_its_checksums_are_standard(bundle):
    with (bundle / "licences.csv").open() as file:
        licences = {row["name"]: row["licence"] for row in csv.DictReader(file)}
    assert licences.pop("pip").startswith("MIT")
    assert licences == {"see-local": "Apache-2.0", "tuned": "not stated", "tickets": "not stated"}
    checked = subprocess.run(
        ["sha256sum", "--check", "SHA256SUMS"], cwd=bundle, capture_output=True, text=True
    )
    assert checked.stdout.count(": OK") == sum(path.is_file() for path in bundle.rglob("*")) - 1


def declaring(**changes):
    def change(bundle):
        manifest = bundle / "bundle.json"
        manifest.write_text(json.dumps(json.loads(manifest.read_text()) | changes))

    return change


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (declaring(platform="darwin-arm64"), "for the platform darwin-arm64"),
        (declaring(python="3.99"), "for CPython 3.99"),
        (declaring(format=2), "newer see-local"),
        (lambda bundle: (bundle / "bundle.json").write_text("{"), "bundle.json is missing or damaged"),
        (lambda bundle: (bundle / "SHA256SUMS").write_text(""), ".whl is not in SHA256SUMS"),
        (lambda bundle: (bundle / "tasks/tickets/dev.jsonl").unlink(), "dev.jsonl is missing"),
        (lambda bundle: os.truncate(next(bundle.rglob("*.safetensors")), 99), "model.safetensors is damaged"),
    ],
)
def test_a_wrong_or_damaged_bundle_is_refused_by_name(bundle, spoil, cause):
    spoil(bundle)
    refused = run(sys.executable, bundle / "install.py")
    assert (refused.returncode, cause in refused.stderr) == (2, True), refused.stderr
    assert not Path("see-local-env").exists()


def test_nothing_that_exists_is_overwritten(bundle, see):
    assert run(sys.executable, bundle / "install.py", "the disk").returncode == 2
    assert see("bundle", bundle).status == 2
    assert "are intact" in run(sys.executable, bundle / "install.py", "--check").stdout


def test_a_bundle_that_fails_leaves_nothing(see, monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", ".")
    failed = see("bundle", "out/bundle", "--task", "demo")
    assert (failed.status, "package index" in failed.err) == (1, True)
    assert not any(Path("out").iterdir())
