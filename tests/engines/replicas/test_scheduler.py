"""Which replica gets which requests."""

from collections import defaultdict

from hypothesis import given
from hypothesis import strategies as st

from see_local.engines.replicas import Scheduler
from see_local.program import Message, Request


def batch(prompts, rows, length=2000):
    return [
        Request((Message("system", f"{prompt} " + "x" * length), Message("user", f"row {row}")))
        for row in range(rows)
        for prompt in prompts
    ]


def assigned(scheduler, requests, takers, replicas=(0, 1)):
    """The prompts that each replica was assigned, when `takers` come for chunks by turns."""
    scheduler.begin(requests)
    chunks = defaultdict(list)
    for replica in takers * len(requests):
        chunks[replica] += scheduler.assign(replica, set(replicas) - {replica})
    return {
        replica: [requests[place].messages[0].content[0] for place in chunk]
        for replica, chunk in chunks.items()
    }


def test_a_prefix_goes_back_to_the_replica_that_has_it():
    scheduler = Scheduler(16)
    first = assigned(scheduler, batch("abcd", 8), [0, 1])
    second = assigned(scheduler, batch("dcba", 8), [1, 0])
    assert (set(first[0]), set(first[1])) == ({"a", "c"}, {"b", "d"}) == (set(second[0]), set(second[1]))


def test_a_prefix_is_read_twice_only_for_enough_work():
    assert assigned(Scheduler(16), batch("a", 16), [0, 1])[1] == []
    shares = assigned(Scheduler(16), batch("a", 200), [0, 1])
    assert 80 < len(shares[1]) < 120


def test_a_replica_that_lags_loses_its_prefixes():
    scheduler = Scheduler(16)
    assigned(scheduler, batch("a", 8), [0])
    assert assigned(scheduler, batch("a", 8), [1], replicas=[1]) == {1: ["a"] * 8}


@given(st.integers(1, 5), st.integers(1, 40), st.integers(1, 8), st.integers(0, 3000))
def test_every_request_is_dealt_once(prompts, rows, replicas, length):
    scheduler, requests = Scheduler(16), batch(range(prompts), rows, length)
    scheduler.begin(requests)
    places = []
    while chunks := [
        p for one in range(replicas) for p in scheduler.assign(one, set(range(replicas)) - {one})
    ]:
        places += chunks
    assert sorted(places) == list(range(len(requests)))
