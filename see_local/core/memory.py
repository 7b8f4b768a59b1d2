"""Keeps Python's garbage collector from pausing a search."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

YOUNG_OBJECTS = 200_000  # Between collections. At the usual 700, each prompt's token ids are all visited.


@contextmanager
def rare_collections() -> Iterator[None]:
    """What exists is frozen, or a full collection would visit every object of torch and transformers."""
    thresholds = gc.get_threshold()
    gc.freeze()
    gc.set_threshold(YOUNG_OBJECTS)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        gc.unfreeze()
