"""What every engine promises, checked on a real model."""

import json
import math
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from plain_transformers import PlainTransformers

from see_local.core.events import ignore
from see_local.core.settings import ModelSettings
from see_local.engines.launch.prepare import prepare
from see_local.fitting.bias import greedy_labels
from see_local.program import Constraint, Decoding, Message, Prompt, Request
from see_local.program.labels import tree_of
from see_local.scoring.grading import spaced_like

CONTEXT = 512
CAPITALS = {"France": "Paris", "Japan": "Tokyo", "Italy": "Rome", "Germany": "Berlin"}


@pytest.fixture(scope="module", params=["torch", pytest.param("vllm", marks=pytest.mark.vllm)])
def engine(request, real_model):
    settings = ModelSettings(model=str(real_model), engine=request.param, max_model_len=CONTEXT)
    with closing(prepare(settings, ignore).load()) as engine:
        yield engine


@pytest.fixture(scope="module")
def plain(real_model):
    return PlainTransformers(real_model)


def ask(text, **fields):
    return Request((Message("user", text),), **fields)


def capitals(preamble=""):
    return [
        ask(f"{preamble}What is the capital of {land}?", prefill=f"The capital of {land} is", max_tokens=4)
        for land in CAPITALS
    ]


def test_replies_come_in_the_order_of_their_requests(engine):
    replies = engine.generate(capitals())
    assert [reply.text.split()[0].strip(".,") for reply in replies] == list(CAPITALS.values())


def test_a_reply_is_constrained_to_its_choices_beside_free_ones(engine):
    cities = Constraint("choice", json.dumps([" Tokyo", " Paris", " Paris, Texas", ' Zü"rich?']))
    *held, free = engine.generate(
        [*(replace(r, constraint=cities, max_tokens=16) for r in capitals()), capitals()[2]]
    )
    assert all(reply.text in json.loads(cities.text) and reply.finish == "stop" for reply in held)
    assert (held[0].text[:6], held[1].text) == (" Paris", " Tokyo")
    assert "Rome" in free.text


def test_a_reply_is_constrained_to_a_list_of_tags(engine):
    decoding = Decoding(tags=("zq (7)", "c++", "qz.9"), most_tags=2, max_output_tokens=24)
    [reply] = engine.generate([decoding.request(Prompt(), ask("List zq (7) and c++.").messages)])
    assert (reply.finish, set(reply.text.split(", ")) <= {*decoding.tags, "none"}) == ("stop", True)


def test_a_reply_is_constrained_to_its_schema_on_one_line(engine):
    fields = {"city": {"enum": ["Paris", "Rome"]}, "is_capital": {"type": "boolean"}}
    schema = {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}
    request = ask(
        "Tell me of Paris.", constraint=Constraint.to_schema(spaced_like([], schema)), max_tokens=40
    )
    whole, cut = engine.generate([request, replace(request, max_tokens=3)])
    assert list(json.loads(whole.text)) == ["city", "is_capital"]
    assert "\n" not in whole.text
    assert (whole.finish, cut.finish) == ("stop", "length")


def test_usage_counts_the_prompt_and_the_reply(engine):
    request = ask("Tell me a long story.", max_tokens=5)
    [reply] = engine.generate([request])
    assert (reply.finish, reply.usage.output_tokens) == ("length", 5)
    assert reply.usage.prompt_tokens == engine.count(request)


def test_a_reply_ends_with_its_turn_or_at_a_stop_string(engine):
    request = ask("What is the capital of France? Be brief.", max_tokens=200)
    whole, stopped = engine.generate([request, replace(request, stop=("Paris",))])
    assert whole.finish == stopped.finish == "stop"
    assert "<|" not in whole.text
    assert stopped.text == whole.text[: whole.text.index("Paris")]


def test_a_prefix_is_shared_within_a_batch_and_kept_for_the_next(engine):
    requests = capitals("This is a quiz on geography, and every answer is a city. " * 20)
    first = sorted(
        reply.usage.cached_tokens / reply.usage.prompt_tokens for reply in engine.generate(requests)
    )
    assert first[0] < 0.2
    assert first[1] > 0.8
    for reply in engine.score([replace(request, continuation=" Oslo") for request in requests]):
        assert reply.usage.cached_tokens / reply.usage.prompt_tokens > 0.8


def test_sampling_follows_its_seed_beside_greedy_requests(engine):
    sampled = [ask("Invent a name for a boat.", temperature=1.0, seed=seed) for seed in range(4)]
    first, second = (engine.generate([*sampled, capitals()[0]]) for _ in range(2))
    assert len({reply.text for reply in first[:4]}) > 1
    assert [reply.text.split()[0] for reply in first] == [reply.text.split()[0] for reply in second]
    assert "Paris" in first[4].text


