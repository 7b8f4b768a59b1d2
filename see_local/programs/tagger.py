"""The adaptive program for tags. A classifier rates each tag, and the model's own list may tip it."""

from dataclasses import replace

import numpy as np

from see_local.core.tags import NONE, tags_in
from see_local.core.task import Row
from see_local.engines.protocol import Reply, Request
from see_local.programs.adaptive import Adaptive
from see_local.programs.base import Exchange
from see_local.programs.calibration import TagCalibration
from see_local.programs.decoding import Prediction, Traced
from see_local.retrieval.index import Floats


class Tagger(Adaptive):
    calibration_type = TagCalibration

    def exchange(self, row: Row) -> Exchange:
        if not isinstance(calibration := self.calibration, TagCalibration):
            return (yield from super().exchange(row))
        prior, own = self.bank.prior(self.bank.match(row)), Prediction(None, "ok", Reply(), used_model=False)
        if calibration.needs_model(prior):
            own = self.decoding.read((yield from self._ask(row)))
            own = own._replace(trace=(Traced("model", own.answer),) if own.answer else ())
        log_odds = calibration.combined(prior, self.named(own))
        tags = [self.bank.labels[tag] for tag in calibration.chosen(log_odds)]
        answer = self.decoding.tag_separator.join(tags) or NONE
        all_right = np.exp(-np.logaddexp(0, -np.abs(log_odds)).sum(keepdims=True))
        return Prediction(answer, "ok", replace(own.reply, text=answer), all_right, own.used_model, own.trace)

    def named(self, prediction: Prediction) -> Floats:
        """For each tag, 1 if the model's own reply named it."""
        return np.array(tags_in("".join(output for _, output in prediction.trace), self.bank.labels), float)

    def _scoring(self, request: Request, row: Row) -> Request:
        return request
