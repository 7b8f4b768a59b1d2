"""Prefix caching on vLLM for a hybrid model, which has recurrent layers beside its attention."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any

from see_local.engines.local import EncodedRequest
from see_local.engines.protocol import Steps
from see_local.program import Request
from see_local.program.requests import prefix_of
from see_local.program.server.tokens import common_length

RECURRENT_LAYERS = {"linear_attention", "mamba", "conv", "hybrid"}
ATTENTION_LAYERS = {"full_attention", "attention", "hybrid"}


def is_hybrid(config: Any) -> bool:
    kinds = set(getattr(config, "layer_types", None) or getattr(config, "layers_block_type", None) or ())
    return bool(kinds & RECURRENT_LAYERS and kinds & ATTENTION_LAYERS)


def with_prefixes_first(run: Callable[[list[EncodedRequest]], Steps], jobs: list[EncodedRequest]) -> Steps:
    """Inside a block, vLLM keeps a recurrent state only at a prompt's end. So each prefix is sent alone.

    Its tokens count as computed by the first job that has it.
    """
    cached: dict[int, int] = {}
    with closing(run(list(_prefixes(jobs)))) as steps:
        for finished in steps:
            cached |= {place: reply.usage.cached_tokens for place, reply in finished.items()}
            yield {}
    with closing(run(jobs)) as steps:
        for finished in steps:
            for place in finished.keys() & cached.keys():
                usage = replace(finished[place].usage, cached_tokens=cached[place])
                finished[place] = replace(finished[place], usage=usage)
            yield finished


def _prefixes(jobs: list[EncodedRequest]) -> Iterator[EncodedRequest]:
    """Jobs are sorted, so the first and last of a prompt's rows have least in common."""
    for _, group in itertools.groupby(jobs, key=lambda job: prefix_of(job.request)):
        first, *others = group
        if others:  # The last token of a prompt is never cached, so one more is sent.
            prefix = first.prompt[: common_length(first.prompt, others[-1].prompt) + 1]
            yield EncodedRequest(first.place, Request((), max_tokens=1), prefix)
