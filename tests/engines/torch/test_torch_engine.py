"""In float32, packing and prefix sharing change nothing that plain transformers would give."""

import itertools
import json
import random
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from plain_transformers import PlainTransformers
from tiny import save_tiny_model
from transformers import AutoModelForCausalLM

from see_local.engines.text.chat import ChatFormat
from see_local.engines.text.grammars import Guide
from see_local.engines.torch import engine as torch_engine
from see_local.engines.torch import packed_attention
from see_local.engines.torch.engine import TorchEngine
from see_local.engines.torch.model import load_prepacked
from see_local.engines.torch.packed_attention import PrefixTree
from see_local.program import Constraint, EngineError, Message, Prompt, Request, Row
from see_local.scoring.grading import spaced_like

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
WORDS = ["the", "card", "parcel", "was", "late", "lost", "charged", "twice", "my", "refund", "é", "42"]


def mixed_batch(size):
    """Prompts that share much, little or nothing, in every layout, with repeats and unequal lengths."""
    rng = random.Random(0)

    def words(most):
        return " ".join(rng.choices(WORDS, k=rng.randint(1, most)))

    def row():
        return Row((("input", words(10)),), (words(2),))

    examples = tuple(row() for _ in range(8))
    prompts = [
        Prompt(),
        Prompt("Name the queue.", examples),
        Prompt("Name the queue.", examples[:3]),
        Prompt("Say which team.", examples[:5], "Answer:"),
        Prompt("Say which team.", examples, "Output:", "message"),
    ]
    requests = [
        Request(prompt.messages(row()), prompt.prefill, rng.randint(1, 10), continuation=words(4))
        for prompt in itertools.islice(itertools.cycle(prompts), size)
    ]
    return requests + requests[:2]


@pytest.fixture(scope="module", params=["llama", "mistral that moves the system turn"])
def tiny_model(request, tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("model"), request.param)


@pytest.fixture(scope="module")
def plain(tiny_model):
    return PlainTransformers(tiny_model)


@pytest.fixture(scope="module")
def real_engine(real_model):
    return TorchEngine(load_prepacked(real_model, "cpu", "float32", False), ChatFormat.load(real_model), 256)


def replies_and_steps(engine, requests):
    steps = []
    replies = engine.generate(requests, steps.append)
    return [(reply.text, reply.finish, reply.usage.output_tokens) for reply in replies], len(steps)


def assert_agrees(engine, plain, requests, monkeypatch):
    monkeypatch.setattr(engine.chat, "decode", lambda tokens: str(tokens))
    tokens = [str(plain.generate(request)) for request in requests]
    logprobs = [plain.score(request) for request in requests]
    for _cold_then_warm in range(2):
        assert [reply.text for reply in engine.generate(requests)] == tokens
        assert [reply.logprob for reply in engine.score(requests)] == pytest.approx(logprobs, abs=1e-3)


def test_tiny_models_agree_with_transformers(tiny_model, plain, monkeypatch):
    engine = TorchEngine(load_prepacked(tiny_model, DEVICE, "float32", False), plain.chat, 1024)
    assert_agrees(engine, plain, mixed_batch(40), monkeypatch)


def test_a_real_model_agrees_with_transformers(real_model, monkeypatch):
    plain = PlainTransformers(real_model)
    engine = TorchEngine(load_prepacked(real_model, DEVICE, "float32", False), plain.chat, 1024)
    assert_agrees(engine, plain, mixed_batch(7), monkeypatch)


def test_a_cache_that_barely_holds_one_request_changes_nothing(tiny_model, plain, monkeypatch):
    requests = mixed_batch(40)
    context = max(len(plain.chat.encode(request)) for request in requests) + 32
    model = AutoModelForCausalLM.from_pretrained(tiny_model).to(DEVICE)
    engine = TorchEngine(model, plain.chat, context, context)
    assert_agrees(engine, plain, requests, monkeypatch)


