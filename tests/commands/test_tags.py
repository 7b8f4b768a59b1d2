"""Tasks with several labels a row, or none."""

import json
import random
import re
from pathlib import Path

import pytest
from exported import predicted_both_ways
from scripted import CUES, QUEUES, ScriptedEngine, bare_program, load, numbers_in, write_rows

from see_local.engines.text.grammars import flaw_in
from see_local.program import Reply, Row
from see_local.scoring.evaluator import statistics_of
from see_local.scoring.metrics import metric_for
from see_local.scoring.metrics.base import Case

ADAPTIVE = ["--metric", "set-f1", "--adaptive", "--embedder", "none", "--max-tokens", 30_000]


def tags_of(number):
    rng = random.Random(number)
    return sorted(rng.sample(QUEUES, rng.choice([0, 1, 1, 2, 2])))


def tagged(number):
    """Words show a classifier most of the tags. A scripted model reads the number."""
    rng = random.Random(-number)
    words = [rng.choice(CUES[tag]) for tag in tags_of(number) if rng.random() < 0.75]
    return {"input": f"ticket no{number} is about {' '.join(words)}", "output": tags_of(number)}


def knowing(request):
    return ", ".join(tags_of([0, *numbers_in(request)][-1])) or "none"


@pytest.fixture
def rows():
    return write_rows(Path("tags.jsonl"), map(tagged, range(1000, 1240)))


def test_set_f1_counts_the_items_of_all_rows_together():
    metric = metric_for("set-f1")
    pairs = [("a, b, c", "c, a"), ("a", "a, b"), ("none", "None"), ("b", None), ("none", "a")]
    grades = metric.grade([Case(Row((), (wanted,)), given) for wanted, given in pairs], None)
    assert [round(grade.score, 2) for grade in grades] == [0.8, 0.67, 1, 0, 0]
    assert metric.aggregate(statistics_of(grades)) == 2 * 3 / (5 + 5)
    assert [grade.feedback for grade in grades[:2]] == ["Missing: b.", "Not wanted: b."]


def test_replies_are_held_to_the_vocabulary():
    tags = ["c++ (old)", "a, b", "x|y"]
    task = load(
        [
            {"input": f"row {n}", "output": [tags[n % 3], tags[n // 3 % 3]][: 1 + (n % 3 != n // 3 % 3)]}
            for n in range(60)
        ]
    )
    program = bare_program(task, ScriptedEngine())[1]
    constraint = program.requests(task.test[0])[0].constraint
    replies = {"x|y; a, b": True, "c++ (old)": True, "none": True, "x": False, "none; x|y": False, "": False}
    assert {reply: bool(re.fullmatch(json.loads(constraint.text), reply)) for reply in replies} == replies
    assert (flaw_in(constraint), program.decoding.read(Reply("x|y; x|y")).answer) == ("", "x|y")


def test_items_that_are_copied_from_their_rows_are_no_vocabulary():
    assert not bare_program(load("part-numbers"), ScriptedEngine())[1].decoding.tags


def test_each_tag_has_its_scores_and_the_classifier_stands_beside_them(script, optimize, see, rows):
    script(lambda request: knowing(request).replace("returns", "billing"))
    result = optimize("--metric", "set-f1", "--max-tokens", 20_000, task=rows)
    labels = result["best"]["labels"]
    assert (
        labels["returns"]["recall"],
        labels["shipping"]["recall"],
        labels["billing"]["precision"] < 1,
    ) == (0, 1, True)
    assert 0.6 < result["classifier"]["test"] < 1
    assert "Precision and recall by label" in Path(see("report", "run").out.strip()).read_text()


@pytest.mark.parametrize("reply", [knowing, lambda request: "billing"])
def test_an_adaptive_program_uses_the_model_only_if_it_helps(serve, optimize, see, rows, reply):
    server = serve()
    server.model = ScriptedEngine(reply, context=2048)
    result = optimize("--base-url", server.url, *ADAPTIVE, task=rows)
    gain, share = (
        result["best"]["test"] - result["classifier"]["test"],
        result["best"]["adaptive"]["model_share"],
    )
    assert (gain > 0.05 and share > 0) if reply is knowing else (gain, share) == (0, 0)
    new = [tagged(number) for number in range(2000, 2020)]
    assert "none" in predicted_both_ways(see, server, new)
    ran = see("predict", "run", "new.jsonl", "--confidence", "--prompt", "best", "--json")
    rated = json.loads(ran.out)
    assert len({row["confidence"] for row in rated}) > 1
