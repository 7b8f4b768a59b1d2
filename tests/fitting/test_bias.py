"""The label bias: fitted where a model favours some labels, and every export applies what was scored."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scripted import QUEUES, answer, luck, numbers_in, ticket

from see_local.fitting.bias import fit_bias, greedy_labels, is_biased
from see_local.program.labels import LabelTree
from see_local.program.retrieval.bank import log_softmax

BUDGET = "--max-computed-tokens", 6000
PATHS = st.lists(st.lists(st.integers(0, 5), min_size=1, max_size=3).map(tuple), min_size=2, unique=True)


def mostly_right(request):
    return answer(request, luck(numbers_in(request)[-1]) < 0.9) if numbers_in(request) else "Hello"


@pytest.fixture
def biased(script, optimize):
    """A run on a model that knows nine answers in ten, and says billing every time."""
    script(mostly_right).favour = {"billing": 50}
    return optimize(*BUDGET)


def scores(seed, favour, labels=4, rows=80):
    right = np.eye(labels, dtype=bool)[np.arange(rows) % labels]
    logits = 3 * (np.random.default_rng(seed).normal(size=right.shape) + 2 * right)
    return log_softmax(logits + favour * np.eye(labels)[0]), right


def test_a_favoured_label_is_corrected():
    logprobs, right = scores(0, favour=6)
    bias = fit_bias(logprobs, right)
    assert is_biased(logprobs, right)
    assert bias[0] - bias[1:].mean() == pytest.approx(-6, abs=2)


@pytest.mark.parametrize("labels", [2, 10])
def test_a_model_with_no_favourite_is_seldom_found_biased(labels):
    assert sum(is_biased(*scores(seed, 0, labels)) for seed in range(200)) <= 10


def test_a_rare_label_stays_rare():
    right = np.eye(2, dtype=bool)[(np.arange(100) < 10).astype(int)]
    logprobs = log_softmax(np.random.default_rng(0).normal(size=right.shape) + right)
    assert np.exp(log_softmax(logprobs + fit_bias(logprobs, right))).mean(0) == pytest.approx(
        [0.9, 0.1], abs=0.02
    )


@given(PATHS, st.integers(0, 99))
def test_a_logit_bias_reads_back_as_a_bias_that_decodes_alike(paths, seed):
    rng, tree = np.random.default_rng(seed), LabelTree(paths)
    sent = tree.logit_bias(rng.normal(0, 3, len(paths)).tolist())
    again, logprobs = tree.logit_bias(tree.label_bias(sent)), log_softmax(rng.normal(size=(9, len(paths))))
    assert (greedy_labels(tree, logprobs, sent) == greedy_labels(tree, logprobs, again)).all()


def test_labels_that_share_a_first_token_are_biased_where_they_part():
    tree, even = LabelTree([(1, 5, 7), (1, 5, 8), (2,), (2, 9)]), np.log(np.full((1, 4), 0.25))
    assert [greedy_labels(tree, even, tree.logit_bias(np.eye(4)[n]))[0] for n in range(4)] == [0, 1, 2, 3]


def test_the_winner_has_a_bias_and_the_reference_has_none(biased, see):
    bias = biased["best"]["bias"]
    assert (min(bias, key=bias.get), biased["reference"]["bias"], biased["baseline"]["bias"]) == (
        "billing",
        None,
        None,
    )
    assert biased["best"]["test"] > 0.8 > 0.25 == biased["reference"]["test"]
    assert json.loads(see("eval", "run", "--json").out)["score"] == biased["best"]["test"]
    assert "label bias" in see("resume", "run").out
    assert "label bias" in Path(see("report", "run").out.strip()).read_text()


def test_a_model_with_little_bias_gets_none(script, optimize):
    script(mostly_right)
    assert optimize(*BUDGET)["best"]["bias"] is None


def test_an_engine_that_cannot_apply_a_bias_is_searched_without_one(script, optimize):
    engine = script(mostly_right)
    engine.favour, engine.lacks = {"billing": 50}, frozenset({"bias"})
    assert optimize(*BUDGET)["best"]["bias"] is None
    assert not any(request.labels for request in engine.requests)


def test_messages_carry_the_bias_and_an_edit_to_it_counts(biased, see, tickets):
    def score():
        Path("prompt.json").write_text(json.dumps(exported))
        return json.loads(see("eval", "prompt.json", tickets, "--json").out)["score"]

    exported = json.loads(see("export", "run", "--format", "messages").out)
    sent = exported["sampling"]["logit_bias"]
    assert set(sent) == {str(token) for own in exported["label_tokens"].values() for token in own}
    assert score() == biased["best"]["test"]
    sent.update(dict.fromkeys(sent, 0))
    assert score() == 0.25
    sent["7"] = 1
    Path("prompt.json").write_text(json.dumps(exported))
    assert "token 7" in see("eval", "prompt.json", tickets).err


def test_text_cannot_carry_it_and_names_a_format_that_can(biased, see):
    refused = see("export", "run")
    assert (refused.status, refused.out, "--format messages" in refused.err) == (2, "", True)
    assert see("export", "run", "--prompt", "reference").status == 0


def test_an_exported_program_sends_it_in_the_servers_own_tokens(biased, see, serve):
    Path("client.py").write_text(see("export", "run", "--format", "vllm").out)
    server, ask = serve(scores=True), runpy.run_path("client.py")["ask"]
    server.model._reply = mostly_right
    assert ask(ticket(301), server.url) in QUEUES
    sent = server.chats[-1]["logit_bias"]
    assert min(sent, key=sent.get) == str(server._ids("billing")[0])


def test_a_server_that_ignores_the_bias_is_refused(biased, see, serve):
    Path("client.py").write_text(see("export", "run", "--format", "vllm").out)
    with pytest.raises(Exception, match="can't apply a label bias"):
        runpy.run_path("client.py")["ask"](ticket(301), serve().url)


def test_a_continued_run_is_compared_with_the_biased_prompt(biased, optimize):
    baseline = optimize(*BUDGET, "--from", "run", folder="next")["baseline"]
    assert (baseline["bias"], baseline["test"]) == (biased["best"]["bias"], biased["best"]["test"])
