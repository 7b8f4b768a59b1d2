"""In float32, packing and prefix sharing change nothing that plain transformers would give."""

import itertools
import json
from dataclasses import replace

import pytest
import torch
from embedded import DEVICE, WORDS, assert_agrees, embedded, mixed_batch
from hypothesis import given
from hypothesis import strategies as st
from plain_transformers import PlainTransformers
from tiny import save_tiny_model

from see_local.engines.local import EncodedRequest
from see_local.engines.text.grammars import Guide
from see_local.engines.torch import engine as torch_engine
from see_local.engines.torch import packed_attention
from see_local.engines.torch.prefix_tree import PrefixTree, shared_length
from see_local.engines.torch.sequence import Sequence
from see_local.program import Constraint, EngineError, Message, Prompt, Request, Row
from see_local.program.server.tokens import common_length
from see_local.scoring.grading import spaced_like


@pytest.fixture(scope="module", params=["llama", "mistral that moves the system turn"])
def tiny_model(request, tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("model"), request.param)


@pytest.fixture(scope="module")
def plain(tiny_model):
    return PlainTransformers(tiny_model)


@pytest.fixture(scope="module")
def real_engine(real_model):
    return embedded(real_model, 256)


def replies_and_steps(engine, requests):
    steps = []
    replies = engine.generate(requests, steps.append)
    return [(reply.text, reply.finish, reply.usage.output_tokens) for reply in replies], len(steps)


def test_tiny_models_agree_with_transformers(tiny_model, plain, monkeypatch):
    engine = embedded(tiny_model)
    assert_agrees(engine, plain, mixed_batch(40), monkeypatch)


def test_a_real_model_agrees_with_transformers(real_model, monkeypatch):
    plain = PlainTransformers(real_model)
    engine = embedded(real_model)
    assert_agrees(engine, plain, mixed_batch(7), monkeypatch)


def test_a_cache_that_barely_holds_one_request_changes_nothing(tiny_model, plain, monkeypatch):
    requests = mixed_batch(40)
    context = max(len(plain.chat.encode(request)) for request in requests) + 32
    assert_agrees(embedded(tiny_model, context, context), plain, requests, monkeypatch)


def test_a_failed_step_leaves_nothing_half_written_in_the_cache(tiny_model, plain, monkeypatch):
    requests, divisors = mixed_batch(10), itertools.count()
    engine = embedded(tiny_model, before_step=lambda _: 1 / next(divisors))
    with pytest.raises(EngineError, match="ZeroDivisionError"):
        engine.generate(requests)
    assert_agrees(engine, plain, requests, monkeypatch)


def test_memory_that_no_batch_fits_in_is_explained(tiny_model):
    with pytest.raises(EngineError, match=r"Out of memory.*--max-model-len"):
        embedded(tiny_model, before_step=lambda _: bytearray(2**62)).generate(mixed_batch(10))


def test_running_out_of_memory_shrinks_the_batch_and_changes_no_reply(tiny_model, plain, monkeypatch):
    refused = []

    def refuse_large_steps(tokens):
        if len(tokens) > 40:
            refused.append(len(tokens))
            raise torch.OutOfMemoryError("CUDA out of memory.")

    monkeypatch.setitem(torch_engine.STEP_TOKENS, DEVICE, 256)
    engine = embedded(tiny_model, before_step=refuse_large_steps)
    assert_agrees(engine, plain, mixed_batch(20), monkeypatch)
    assert refused == [256, 128, 64]
    assert len(engine.tree) <= engine.tree.capacity == 1024


def test_a_draft_from_the_prompt_saves_steps_and_changes_no_reply(real_engine, monkeypatch):
    text = "Classify the message as one of: card_arrival, card_not_working, exchange_rate, pin_blocked."
    copying = Request((Message("user", f"Repeat this exactly: {text}"),), "Classify the", max_tokens=24)
    requests = [copying, replace(copying, temperature=0.5, seed=1)]
    drafted, few_steps = replies_and_steps(real_engine, requests)
    monkeypatch.setitem(torch_engine.STEP_COST, DEVICE, 0)
    plodding, steps = replies_and_steps(real_engine, requests)
    assert drafted == plodding
    assert few_steps < 0.8 * steps


def test_a_draft_from_an_earlier_reply_saves_steps_and_changes_no_reply(tiny_model, plain):
    engine, row = embedded(tiny_model), Row((("input", "my parcel was lost"),), ())
    parent, child = (Request(Prompt(text).messages(row), max_tokens=30) for text in ("Route it.", "Sort it."))
    first, steps = replies_and_steps(engine, [parent])
    again, few_steps = replies_and_steps(engine, [parent])
    assert (again, few_steps < steps / 3) == (first, True)
    # This one's draft is wrong.
    assert first[0][0] != engine.generate([child])[0].text == plain.chat.decode(plain.generate(child))
    engine.generate([parent])
    engine.forget()
    assert replies_and_steps(engine, [parent])[1] == steps


