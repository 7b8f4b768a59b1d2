"""Chooses a job's embedder, loads it when it is first needed, and builds a bank with it."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from random import Random
from typing import Self

import numpy as np
from numpy.typing import NDArray

from see_local.core.events import Activity, Emit, Note, Progress
from see_local.core.settings import ModelSettings
from see_local.core.task import Task
from see_local.data.splits import sample_by_answer
from see_local.engines.failures import explained_failures
from see_local.engines.launch.base import output_sent_to
from see_local.fitting.bank import build_bank
from see_local.models import embedders
from see_local.models.embedders import EmbedderFiles
from see_local.models.hardware import fit_threads_to_quota
from see_local.models.weights import fingerprints
from see_local.program import InputError, Row
from see_local.program.retrieval.bank import Bank, Floats, Index, texts_of
from see_local.runs.manifest import BankFacts

MOST_FOR_A_STATIC_RUN = 2000  # Rows. Its classifier is only for comparison, and shouldn't hold it up.


class LoadedEmbedder:
    def __init__(self, files: EmbedderFiles, trusted: bool, emit: Emit) -> None:
        emit(Note(f"Embedder: {files.name}. --embedder names another, or none."))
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


@dataclass
class Indexer:
    """With no embedder, it compares rows by their words. `model.embedder` may say where that is now."""

    facts: BankFacts
    model: ModelSettings
    emit: Emit

    @classmethod
    def chosen(cls, rows: Sequence[Row], is_needed: bool, model: ModelSettings, emit: Emit) -> Self:
        """An embedder is downloaded only if it is named or needed."""
        texts = [row.text for row in rows]
        if model.embedder:
            files = embedders.named_embedder(model.embedder, model, emit)
        elif is_needed:
            files = embedders.default_embedder(texts, model, emit)
        else:
            files = embedders.present_embedder(texts)
        facts = BankFacts(embedder=files.name if files else embedders.WORDS, weights=_fingerprint(files))
        return cls(facts, model, emit)

    @classmethod
    def for_task(cls, task: Task, adaptive: bool, model: ModelSettings, emit: Emit) -> Self | None:
        """Only an adaptive search and a task with labels or tags have a bank."""
        has_bank = adaptive or task.answers.vocabulary
        return cls.chosen(task.train + task.dev, adaptive, model, emit) if has_bank else None

    @cached_property
    def files(self) -> embedders.EmbedderFiles | None:
        files = embedders.named_embedder(self.model.embedder or self.facts.embedder, self.model, self.emit)
        if _fingerprint(files) != self.facts.weights:
            raise InputError(
                f"This run's bank was made with --embedder {self.facts.embedder}, and "
                f"{self.model.embedder or 'that model now'} has other weights. "
                "Give a copy of the same model as --embedder."
            )
        return files

    @cached_property
    def embedder(self) -> LoadedEmbedder | None:
        return self.files and LoadedEmbedder(self.files, self.model.trust_remote_code, self.emit)

    def embed(self, texts: Sequence[str]) -> Floats:
        assert self.embedder, "a bank that compares words embeds nothing"
        return self.embedder(texts)

    def build(self, task: Task, adaptive: bool) -> Bank:
        """This also measures the seconds that a row takes to embed."""
        known, labels, embedder = task.train + task.dev, task.answers.vocabulary, self.embedder
        rows = known if adaptive else sample_by_answer(known, MOST_FOR_A_STATIC_RUN, Random(0))
        texts, began = texts_of(rows, labels), time.monotonic()
        self.emit(Activity(f"Indexing {len(rows):,} rows"))
        index = Index(texts, embedder.showing_progress(self.emit)(texts) if embedder else None, embedder)
        self.facts = self.facts.edit(seconds_a_row=(time.monotonic() - began) / len(texts) if embedder else 0)
        return build_bank(rows, labels, index, bool(task.answers.tags))


def _fingerprint(files: embedders.EmbedderFiles | None) -> str:
    return fingerprints(files.folder)["weights"] if files else ""
