"""Loads an embedder, and shows its progress on long jobs."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from see_local.core.events import Activity, Emit, Progress
from see_local.engines.failures import explained_failures
from see_local.engines.launch.base import output_sent_to
from see_local.models.embedders import EmbedderFiles
from see_local.models.hardware import fit_threads_to_quota
from see_local.program import InputError


class LoadedEmbedder:
    def __init__(self, files: EmbedderFiles, trusted: bool, emit: Emit) -> None:
        emit(Activity(f"Loading {files.name}"))
        from see_local.program.retrieval.embedder import Embedder

        fit_threads_to_quota()
        try:
            with output_sent_to():
                self._embed = Embedder(files.folder, files.model.prefix, trusted)
                self._embed(["Two texts", "of different lengths, to try padding."])
        except Exception as error:  # transformers raises many kinds, depending on what the model is.
            cause = str(error).strip().partition("\n")[0]
            needs_code = "trust_remote_code" in str(error)
            advice = "pass --trust-remote-code" if needs_code else "name another --embedder"
            raise InputError(
                f"Can't run {files.name} as an embedder ({cause}). Check its files, or {advice}."
            ) from error

    @explained_failures()
    def __call__(self, texts: Sequence[str]) -> NDArray[np.float32]:
        return self._embed(texts)

    def showing_progress(self, emit: Emit) -> Callable[[Sequence[str]], NDArray[np.float32]]:
        return lambda texts: self._embed(texts, lambda done: emit(Progress(done, len(texts), "rows")))
