"""Loads and calls the user's functions. No other place runs a file of theirs."""

import json
import re
import runpy
import sys
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from .errors import InputError, StepError
from .prompts.messages import Message
from .requests import Reply, Request

StepFunction = Callable[[dict[str, str]], Any]  # From a step's fields to its output.


def load_function(path: Path, name: str, flag: str, parameters: str) -> Callable[..., Any]:
    """`flag` is how the user names the function, and `parameters` what it takes."""
    if not path.is_file():
        raise InputError(f"There is no file {path}. Name the function's file with {flag}.")
    sys.path.insert(0, str(path.parent))  # It may import its neighbours.
    try:
        function: Callable[..., Any] | None = runpy.run_path(str(path)).get(name)
    except (Exception, SystemExit) as error:
        raise InputError(f"{path} failed as it was loaded: {cause_of(error)}. Correct it.") from error
    finally:
        sys.path.remove(str(path.parent))
    if not callable(function):
        raise InputError(f"{path} has no function {name!r}. Define it as `def {name}({parameters})`.")
    return function


def step_function(step: str, given: str | StepFunction | None) -> tuple[StepFunction, str | None]:
    """The function. If it was given as FILE.py:NAME, also that with the file's whole path."""
    flag = f"--step {step}=FILE.py:NAME"
    if callable(given):
        return given, None
    if not (found := re.fullmatch(r"(.+\.py):(\w+)", given or "")):
        remedy = f"Name it with {flag}, or from Python in `functions`."
        raise InputError(f"The step {step} has no instruction, so it is a function of yours. {remedy}")
    path = Path(found[1]).expanduser().resolve()
    return load_function(path, found[2], flag, "fields"), f"{path}:{found[2]}"


def cause_of(error: BaseException) -> str:
    """With its place, unless that is the line of ours that made the call."""
    *earlier, place = traceback.extract_tb(error.__traceback__)
    has_place = earlier and not place.filename.startswith("<")
    where = f" ({place.filename} line {place.lineno})" if has_place else ""
    return f"{type(error).__name__}: {error}{where}"


def function_request(step: str, fields: Mapping[str, str], source: str) -> Request:
    return Request((Message(step, json.dumps(fields)),), max_tokens=0, source=source, purpose="function")


def call_function(request: Request, functions: Mapping[str, StepFunction]) -> Reply:
    [(step, fields)] = request.messages
    try:
        result = functions[step](json.loads(fields))
    except (Exception, SystemExit) as error:
        given = ", ".join(f"{name}={value[:80]!r}" for name, value in json.loads(fields).items())
        failure = f"The step {step} failed on {request.source}: {cause_of(error)}."
        raise StepError(f"{failure} It was given {given}. Correct the function.") from error
    if not isinstance(result, str):
        shown = repr(result)[:80]
        raise StepError(f"The step {step} returned {shown} for {request.source}. Have it return text.")
    return Reply(result)
