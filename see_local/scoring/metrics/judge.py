"""A local model reads each reply beside the user's rubric, and says whether the reply meets it."""

import json
from collections.abc import Sequence

from see_local.engines.protocol import Engine
from see_local.program import Constraint, Message, Reply, Request, Row
from see_local.program.requests import TASK_MODEL
from see_local.scoring.metrics.base import Case, Grade, Metric, register

# The rubric comes first, so that it is computed once.
QUESTION = """You are marking a reply. This is the rubric:
{rubric}

<input>{input}</input>
{accepted}<reply>{answer}</reply>

Does the reply meet the rubric? Say yes or no."""
VERDICTS = Constraint("choice", json.dumps([" yes", " Yes", " no", " No"]))
WHY, REASON_TOKENS = "Why? Say what about the reply decides it, in one short sentence.", 48


class Judge(Metric):
    """The verdict comes first and alone, so that a search pays for a reason only where it reads one."""

    def grade(self, cases: Sequence[Case], engine: Engine) -> list[Grade]:
        requests = [self._request(row, answer) for row, answer in cases if answer]
        verdicts = iter(engine.generate(requests) if requests else [])
        return [self._grade(next(verdicts)) if answer else Grade(0) for _, answer in cases]

    def explain(self, cases: Sequence[Case], grades: Sequence[Grade], engine: Engine) -> list[Grade]:
        requests = {
            place: self._why(self._request(row, answer), grades[place])
            for place, (row, answer) in enumerate(cases)
            if answer and grades[place].status == "ok"
        }
        replies = zip(requests, engine.generate(list(requests.values())) if requests else [], strict=True)
        explained = list(grades)
        for place, reply in replies:
            if reply.finish != "refused" and (reason := reply.text.strip()):
                explained[place] = grades[place]._replace(feedback=reason + "…" * (reply.finish == "length"))
        return explained

    def _request(self, row: Row, answer: str) -> Request:
        rubric, model = self.options.rubric, self.options.judge or TASK_MODEL
        accepted = row.answer and f"<model_answer>{row.answer}</model_answer>\n"
        question = QUESTION.format(rubric=rubric, input=row.text, accepted=accepted, answer=answer)
        messages = (Message("user", question),)
        return Request(messages, "Answer:", 6, model=model, constraint=VERDICTS, purpose="judge")

    def _why(self, asked: Request, grade: Grade) -> Request:
        verdict = Message("assistant", f"Answer: {'yes' if grade.score else 'no'}")
        messages = (*asked.messages, verdict, Message("user", WHY))
        return Request(messages, "Reason:", REASON_TOKENS, stop=("\n",), model=asked.model, purpose="judge")

    def _grade(self, verdict: Reply) -> Grade:
        if verdict.finish == "too_long" or verdict.finish == "refused":
            return Grade(0, status=verdict.finish)
        if verdict.text.strip().lower() == "yes":
            return Grade(1)
        return Grade(0, f"It fails the rubric: {self.options.rubric}")


register(Judge(name="judge", uses_judge=True, needs_answers=False))
