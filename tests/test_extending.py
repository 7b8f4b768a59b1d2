"""A new method is one recipe, and a new metric is one file. No other code has to know of either."""

import json
import sys
from pathlib import Path

import pytest
from scripted import INSTRUCTION, candidates

import see_local
from see_local.scoring import metrics
from see_local.search.filters import Halving
from see_local.search.methods import RECIPES
from see_local.search.recipe import Method, move
from see_local.search.steps.rounds import Evolve, Round
from see_local.search.steps.rows import ChooseDevRows, MeasureSpeed

FIRST_LETTER = """
from see_local.program.reading.extraction import FIRST_LINE
from see_local.scoring.metrics.base import Matching, register

same_start = lambda answer, gold: answer[0] == gold[0]
register(Matching(name="first-letter", match=same_start, extraction=FIRST_LINE, spare_tokens=77))
"""


@move("adverb")
def add_an_adverb(search, name):
    prompt = search.best.prompts[name]
    for adverb in ("quickly", "carefully"):
        yield search.best.with_prompt(name, prompt.reworded(f"{prompt.wording} Do it {adverb}."))


ADVERBS = Method(
    phases={
        "Start": [MeasureSpeed(until=0.2), ChooseDevRows(programs=8), Round([])],
        "Climb": [Evolve([add_an_adverb], share=1, tolerance=1)],
    },
    filter=Halving(),
)


@pytest.fixture
def adverbs(monkeypatch):
    monkeypatch.setitem(RECIPES, "adverbs", lambda settings: ADVERBS)
    return "--method", "adverbs", "--max-tokens", 50_000


@pytest.fixture
def first_letter(tmp_path):
    """Puts a file where the package looks for its metrics."""
    (folder := tmp_path / "metrics").mkdir()
    (folder / "first_letter.py").write_text(FIRST_LETTER)
    metrics.__path__.append(str(folder))
    metrics.import_all()
    yield "first-letter"
    metrics.__path__.pop()
    del metrics.METRICS["first-letter"], sys.modules[f"{metrics.__name__}.first_letter"]


def test_a_recipe_is_searched_resumed_and_reported(script, see, tickets, adverbs):
    script().fail_after(100, KeyboardInterrupt())
    assert see("optimize", tickets, "--run-dir", "run", *adverbs).status == 130
    script()
    result = json.loads(see("resume", "run", "--json").out)
    assert (result["method"], result["phases"]) == ("adverbs", ["Start", "Climb"])
    assert result["best"]["prompt"]["instruction"].startswith(f"{INSTRUCTION} Do it carefully.")
    assert {each["operator"] for each in candidates()} == {"baseline", "adverb"}
    assert "Climb" in Path(see("report", "run").out.strip()).read_text()


def test_the_dry_run_prices_a_recipe(see, tickets, adverbs):
    plan = json.loads(
        see("optimize", tickets, "--model", "nobody/nothing", "--dry-run", "--json", *adverbs).out
    )
    start, climb = plan["phases"]
    assert (start["name"], start["candidates"], start["calls"]) == ("Start", 1, 60)
    assert (climb["name"], climb["calls"]) == ("Climb", 60 * climb["candidates"])


def test_a_metric_in_one_file_grades_by_its_own_traits(script, optimize, see, first_letter):
    script(lambda request: "bananas\nand more")
    result = optimize("--metric", first_letter, "--max-tokens", 20_000)
    assert (result["metric"], result["best"]["test"], result["constraint"]) == (first_letter, 0.25, None)
    assert result["max_output_tokens"] == 1 + 77
    assert json.loads(see("eval", "run", "--json").out)["score"] == 0.25
    assert json.loads(see("predict", "run", "tickets/dev.jsonl", "--json").out)[0]["prediction"] == "bananas"


def test_an_unknown_method_is_refused_before_any_work(script, see, tickets):
    engine = script()
    ran = see("optimize", tickets, "--method", "sea")
    assert (ran.status, "'see', 'ape'" in ran.err) == (2, True)
    with pytest.raises(see_local.InputError, match=r"no method 'sea'\. Choose from see, ape"):
        see_local.optimize(tickets, method="sea")
    assert (engine.requests, list(Path().iterdir())) == ([], [tickets])