def test_a_failed_step_leaves_nothing_half_written_in_the_cache(tiny_model, plain, monkeypatch):
    requests = mixed_batch(10)
    model = AutoModelForCausalLM.from_pretrained(tiny_model).to(DEVICE)
    engine = TorchEngine(model, plain.chat, 1024, 4096)
    hook = model.model.layers[0].register_forward_hook(lambda *_: 1 / 0)
    with pytest.raises(EngineError, match="ZeroDivisionError"):
        engine.generate(requests)
    hook.remove()
    assert_agrees(engine, plain, requests, monkeypatch)


def test_memory_that_no_batch_fits_in_is_explained(tiny_model):
    model = AutoModelForCausalLM.from_pretrained(tiny_model)
    model.model.layers[0].register_forward_hook(lambda *_: bytearray(2**62))
    with pytest.raises(EngineError, match=r"Out of memory.*--max-model-len"):
        TorchEngine(model, ChatFormat.load(tiny_model), 1024).generate(mixed_batch(10))


def test_running_out_of_memory_shrinks_the_batch_and_changes_no_reply(tiny_model, plain, monkeypatch):
    model, refused = AutoModelForCausalLM.from_pretrained(tiny_model), []

    def refuse_large_steps(layer, inputs, output):
        if inputs[0].shape[1] > 40:
            refused.append(inputs[0].shape[1])
            raise torch.OutOfMemoryError("CUDA out of memory.")

    model.model.layers[1].mlp.register_forward_hook(refuse_large_steps)
    engine = TorchEngine(model, plain.chat, 1024, 4096)
    assert_agrees(engine, plain, mixed_batch(20), monkeypatch)
    assert refused == [256, 128, 64]
    assert len(engine.tree) <= engine.tree.capacity == 1024


def test_guessing_ahead_saves_steps_and_changes_no_reply(real_engine, monkeypatch):
    text = "Classify the message as one of: card_arrival, card_not_working, exchange_rate, pin_blocked."
    copying = Request((Message("user", f"Repeat this exactly: {text}"),), "Classify the", max_tokens=24)
    requests = [copying, replace(copying, temperature=0.5, seed=1)]
    guessing, few_steps = replies_and_steps(real_engine, requests)
    monkeypatch.setitem(torch_engine.FREE_TOKENS, "cpu", 0)
    plodding, steps = replies_and_steps(real_engine, requests)
    assert guessing == plodding
    assert few_steps < 0.8 * steps


def test_a_label_takes_no_step_once_it_is_decided(real_engine):
    labels = Constraint("choice", json.dumps(["lost_or_stolen_card", "pending_transfer_of_money"]))
    request = Request((Message("user", "My card is gone."),), constraint=labels)
    [(text, finish, _)], steps = replies_and_steps(real_engine, [request])
    assert (text in json.loads(labels.text), finish, steps) == (True, "stop", 2)  # One is before the first.


def test_a_shared_prefix_goes_through_the_model_once(tiny_model):
    model = AutoModelForCausalLM.from_pretrained(tiny_model).to(DEVICE)
    engine = TorchEngine(model, ChatFormat.load(tiny_model), 1024, 4096)
    computed = []
    model.model.embed_tokens.register_forward_hook(lambda _, ids, __: computed.append(ids[0].numel()))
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
        assert len(set(path)) == len(tokens)
        contents |= {slot: tokens[: place + 1] for place, slot in enumerate(path)}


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
    at_once, few_steps = replies_and_steps(real_engine, requests)
    take = Guide.take
    monkeypatch.setattr(Guide, "take", lambda guide, token, room: take(guide, token, 0))
    one_by_one, steps = replies_and_steps(real_engine, requests)
    assert at_once == one_by_one
    assert few_steps < steps / 2


def test_attention_by_plain_products_agrees_with_the_fused_kernel():
    torch.manual_seed(0)
    queries, keys, values = torch.randn(2, 100, 16), torch.randn(2, 600, 16), torch.randn(2, 600, 16)
    mask = torch.full((100, 600), -torch.inf).triu(501)
    assert mask.numel() >= packed_attention.LARGE_MASK
    exact = packed_attention._attend(queries, keys, values, mask, 0.25)
    rounded = packed_attention._attend(*(each.bfloat16() for each in (queries, keys, values, mask)), 0.25)
    torch.testing.assert_close(rounded.float(), exact, atol=0.01, rtol=0)
