"""A local model reads each reply beside the user's rubric, and says whether the reply meets it."""

import json
from collections.abc import Sequence

from see_local.core.prompt import Message
from see_local.core.task import Row
from see_local.engines.protocol import TASK_MODEL, Constraint, Engine, Reply, Request
from see_local.scoring.metrics.base import Case, Grade, Metric, register

# The rubric comes first, so that it is computed once.
QUESTION = """You are marking a reply. This is the rubric:
{rubric}

<input>{input}</input>
<model_answer>{accepted}</model_answer>
<reply>{answer}</reply>

Does the reply meet the rubric? Say yes or no."""
VERDICTS = Constraint("choice", json.dumps([" yes", " Yes", " no", " No"]))


class Judge(Metric):
    def grade(self, cases: Sequence[Case], engine: Engine) -> list[Grade]:
        requests = [self._request(row, answer) for row, answer in cases if answer]
        verdicts = iter(engine.generate(requests) if requests else [])
        return [self._grade(next(verdicts)) if answer else Grade(0) for _, answer in cases]

    def _request(self, row: Row, answer: str) -> Request:
        rubric, model = self.options.rubric, self.options.judge or TASK_MODEL
        question = QUESTION.format(rubric=rubric, input=row.text, accepted=row.answer, answer=answer)
        messages = (Message("user", question),)
        return Request(messages, "Answer:", 6, model=model, constraint=VERDICTS, purpose="judge")

    def _grade(self, verdict: Reply) -> Grade:
        if verdict.finish == "too_long" or verdict.finish == "refused":
            return Grade(0, status=verdict.finish)
        if verdict.text.strip().lower() == "yes":
            return Grade(1)
        return Grade(0, f"It fails the rubric: {self.options.rubric}")


register(Judge(name="judge", uses_judge=True))
