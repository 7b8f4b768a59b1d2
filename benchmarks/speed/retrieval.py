"""The time and memory of a bank, each size in a process of its own.

    see-local tasks pull banking77
    python -m benchmarks.speed.retrieval --rows 10000 100000

A row is one of Banking77's messages followed by a few words of another with the same label. Embedding every
row takes long on a CPU, so the embedder is timed on a sample, and the bank's other vectors are noisy copies.
"""

import argparse
import json
import random
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.common.processes import run_measured
from benchmarks.common.results import Results, Values, parser_for
from benchmarks.common.tables import by_row
from benchmarks.quality.suite import named
from see_local.core.events import ignore
from see_local.core.settings import ModelSettings
from see_local.data.splits import by_answer
from see_local.fitting.bank import build_bank
from see_local.job.job import LoadedEmbedder
from see_local.models.embedders import SMALL, WORDS, named_embedder
from see_local.program import Row
from see_local.program.retrieval.bank import Index, texts_of

EMBEDDED, QUERIES = 1000, 512
COLUMNS = {
    **{"Embedder": "{embedder}", "Rows": "{rows:,}", "Rows embedded a second": "{embedding_rate:.0f}"},
    **{"Build, s": "{build_seconds:.0f}", "Look-ups a second": "{lookup_rate:.0f}"},
    "Peak memory, MB": "{peak_mb:,.0f}",
}
table = partial(by_row, COLUMNS)


def measure(size: int, embedder: str) -> Values:
    task, rng = named("banking77"), random.Random(0)
    groups = by_answer(task.train + task.dev, rng)
    pairs = (rng.sample(rng.choice(groups), 2) for _ in range(size))
    rows = [Row((("input", f"{one.text} {other.text[-20:]}"),), one.answers) for one, other in pairs]
    labels = sorted(group[0].answer for group in groups)
    texts, figures = texts_of(rows, labels), {}
    index = Index(texts, None, None)
    if files := named_embedder(embedder, ModelSettings(), ignore):
        embed, began = LoadedEmbedder(files, False, ignore), time.perf_counter()
        sample = embed(texts[:EMBEDDED])
        figures["embedding_rate"] = EMBEDDED / (time.perf_counter() - began)
        vectors = np.resize(sample, (len(texts), sample.shape[1]))
        vectors += 0.02 * np.random.default_rng(0).standard_normal(vectors.shape, np.float32)
        index = Index(texts, vectors / np.linalg.norm(vectors, axis=1, keepdims=True), embed)
    began = time.perf_counter()
    bank = build_bank(rows, labels, index)
    built = time.perf_counter()
    bank.look_up(task.test[:QUERIES])
    return figures | {"build_seconds": built - began, "lookup_rate": QUERIES / (time.perf_counter() - built)}


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--embedders", nargs="+", default=[SMALL, WORDS])
    parser.add_argument("--write", type=Path, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.write:
        given.write.write_text(json.dumps(measure(given.rows[0], given.embedders[0])))
        return
    results, records = Results("speed.retrieval", given), []
    with tempfile.NamedTemporaryFile() as file:
        for embedder in given.embedders:
            for size in given.rows:
                flags = [f"--rows={size}", f"--embedders={embedder}", f"--write={file.name}"]
                _, peak = run_measured([sys.executable, "-m", "benchmarks.speed.retrieval", *flags])
                figures = json.loads(Path(file.name).read_text()) | {"peak_mb": peak / 1e6}
                records.append(results.add(figures, embedder=embedder, rows=size))
    print(table(records))


if __name__ == "__main__":
    main()
