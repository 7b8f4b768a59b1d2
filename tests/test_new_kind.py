"""A new kind of program, with a loop, is this one file. No other code has to know of it."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from scripted import answer, candidates, luck, numbers_in, program_in, text_of, ticket, write_rows

from see_local.program import Decoding, Program, Prompt, Row
from see_local.program.reading.decoding import Traced
from see_local.search.methods import RECIPES
from see_local.search.methods.extended import EXTENDED

TRIES = 3
CHECK = "Say yes if the answer suits the request, or else no.\n\nRequest: {{input}}\nProposed: {{proposed}}"


class Checked(Program):
    """One prompt answers and another checks that. A rejected answer is tried again."""

    def exchange(self, row):
        check, rejected, trace = self.prompts["check"], [], []
        for _ in range(TRIES):
            shown = Row((*row.inputs, *(("rejected", each) for each in rejected)), ())
            prediction = yield from self.answer("answer", shown)
            fields = dict(row.inputs) | {"proposed": prediction.answer or ""}
            shown = self.shown("check", fields)
            reply = yield from self.ask("check", Decoding(2).request(check, check.messages(shown)))
            trace += [Traced("proposed", fields["proposed"]), Traced("check", reply.text, shown)]
            if reply.text == "yes":
                break
            rejected.append(fields["proposed"])
        return prediction._replace(trace=tuple(trace))


def checked(task, decoding):
    return Checked({"check": Prompt.written(CHECK), "answer": Prompt.written(task.instruction)}, decoding)


@pytest.fixture(autouse=True)
def method(monkeypatch):
    monkeypatch.setitem(RECIPES, "checked", lambda settings: replace(EXTENDED, program=checked))


FLAGS = "--method", "checked", "--max-tokens", 150_000, "--max-examples", 4, "--reasoning", "off"


def model(request):
    """Each prompt does better with the word `carefully`. Without it, the check lets anything pass."""
    is_careful, last = "carefully" in text_of(request), request.messages[-1].content
    if "Proposed: " in last:
        return "yes" if not is_careful or last.endswith(answer(request, right=True)) else "no"
    return answer(request, luck(numbers_in(request)[-1], last.count("rejected")) < 0.3 + 0.3 * is_careful)


def test_both_prompts_are_searched_and_the_winner_is_stored_and_used(script, optimize, see):
    engine = script(model)
    result = optimize(*FLAGS)
    best = result["best"]
    assert all("carefully" in best["steps"][name]["instruction"] for name in ("check", "answer"))
    assert (best["kind"], result["verdict"], best["test"] > 0.85) == ("checked", "improved", True)
    assert any(each.get("step") == "check" and each["prompt"]["examples"] for each in candidates())
    assert max(request.messages[-1].content.count("rejected") for request in engine.requests) >= TRIES - 1

    assert type(program_in("run")) is Checked
    page = Path(see("report", "run").out.strip()).read_text()
    assert all(f"Step {name}" in page for name in ("check", "answer"))
    assert json.loads(see("eval", "run", "--json").out)["score"] == best["test"]
    rows = write_rows(Path("new.jsonl"), map(ticket, range(200, 260)))
    predicted = json.loads(see("predict", "run", rows, "--json").out)
    assert sum(row["prediction"] == row["output"] for row in predicted) / 60 == best["test"]
    assert (
        optimize(*FLAGS, "--max-tokens", 30_000, "--from", "run", folder="next")["baseline"]["test"]
        == best["test"]
    )


def test_a_stopped_search_resumes_to_the_same_end(script, optimize, see, tickets):
    unbroken = script(model)
    whole = optimize(*FLAGS, "--max-tokens", 30_000, folder="whole")
    engine = script(model)
    engine.fail_after(len(unbroken.requests) // 3, KeyboardInterrupt())
    assert see("optimize", tickets, "--run-dir", "run", *FLAGS, "--max-tokens", 30_000).status == 130
    engine.before_step = lambda: None
    assert json.loads(see("resume", "run", "--json").out)["best"] == whole["best"]
    assert engine.requests == unbroken.requests
