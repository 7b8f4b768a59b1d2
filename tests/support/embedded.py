"""The embedded engine on this machine's GPU, if it has one, and a batch to compare with transformers'."""

import itertools
import random

import pytest
import torch

from see_local.engines.text.chat import ChatFormat
from see_local.engines.torch.decoders import load_decoder
from see_local.engines.torch.engine import TorchEngine
from see_local.program import Prompt, Request, Row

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


def embedded(folder, context=1024, capacity=4096, before_step=None, dtype="float32", int8=False):
    """`before_step` is called with the tokens of each step."""
    model = load_decoder(folder, "cpu" if int8 else DEVICE, dtype, False, context, int8)

    def watched(tokens, *rest):
        before_step(tokens)
        return model(tokens, *rest)

    vars(watched).update(vars(model))
    return TorchEngine(watched if before_step else model, ChatFormat.load(folder), context, capacity)


def assert_agrees(engine, plain, requests, monkeypatch):
    monkeypatch.setattr(engine.chat, "decode", lambda tokens: str(tokens))
    tokens = [str(plain.generate(request)) for request in requests]
    logprobs = [plain.score(request) for request in requests]
    for _cold_then_warm in range(2):
        assert [reply.text for reply in engine.generate(requests)] == tokens
        assert [reply.logprob for reply in engine.score(requests)] == pytest.approx(logprobs, abs=1e-3)
