"""Chooses a run's embedder, builds its bank, and opens the bank again for new rows."""

import time
from collections.abc import Sequence
from random import Random

from see_local.core.errors import InputError
from see_local.core.events import Activity, Emit
from see_local.core.settings import ModelSettings
from see_local.core.task import Row, Task
from see_local.data.splits import sample_by_answer
from see_local.engines.launch.embedding import LoadedEmbedder
from see_local.models import embedders
from see_local.models.embedders import WORDS, named_embedder
from see_local.models.weights import fingerprints
from see_local.retrieval.bank import Bank
from see_local.retrieval.fitting import build_bank, texts_of
from see_local.retrieval.index import Index
from see_local.runs.manifest import BankFacts
from see_local.scoring.grading import labels_of, tags_of

MOST_FOR_A_STATIC_RUN = 2000  # Rows. Its classifier is only for comparison, and shouldn't hold it up.


def plan_bank(task: Task, adaptive: bool, model: ModelSettings, emit: Emit) -> BankFacts | None:
    if not (adaptive or labels_of(task) or tags_of(task)):
        return None
    return plan_index([row.text for row in rows_for(task, adaptive)], adaptive, model, emit)


def plan_index(texts: Sequence[str], is_needed: bool, model: ModelSettings, emit: Emit) -> BankFacts:
    """An embedder is downloaded only if it is named or needed."""
    if model.embedder:
        files = named_embedder(model.embedder, model, emit)
    elif is_needed:
        files = embedders.default_embedder(texts, model, emit)
    else:
        files = embedders.present_embedder(texts)
    return BankFacts(embedder=files.name if files else WORDS, weights=_fingerprint(files))


def rows_for(task: Task, adaptive: bool) -> Sequence[Row]:
    rows = task.train + task.dev
    return rows if adaptive else sample_by_answer(rows, MOST_FOR_A_STATIC_RUN, Random(0))


def embedder_files(facts: BankFacts, model: ModelSettings, emit: Emit) -> embedders.EmbedderFiles | None:
    """The bank's own embedder. `model.embedder` may say where that is now."""
    files = named_embedder(model.embedder or facts.embedder, model, emit)
    if _fingerprint(files) != facts.weights:
        raise InputError(
            f"This run's bank was made with --embedder {facts.embedder}, and "
            f"{model.embedder or 'that model now'} has other weights. "
            "Give a copy of the same model as --embedder."
        )
    return files


def load_embedder(facts: BankFacts, model: ModelSettings, emit: Emit) -> LoadedEmbedder | None:
    files = embedder_files(facts, model, emit)
    return files and LoadedEmbedder(files, model.trust_remote_code, emit)


def new_bank(
    task: Task, adaptive: bool, embedder: LoadedEmbedder | None, emit: Emit
) -> tuple[Bank[Row], float]:
    """The bank, and the seconds that each row took to embed."""
    rows, tags = rows_for(task, adaptive), tags_of(task)
    labels = list(tags or labels_of(task).values())
    texts, began = texts_of(rows, labels), time.monotonic()
    emit(Activity(f"Indexing {len(rows):,} rows"))
    index = Index(texts, embedder.showing_progress(emit)(texts) if embedder else None, embedder)
    seconds = (time.monotonic() - began) / len(texts) if embedder else 0
    return build_bank(rows, labels, index, bool(tags)), seconds


def _fingerprint(files: embedders.EmbedderFiles | None) -> str:
    return fingerprints(files.folder)["weights"] if files else ""
