"""A search's sizes follow its budget, and one that stops early says why."""

import json
from collections import Counter
from types import SimpleNamespace

import pytest
from scripted import answer, candidates

from see_local.search.pool import Pool
from see_local.search.steps import rounds
from see_local.search.steps.rounds import SizePool


@pytest.mark.parametrize(
    ("programs", "passes", "size"), [(12, 1, 2), (300, 1, 5), (800, 4, 10), (10**6, 16, 20)]
)
def test_rounds_and_the_pool_widen_only_when_the_budget_buys_many_rounds(programs, passes, size):
    pool = Pool(None, None)
    pool.members, pool.rows = [SimpleNamespace(program=None)], range(100)
    budget = SimpleNamespace(rows=lambda program, rows: rows / 100 / programs, prefix=lambda program: 0)
    SizePool(5, programs_each=6, grows=True)(
        SimpleNamespace(pool=pool, budget=budget, best=pool.best, dev=pool.rows)
    )
    assert (pool.passes, pool.size) == (passes, size)


def test_a_fast_engine_gets_wide_rounds_and_says_why_it_stopped_early(script, see, tickets):
    script(lambda request: answer(request, right=True), speed=4_000)
    ran = see("optimize", tickets, "--run-dir", "run", "--max-time", 80, "--max-examples", 8)
    rounds = Counter(each["seconds"] for each in candidates())  # A round's candidates enter together.
    assert max(rounds.values()) > 16
    assert "of its budget, because a prompt got every dev row right" in " ".join(ran.out.split())


def test_with_an_ample_budget_proposals_share_scoring_batches_and_a_resumed_run_repeats_them(
    monkeypatch, script, see, optimize
):
    monkeypatch.setattr(rounds, "FEWEST_ROUNDS", 0.5)
    flags = "--max-time", 30, "--max-examples", 4, "--reasoning", "off"
    engine, purposes = script(), []
    generate = engine.generate
    engine.generate = lambda batch, watch: (
        purposes.append({r.purpose for r in batch}) or generate(batch, watch)
    )
    whole = optimize(*flags, folder="whole")
    assert {"answer", "propose"} in purposes
    script().fail_after(len(engine.requests) // 2, KeyboardInterrupt())
    assert see("optimize", "tickets", "--run-dir", "run", *flags).status
    script()
    assert json.loads(see("resume", "run", "--json").out)["rounds"][:2] == whole["rounds"][:2]


def test_a_search_whose_proposals_were_all_discarded_has_not_converged(searched):
    search = searched(write=lambda request: "Sure, I can help with that.", extensions=False, max_tokens=10**6)
    assert (search.stop_reason, search.budget.spent < 0.5) == ("no_usable_proposal", True)


def test_the_dev_rows_grow_as_soon_as_the_best_prompt_gets_them_all_right(searched):
    history = searched(lambda request: answer(request, right=True), max_tokens=20_000).ledger.history
    assert history[1].dev_rows >= 2 * history[0].dev_rows
