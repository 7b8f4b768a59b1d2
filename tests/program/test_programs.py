"""Programs turn rows into predictions, and share batches."""

import json
from dataclasses import replace

import pytest
from scripted import ScriptedEngine

from see_local.program import MAIN, Decoding, LimitReached, Program, Prompt, Reply, Row, Static, run_together
from see_local.scoring.evaluator import Evaluator
from see_local.scoring.metrics import metric_for

ROWS = [Row((("input", text),), (f"{text}!!",)) for text in ("a", "b", "c")]
ONCE = Static.of(Prompt("Exclaim."), Decoding())


class Twice(Static):
    """A program of two steps, whose second step reads the answer of the first."""

    def exchange(self, row):
        first = yield from super().exchange(row)
        return (yield from super().exchange(replace(row, inputs=(("input", first.answer),))))


class Exclaiming(ScriptedEngine):
    def __init__(self):
        super().__init__(lambda request: request.messages[-1].content + "!")
        self.batches = []

    def generate(self, requests, watch):
        self.batches.append(len(requests))
        return super().generate(requests, watch)


def test_a_program_gives_a_prediction_for_each_row_in_order_from_one_batch():
    engine = Exclaiming()
    assert [(each.answer, each.status) for each in ONCE.run(ROWS, engine)] == [
        ("a!", "ok"),
        ("b!", "ok"),
        ("c!", "ok"),
    ]
    assert (ONCE.run([], engine), engine.batches) == ([], [3])


def test_programs_of_different_kinds_are_scored_with_one_batch_for_each_step():
    engine, twice = Exclaiming(), Twice(ONCE.prompts, ONCE.decoding)
    evaluator = Evaluator(engine, metric_for("exact"))
    evaluator.run([twice, ONCE], ROWS)
    assert (evaluator.score(twice, ROWS), evaluator.score(ONCE, ROWS), engine.batches) == (1, 0, [6, 3])


def test_a_limit_keeps_the_predictions_that_were_finished():
    class Stopping:
        def generate(self, requests, watch):
            raise LimitReached("max_time", {0: Reply("half"), 1: Reply("whole")})

    finished = {}
    with pytest.raises(LimitReached):
        finished.update(
            run_together([(Twice.of(Prompt(), Decoding()), ROWS[0]), (ONCE, ROWS[1])], Stopping())
        )
    assert {place: prediction.answer for place, prediction in finished.items()} == {1: "whole"}


def test_a_program_survives_json():
    program = ONCE.edited(MAIN, examples=tuple(ROWS), prefill="Answer:", layout="message")
    restored = Program.from_json(json.loads(json.dumps(program.to_json())), program.decoding, bank=None)
    assert {program: "found"}[restored] == "found"
