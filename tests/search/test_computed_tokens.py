"""--max-computed-tokens."""

import json
from pathlib import Path

import pytest

from see_local.commands import optimize as command


def computed(usage):
    return usage["prompt_tokens"] - usage["cached_tokens"] + usage["output_tokens"]


@pytest.mark.parametrize("limit", [3000, 12_000])
@pytest.mark.parametrize("flags", [[], ["--no-extensions"], ["--method", "ape"], ["--adaptive"]])
def test_a_search_keeps_within_it_and_has_no_time_limit(script, optimize, flags, limit):
    script(speed=1)
    usage = optimize("--max-computed-tokens", limit, *flags)["usage"]
    assert usage["budget_share"] == pytest.approx(computed(usage) / limit)
    assert (computed(usage) <= limit, usage["search_seconds"] > 300) == (True, True)


def test_cached_tokens_are_free_so_it_buys_more_candidates(script, optimize):
    script()
    by_all = optimize("--max-tokens", 10_000, folder="all")
    script()
    result = optimize("--max-computed-tokens", 10_000)
    assert (result["stop_reason"], computed(result["usage"]) > 8500) == ("max_computed_tokens", True)
    assert result["usage"]["candidates"] > 2 * by_all["usage"]["candidates"]


def test_an_engine_with_no_cache_pays_for_every_token(script, optimize):
    script()._cached = lambda request: 0
    result = optimize("--max-computed-tokens", 30_000)
    assert (20_000 < computed(result["usage"]) <= 30_000, all(result["rounds"][:2])) == (True, True)


def test_a_cache_that_loses_its_prefixes_ends_the_search_within_a_step(script, optimize, see):
    engine, steps = script(), []

    def lose_the_cache():
        steps.append(len(engine.requests))
        if engine.now > 12:
            engine._cached = lambda request: 0

    engine.before_step = lose_the_cache
    result = optimize("--max-computed-tokens", 10_000)
    assert result["stop_reason"] == "max_computed_tokens"
    assert computed(result["usage"]) < 10_000 + 8 * max(map(engine.count, engine.requests))
    Path("run/result.json").unlink()
    engine = script()
    assert (json.loads(see("resume", "run", "--json").out)["best"], engine.requests) == (result["best"], [])


def test_the_dry_run_forecasts_it(script, optimize, monkeypatch):
    engine = script()
    monkeypatch.setattr(command, "prepare_counter", lambda model, emit, auxiliaries: (model, engine))
    plan = optimize("--max-computed-tokens", 20_000, "--dry-run")
    assert (plan["max_time"], plan["max_computed_tokens"]) == (None, 20_000)
    assert 18_000 < computed(plan["search"]) <= 20_000


def test_too_few_are_refused_with_a_number_that_is_enough(script, see, tickets):
    script()
    ran = see("optimize", tickets, "--max-computed-tokens", 1000, "--instruction", "Route it well. " * 200)
    assert (ran.status, "--max-computed-tokens is too low" in ran.err) == (2, True)


def test_a_continued_run_with_it_drops_the_earlier_limits(script, optimize):
    script()
    optimize("--max-tokens", 20_000, folder="first")
    optimize("--from", "first", "--max-computed-tokens", 3000)
    search = json.loads(Path("run/manifest.json").read_text())["search"]
    assert (search["max_tokens"], search["max_computed_tokens"]) == (None, 3000)


def test_a_cache_that_holds_only_one_context_never_takes_it_past_the_limit(script, optimize):
    engine, used = script(context=1024), {}

    def cached(request):
        prefix, now = request.messages[:-1], engine.now * 500
        is_held, used[prefix] = now - used.get(prefix, -2000) < 2000, now
        return is_held * (engine.count(request) - 8)

    engine._cached = cached
    assert computed(optimize("--max-computed-tokens", 15_000)["usage"]) <= 15_000
