"""A search's sizes follow its budget, and one that stops early says why."""

from collections import Counter

from scripted import answer, candidates


def test_a_fast_engine_gets_wide_rounds_and_says_why_it_stopped_early(script, see, tickets):
    script(lambda request: answer(request, right=True), speed=4_000)
    ran = see("optimize", tickets, "--run-dir", "run", "--max-time", 80, "--max-examples", 8)
    rounds = Counter(each["seconds"] for each in candidates())  # A round's candidates enter together.
    assert max(rounds.values()) > 16
    assert "of its budget, because a prompt got every dev row right" in " ".join(ran.out.split())


def test_a_search_whose_proposals_were_all_discarded_has_not_converged(searched):
    search = searched(write=lambda request: "Sure, I can help with that.", extensions=False, max_tokens=10**6)
    assert (search.stop_reason, search.budget.spent < 0.5) == ("no_usable_proposal", True)


def test_the_dev_rows_grow_as_soon_as_the_best_prompt_gets_them_all_right(searched):
    history = searched(lambda request: answer(request, right=True), max_tokens=20_000).ledger.history
    assert history[1].dev_rows >= 2 * history[0].dev_rows
