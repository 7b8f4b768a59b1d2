"""The failures that a user should read as a message. Each one says what to do about it."""

import difflib
from collections.abc import Iterable


class SeeLocalError(Exception):
    """Something went wrong that is not a bug in see-local."""


class InputError(SeeLocalError):
    """A file, flag or model name can't be used as given."""


class MetricError(SeeLocalError):
    """The user's own metric failed on a row."""


class StepError(SeeLocalError):
    """The user's function for a pipeline's step failed on a row."""


class EngineError(SeeLocalError):
    """The model could not be fetched, loaded or run."""


class ServerError(EngineError):
    """A model's server could not be reached, or would not serve a request."""


def did_you_mean(name: str, known: Iterable[str], similarity: float) -> str:
    return "".join(f" Did you mean {near}?" for near in difflib.get_close_matches(name, known, 1, similarity))
