"""A stopped run resumes by replay, so a search that makes other requests must have another `VERSION`."""

import hashlib
import json
from pathlib import Path

import pytest
from scripted import QUEUES

from see_local.search import VERSION

DIGESTS = json.loads(Path(__file__).parents[1].joinpath("released", "searches.json").read_text())
SEARCHES = {
    "default": ["--instruction", f"Send the ticket to {', '.join(QUEUES)}."],
    "default without labels": ["--metric", "f1"],
    # With labels, its requests depend on floating-point sums, which differ between machines.
    "adaptive without labels": ["--adaptive", "--embedder", "none", "--metric", "f1"],
    "published": ["--no-extensions"],
    "ape": ["--method", "ape"],
    "ape by likelihood": ["--method", "ape", "--filter", "ucb", "--score", "logprob"],
    "chain of thought": ["--method", "ape", "--chain-of-thought"],
}


@pytest.mark.parametrize("limit", ["--max-tokens=150000", "--max-time=30s"])
@pytest.mark.parametrize("name", SEARCHES)
def test_a_search_makes_the_requests_that_are_recorded_for_its_version(script, optimize, name, limit):
    engine = script()
    optimize(*SEARCHES[name], limit)
    asked = [
        (r.messages, r.prefill, r.max_tokens, r.temperature, r.seed, r.stop, r.continuation, r.constraint)
        for r in engine.requests
    ]
    digest, key = hashlib.sha256(json.dumps(asked).encode()).hexdigest()[:16], f"{name} {limit}"
    assert DIGESTS.get(str(VERSION), {}).get(key) == digest, (
        f"Raise VERSION, and record {key!r}: {digest!r} under it."
    )
