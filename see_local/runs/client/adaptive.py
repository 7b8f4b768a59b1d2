"""A program that gives each row its own examples, and calibrates its label scores."""

import json
import threading
from dataclasses import fields
from functools import cache

import numpy as np

from see_local.core.messages import Message
from see_local.engines.text.label_tree import LabelTree
from see_local.engines.text.sequences import common_length
from see_local.engines.torch.embedder import Embedder
from see_local.programs.calibration import Calibration, TagCalibration
from see_local.programs.neighbours import Neighbours
from see_local.retrieval.bank import NO_FAMILY, Bank, Fit, Match, key_of
from see_local.retrieval.index import Floats, Index
from see_local.runs.client.rows import Row
from see_local.runs.client.server import Messages, Refused
from see_local.runs.client.static import Static


class Adaptive(Static):
    def load(self) -> None:
        own, texts = self.settings["adaptive"], json.loads((self.folder / "bank.json").read_bytes())
        rows, embedder = [Row(*each) for each in texts["rows"]], own["embedder"]
        embed = Embedder(self.folder / "embedder", **embedder) if embedder else None
        with np.load(self.folder / "bank.npz", allow_pickle=False) as arrays:
            index = Index([*(row.text for row in rows), *texts["names"]], arrays.get("embeddings"), embed)
            fit = Fit(**{part.name: arrays[part.name] for part in fields(Fit) if part.name in arrays})
            self.bank = Bank(rows, arrays["names"].tolist(), index, fit)
        self.neighbours = Neighbours(**own["neighbours"])
        kind = TagCalibration if self.bank.has_tags else Calibration
        self.calibration = kind(**own["calibration"]) if own["calibration"] else None
        self._lock, self._label_tokens = threading.Lock(), cache(self._tokenize_label)

    def answer(self, row: Row) -> tuple[str | None, str]:
        with self._lock:
            match = self.bank.match(row)
        prior = self.bank.prior(match) if self.calibration else np.zeros(0)
        asked = not self.calibration or self.calibration.needs_model(prior)
        named: Floats = np.zeros(len(prior))
        for count in self.neighbours.counts if asked else ():
            try:
                messages = self.messages(self._examples(match, count), row)
                if not self.calibration:
                    return self.generate(messages)
                if self.bank.has_tags:
                    named = self._named(self.generate(messages)[0] or "")
                else:
                    prior = self._with_model(prior, messages, self.calibration)
                break
            except Refused:  # Fewer neighbours may fit. With none left, the classifier answers.
                if not (count or self.calibration):
                    raise
        if isinstance(self.calibration, TagCalibration):
            tags = self.calibration.chosen(self.calibration.combined(prior, named))
            return self.settings["tag_separator"].join(self.bank.labels[tag] for tag in tags) or "none", "ok"
        return self.bank.labels[int(prior.argmax())], "ok"

    def _named(self, answer: str) -> Floats:
        given = answer.split(self.settings["tag_separator"])
        return np.array([tag in given for tag in self.bank.labels], float)

    def _examples(self, match: Match, count: int) -> list[Row]:
        shared = [
            each
            for each in self.examples
            if match.family == NO_FAMILY or self.bank.family(each) != match.family
        ]
        return [*shared, *self.neighbours.of(self.bank, match, {key_of(each.text) for each in shared}, count)]

    def _with_model(self, prior: Floats, messages: Messages, calibration: Calibration) -> Floats:
        prompt = self.server.tokens(self.conversation(messages, self.settings["prefill"]))
        tree = LabelTree(
            [self._label_tokens(self.bank.labels[each]) for each in calibration.shortlisted(prior)]
        )
        readings = [self.server.logprobs([*prompt, *fork.prefix], fork.tokens) for fork in tree.forks]
        return calibration.combined(prior, np.array(tree.logprobs(readings)))

    def _tokenize_label(self, label: str) -> tuple[int, ...]:
        """One with a leading space follows a word, since a template may trim a reply."""
        lead, question = self.settings["adaptive"]["label_lead"], [Message("user", "?")]
        stem = "is" if lead else ""
        before, after = (
            self.server.tokens(self.conversation(question, each)) for each in (stem, stem + lead + label)
        )
        return tuple(after[common_length(before, after) :])
