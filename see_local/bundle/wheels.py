"""Gathers see-local's wheel and those of all it needs, and reads their licences."""

import base64
import hashlib
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from email import message_from_bytes
from importlib import metadata
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from see_local.core.files import BUNDLED
from see_local.program import SeeLocalError

PACKAGE = Path(__file__).parents[1]

Package = dict[str, str]  # Its name, version and licence.


def gather_wheels(folder: Path, extras: Sequence[str]) -> list[Package]:
    """Versions are pinned to those installed here, unless vLLM is wanted and is not installed."""
    folder.mkdir()
    pinned = "vllm" not in extras or any(metadata.distributions(name="vllm"))
    with tempfile.TemporaryDirectory() as scratch:
        pins = Path(scratch, "pins.txt")
        pins.write_text("".join(f"{name}=={version}\n" for name, version in _installed().items() if pinned))
        ours = f"{_own_wheel(Path(scratch))}[{','.join(extras)}]".removesuffix("[]")
        flags = ["--quiet", f"--wheel-dir={folder}", f"--constraint={pins}"]
        command = [sys.executable, "-m", "pip", "wheel", *flags]
        ran = subprocess.run([*command, ours, "pip"], capture_output=True, text=True)
    if ran.returncode:
        cause = "\n".join(ran.stderr.strip().splitlines()[-3:])
        raise SeeLocalError(f"pip could not gather the wheels. It needs to reach a package index.\n{cause}")
    return sorted(map(_described, folder.glob("*.whl")), key=lambda package: package["name"].lower())


def _own_wheel(folder: Path) -> Path:
    """Made from the files that are running, so that it needs no checkout."""
    installed = metadata.distribution("see-local")
    stem = f"see_local-{installed.version}"
    skipped = {"__pycache__", "_bundled"}
    code = (path for path in PACKAGE.rglob("*") if skipped.isdisjoint(path.relative_to(PACKAGE).parts))
    data = [BUNDLED / "models.toml", *(BUNDLED / "tasks").rglob("*")]
    paths = {f"see_local/{path.relative_to(PACKAGE).as_posix()}": path for path in code}
    paths |= {f"see_local/_bundled/{path.relative_to(BUNDLED).as_posix()}": path for path in data}
    files = {name: path.read_bytes() for name, path in sorted(paths.items()) if path.is_file()}
    for name in ("METADATA", "WHEEL", "entry_points.txt", "licenses/LICENSE"):
        files[f"{stem}.dist-info/{name}"] = (installed.read_text(name) or "").encode()
    record = f"{stem}.dist-info/RECORD"
    lines = (f"{name},sha256={_digest(content)},{len(content)}\n" for name, content in files.items())
    files[record] = f"{''.join(lines)}{record},,\n".encode()
    with ZipFile(path := folder / f"{stem}-py3-none-any.whl", "w", ZIP_DEFLATED) as wheel:
        for name, content in files.items():
            wheel.writestr(name, content)
    return path


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")


def _installed() -> dict[str, str]:
    """Without a local part such as +cpu, which names a build and not a release."""
    versions = {each.name: each.version.partition("+")[0] for each in metadata.distributions()}
    return {name: version for name, version in versions.items() if name not in {"see-local", "pip"}}


def _described(path: Path) -> Package:
    with ZipFile(path) as wheel:
        entry = next(name for name in wheel.namelist() if re.fullmatch(r"[^/]*\.dist-info/METADATA", name))
        about = message_from_bytes(wheel.read(entry))
    classifiers = about.get_all("Classifier", [])
    classified = [line.rpartition(" :: ")[2] for line in classifiers if line.startswith("License ::")]
    stated = str(about.get("License", "")).strip().partition("\n")[0]
    licence = about["License-Expression"] or "; ".join(classified) or stated or "not stated: see the wheel"
    return {"name": about["Name"], "version": about["Version"], "licence": licence}
