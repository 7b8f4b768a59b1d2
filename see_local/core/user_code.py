"""Loads a function from a user's Python file. No other place runs such a file."""

import runpy
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from see_local.core.errors import InputError


def load_function(path: Path, name: str, flag: str, parameters: str) -> Callable[..., Any]:
    """`flag` is how the user names the function, and `parameters` what it takes."""
    if not path.is_file():
        raise InputError(f"There is no file {path}. Name the function's file with {flag}.")
    sys.path.insert(0, str(path.parent))  # It may import its neighbours.
    try:
        function = runpy.run_path(str(path)).get(name)
    except (Exception, SystemExit) as error:
        raise InputError(f"{path} failed as it was loaded: {cause_of(error)}. Correct it.") from error
    finally:
        sys.path.remove(str(path.parent))
    if not callable(function):
        raise InputError(f"{path} has no function {name!r}. Define it as `def {name}({parameters})`.")
    loaded: Callable[..., Any] = function
    return loaded


def cause_of(error: BaseException) -> str:
    """With its place, unless that is the line of ours that made the call."""
    *earlier, place = traceback.extract_tb(error.__traceback__)
    where = (
        f" ({place.filename} line {place.lineno})" if earlier and not place.filename.startswith("<") else ""
    )
    return f"{type(error).__name__}: {error}{where}"