def test_sampled_requests_may_be_longer_than_a_step(engine):
    requests = [
        ask(f"{seed} " + "word " * 400, temperature=0.5, seed=seed, max_tokens=2) for seed in range(3)
    ]
    assert all(reply.usage.output_tokens for reply in engine.generate(requests))


def test_scores_are_the_models_log_probabilities(engine, plain):
    endings = [
        " Paris",
        " Lyon, on the Rhône.",
        " a kind of cheese",
        " not not a city, a city is not what it is, is it?",
    ]
    requests = [replace(capitals()[0], continuation=ending) for ending in endings]
    wanted = list(map(plain.score, requests))
    # The engine may be running in 16 bits.
    assert [reply.logprob for reply in engine.score(requests)] == pytest.approx(wanted, rel=0.05, abs=0.1)


def test_label_scores_are_the_models_probabilities_among_the_labels(engine, plain):
    labels = (" Paris", " Paris, Texas", " the old town", " the old port", " Tokyo")
    request = capitals()[0]

    def chance(text, after=""):
        scores = [
            plain.score(replace(request, continuation=each)) if each else 0 for each in (after + text, after)
        ]
        return math.exp(scores[0] - scores[1])

    paris, the, tokyo = (
        chance(word) / sum(map(chance, (" Paris", " the", " Tokyo"))) for word in (" Paris", " the", " Tokyo")
    )
    comma, town, port = chance(",", " Paris"), chance(" town", " the old"), chance(" port", " the old")
    wanted = [
        paris * (1 - comma),
        paris * comma,
        the * town / (town + port),
        the * port / (town + port),
        tokyo,
    ]
    scored, free, other = engine.generate(
        [replace(request, labels=labels), capitals()[2], replace(capitals()[1], labels=labels)]
    )
    assert scored.logprobs == pytest.approx(list(map(math.log, wanted)), rel=0.05, abs=0.15)
    assert sum(map(math.exp, scored.logprobs)) == pytest.approx(1)
    assert (scored.usage.prompt_tokens, scored.usage.output_tokens) == (engine.count(request), 4)
    assert "Rome" in free.text
    assert max(other.logprobs) == other.logprobs[-1]


def test_a_reply_has_its_log_probability_when_that_is_wanted(engine, plain):
    request = replace(capitals()[0], max_tokens=2)
    rated, unrated = engine.generate([replace(request, wants_logprob=True), request])
    wanted = plain.score(replace(request, continuation=rated.text))
    assert (rated.logprob, unrated.logprob) == (pytest.approx(wanted, abs=0.1), None)
    cities = Constraint("choice", json.dumps([" Tokyo", " Paris"]))
    [constrained] = engine.generate([replace(request, constraint=cities, wants_logprob=True, max_tokens=8)])
    assert (constrained.text, -math.inf < constrained.logprob <= 0) == (" Paris", True)


def test_a_request_that_does_not_fit_spoils_no_other(engine):
    long = ask("word " * CONTEXT, continuation="end")
    too_long, fine = engine.generate([long, capitals()[0]])
    assert (too_long.finish, too_long.text) == ("too_long", "")
    assert "Paris" in fine.text
    assert engine.score([long])[0].logprob is None


def test_a_request_may_fill_the_context_exactly(engine):
    request = ask("word " * (CONTEXT - 40))
    [reply] = engine.generate([replace(request, max_tokens=CONTEXT - engine.count(request))])
    assert reply.finish != "too_long"


def test_an_abandoned_batch_leaves_the_engine_fit_for_the_next(engine):
    def interrupt(finished):
        if finished:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        engine.generate([ask("Tell me a long story.", max_tokens=n) for n in (1, 3, 200)], interrupt)
    seen = {}
    replies = engine.generate(capitals(), seen.update)
    assert seen == dict(enumerate(replies))
    assert "Paris" in replies[0].text


def test_warming_up_leaves_replies_as_they_were(engine):
    before = engine.generate(capitals()[:1])
    engine.warm_up()
    assert engine.generate(capitals()[:1])[0].text == before[0].text


def test_a_bias_gives_the_label_that_the_search_works_out_for_it(engine):
    labels = " Paris", " Paris, France", " the old town", " the old port", " Tokyo"
    request = replace(capitals()[0], max_tokens=12)
    [read] = engine.generate([replace(request, labels=labels)])
    constrained, tree = (
        replace(request, constraint=Constraint("choice", json.dumps(labels))),
        tree_of(labels, engine.label_tokens),
    )
    biases = [[30.0 * (each == label) for each in labels] for label in labels]
    replies = engine.generate(
        [replace(constrained, bias=tuple(zip(labels, each, strict=True))) for each in biases]
    )
    expected = [greedy_labels(tree, np.array([read.logprobs]), tree.logit_bias(each))[0] for each in biases]
    assert [reply.text for reply in replies] == [labels[place] for place in expected] == list(labels)