def test_a_constrained_reply_is_the_same_with_drafts_and_with_its_probability(tiny_model, monkeypatch):
    pattern = Constraint("regex", json.dumps('(\\{"queue": "(billing|returns)", "n": [0-9]{1,4}\\} ){3}'))
    requests = [replace(each, constraint=pattern, max_tokens=200) for each in mixed_batch(6)]
    engine = embedded(tiny_model)
    drafted = [replies_and_steps(engine, requests)[0] for _cold_then_warm in range(2)]
    monkeypatch.setitem(torch_engine.STEP_COST, DEVICE, 0)
    plodding, _ = replies_and_steps(engine, [replace(each, wants_logprob=True) for each in requests])
    assert drafted == [plodding, plodding]
    assert {(text.count("queue"), finish) for text, finish, _ in plodding} == {(3, "stop")}


def test_a_label_takes_no_step_once_it_is_decided(real_engine):
    labels = Constraint("choice", json.dumps(["lost_or_stolen_card", "pending_transfer_of_money"]))
    request = Request((Message("user", "My card is gone."),), constraint=labels)
    [(text, finish, _)], steps = replies_and_steps(real_engine, [request])
    assert (text in json.loads(labels.text), finish, steps) == (True, "stop", 2)  # One is before the first.


def test_a_shared_prefix_goes_through_the_model_once(tiny_model):
    computed = []
    engine = embedded(tiny_model, before_step=lambda tokens: computed.append(len(tokens)))
    prompt = Prompt("Name the queue. " * 30)
    requests = [Request(prompt.messages(Row((("input", word),), ())), max_tokens=1) for word in WORDS]
    usage = [reply.usage for reply in engine.generate(requests)]
    assert sum(computed) == sum(each.prompt_tokens - each.cached_tokens for each in usage)
    assert sum(computed) < 2 * engine.count(requests[0])


@given(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=12), max_size=30))
def test_the_tree_never_hands_out_a_slot_that_holds_something_else(sequences):
    tree, contents = PrefixTree(16), {}
    for tokens in sequences:
        tree.begin_step()
        path = tree.match(tokens)
        assert [contents[slot] for slot in path] == [tokens[: end + 1] for end in range(len(path))]
        tree.pin(path)
        tree.extend(path, tokens[len(path) :])
        assert len(set(path)) == len(tokens) == tree.capacity - tree.unpinned
        contents |= {slot: tokens[: place + 1] for place, slot in enumerate(path)}


@given(*[st.lists(st.integers(0, 2), max_size=12).map(tuple)] * 3)
def test_a_shared_length_is_that_of_the_common_prefix(shared, one, other):
    assert shared_length(shared + one, shared + other) == len(shared) + common_length(one, other)


def test_computing_forced_tokens_at_once_changes_no_reply(real_engine, monkeypatch):
    fields = {
        "needs_a_quick_reply": {"type": "boolean"},
        "mood": {"enum": ["calm", "very angry", "very sad"]},
    }
    schema = {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}
    constraint = Constraint.to_schema(spaced_like([], schema))
    requests = [
        Request((Message("user", text),), max_tokens=limit, constraint=constraint)
        for text, limit in (("Help, now!", 40), ("No rush. I am calm.", 40), ("Hello", 5))
    ]
    monkeypatch.setitem(torch_engine.STEP_COST, DEVICE, 0)
    at_once, few_steps = replies_and_steps(real_engine, requests)
    take = Guide.take
    monkeypatch.setattr(Guide, "take", lambda guide, token, room: take(guide, token, 0))
    one_by_one, steps = replies_and_steps(real_engine, requests)
    assert at_once == one_by_one
    assert few_steps < steps / 2


@pytest.mark.parametrize("tokens", [10, 100])
def test_attention_by_plain_products_agrees_with_the_fused_kernel(tokens):
    torch.manual_seed(0)
    queries, entries = torch.randn(2, tokens, 16), torch.randn(4, 600, 16)
    mask = torch.full((tokens, 600), -torch.inf).triu(501)
    assert (mask.numel() >= packed_attention.LARGE_MASK) == (tokens == 100)
    exact = packed_attention._attend(queries, entries, mask, 0.25)
    rounded = packed_attention._attend(*(each.bfloat16() for each in (queries, entries, mask)), 0.25)
    torch.testing.assert_close(rounded.float(), exact, atol=0.01, rtol=0)


def test_sampling_follows_the_tempered_probabilities_and_never_takes_a_forbidden_token():
    job = EncodedRequest(0, Request((), temperature=0.5), ())
    sequence, logits = (
        Sequence(job, [], [], 0, None, None),
        torch.tensor([0, 1, 0, 2, 0], device=DEVICE).log(),
    )
    for _ in range(2000):
        sequence.choose(logits, likeliest=3)
    assert (set(sequence.tokens), sequence.tokens.count(3)) == ({1, 3}, pytest.approx(1600, abs=60))
