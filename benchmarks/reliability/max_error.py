"""How often `predict --max-error` is exceeded, over many draws of the labelled rows.

    see-local tasks pull banking77
    python -m benchmarks.reliability.max_error

Each draw builds a bank from a sample of the messages of ten intents, and fits the threshold on those same
rows, as a run does. The true error is measured on all other messages of those intents. The embedder and the
classifier are real, and the language model is simulated.
"""

import random
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np

from benchmarks.common.results import Results, Values, parser_for
from benchmarks.common.tables import Cells, by_row
from benchmarks.quality.suite import INTENTS, named
from see_local.core.events import ignore
from see_local.core.settings import ModelSettings
from see_local.engines.protocol import NoModel
from see_local.fitting.bank import build_bank
from see_local.fitting.calibration import calibrate
from see_local.fitting.confidence import evidence_for, fit_rater
from see_local.job.job import LoadedEmbedder
from see_local.models.embedders import SMALL, named_embedder
from see_local.program import MAIN, Decoding, Prompt, Reply, Request, Row
from see_local.program.kinds.adaptive import Adaptive
from see_local.program.requests import Call, Watch
from see_local.program.retrieval.bank import Floats, Index, log_softmax, texts_of
from see_local.program.retrieval.lookup import Calibration, Lookup

LABELS = sorted(INTENTS)


def table(records: Sequence[Values]) -> str:
    columns: Cells = {
        "Labels redrawn at random": lambda record: (
            f"{record['redrawn']:.0%}" if record["redrawn"] else "None"
        ),
        "Draws that proved a threshold": "{proved}",
        "Mean share answered": "{answered:.0%}",
        f"Draws over {100 * records[0]['max_error']:g}% error": "{over}",
    }
    return by_row(columns, records)


class SimulatedModel(NoModel):
    """Its scores are noise, a bias for each label, and a lead for the right one."""

    def __init__(self, rows: Sequence[Row]) -> None:
        rng = np.random.default_rng(0)
        right = np.eye(len(LABELS))[[LABELS.index(row.answer) for row in rows]]
        scores = log_softmax(2 * right + rng.normal(size=right.shape) + rng.normal(size=len(LABELS)))
        self._scores = {row.text: tuple(line) for row, line in zip(rows, scores, strict=True)}

    def _call(self, call: Call, requests: Sequence[Request], watch: Watch) -> list[Reply]:
        return [Reply(logprobs=self._scores[request.messages[-1].content]) for request in requests]


def draw(
    rows: Sequence[Row], vectors: dict[str, Floats], model: SimulatedModel, size: int, max_error: float
) -> tuple[float, float]:
    """The share of the other rows that is answered, and the error among those."""
    own, others = rows[:size], rows[size:]

    def embed(texts: Sequence[str]) -> Floats:
        return np.array([vectors[text] for text in texts])

    bank = build_bank(own, LABELS, Index(texts := texts_of(own, LABELS), embed(texts), embed))
    program = Adaptive({MAIN: Prompt()}, Decoding(), Lookup(bank, calibration=Calibration(len(LABELS))))
    fitted = calibrate(program.lookup, dict(zip(own, program.run(own, model), strict=True)))
    program = replace(program, lookup=Lookup(bank, calibration=fitted.calibration))
    held_out = program.run(own, model)
    right = [each.answer == row.answer for row, each in zip(own, held_out, strict=True)]
    rater = fit_rater(
        list(zip(evidence_for(own, held_out, bank), right, strict=True)), bank, max_error, ignore
    )
    rated = zip(others, rater.rate(others, program.run(others, model)), strict=True)
    wrong = [each.answer != row.answer for row, (each, _) in rated if each.status == "ok"]
    return len(wrong) / len(others), fmean(wrong or [0])


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--max-error", type=float, default=0.05)
    parser.add_argument("--rows", type=int, default=200, help="labelled rows in each draw")
    parser.add_argument("--wrong-labels", type=float, nargs="+", default=[0, 0.04], help="shares to corrupt")
    given, rng = parser.parse_args(), random.Random(0)
    rows = list({row.text: row for row in named("banking77").rows if row.answer in INTENTS}.values())
    files = named_embedder(SMALL, ModelSettings(), ignore)
    assert files
    texts = texts_of(rows, LABELS)
    vectors = dict(zip(texts, LoadedEmbedder(files, False, ignore)(texts), strict=True))
    results, records = Results("reliability.max_error", given, "draws", "max_error", "rows"), []
    for share in given.wrong_labels:
        noisy = [replace(row, answers=(rng.choice(LABELS),)) if rng.random() < share else row for row in rows]
        model = SimulatedModel(rows)
        draws = [
            draw(rng.sample(noisy, len(noisy)), vectors, model, given.rows, given.max_error)
            for _ in range(given.draws)
        ]
        over = sum(error > given.max_error for _, error in draws)
        answered = [each for each, _ in draws]
        figures = {"proved": sum(map(bool, answered)), "answered": fmean(answered), "over": over}
        records.append(results.add(figures, redrawn=share))
    print(table(records))


if __name__ == "__main__":
    main()
