"""What must hold of any input: splits, rendering, metrics and the journal."""

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scripted import ScriptedEngine

from see_local.core.events import ignore
from see_local.core.settings import duration
from see_local.data.families import with_families
from see_local.data.splits import split_off_test, stratified
from see_local.engines.middleware.journal import Journal, JournaledEngine
from see_local.program import Constraint, Message, Prompt, Request, Row
from see_local.program.prompts import markup
from see_local.program.reading.extraction import extract
from see_local.scoring.metrics import metric_for
from see_local.scoring.metrics.base import METRICS, RowMetric

quick = settings(max_examples=60)
MARKS = ["{{", "}}", "input", "\\", "\n", " ", "Answer:", "</think>", "-1.5", "(B)", ",", "é"]
TEXT = st.lists(st.sampled_from(MARKS) | st.text(max_size=3), max_size=8).map("".join)
SMALL = st.integers(0, 30).map(str)


def row(text, answer="yes", group=""):
    return Row((("input", text),), (answer,), group=group)


ROWS = st.lists(st.builds(row, SMALL, st.sampled_from("abc"), st.just("") | SMALL), min_size=1, max_size=40)


@quick
@given(ROWS, st.integers(0, 9))
def test_a_split_loses_no_row_and_shares_no_input_or_group(rows, seed):
    left, taken = split_off_test(rows := with_families(rows), seed)
    assert sorted(map(id, left + taken)) == sorted(map(id, rows))
    assert not {row.input_key for row in left} & {row.input_key for row in taken}
    assert {row.group for row in left} & {row.group for row in taken} <= {""}
    assert (left, taken) == split_off_test(rows, seed)


@quick
@given(ROWS, st.integers(0, 9))
def test_every_prefix_of_a_stratified_order_has_about_the_whole_mix(rows, seed):
    order = [row.answer for row in stratified(rows, random.Random(seed))]
    for size in range(len(order)):
        assert all(
            abs(order[:size].count(label) - size * order.count(label) / len(order)) < 3 for label in "abc"
        )


PROMPTS = st.builds(
    Prompt,
    TEXT,
    st.lists(st.builds(row, TEXT), max_size=3).map(tuple),
    st.sampled_from(["", "Answer:"]),
    st.sampled_from(["turns", "message"]),
    st.sampled_from(["", "\n\nText: {{input}}\nGo."]),
)


@quick
@given(PROMPTS, TEXT, TEXT)
def test_rendering_keeps_text_as_it_is_and_the_row_last(prompt, text, other):
    messages, others = prompt.messages(row(text)), prompt.messages(row(other))
    whole = "".join(message.content for message in messages)
    assert all(part in whole for part in (prompt.instruction, *(example.text for example in prompt.examples)))
    assert text in messages[-1].content[prompt.lead :]
    assert (messages[:-1], messages[-1].content[: prompt.lead]) == (
        others[:-1],
        others[-1].content[: prompt.lead],
    )
    assert Prompt.from_json(json.loads(json.dumps(prompt.to_json()))).messages(row(text)) == messages


@quick
@given(TEXT)
def test_escaped_text_has_no_fields_and_fills_to_itself(text):
    assert markup.fields_in(markup.escape(text)) == ()
    assert markup.unescape(markup.escape(text)) == text


@pytest.mark.parametrize(
    "name",
    [name for name, metric in METRICS.items() if isinstance(metric, RowMetric) and "induction" not in name],
)
@quick
@given(TEXT, TEXT)
def test_a_score_lies_from_0_to_1_and_another_accepted_answer_never_lowers_it(name, reply, gold):
    metric = metric_for(name)
    if answer := extract(reply, metric.extraction):
        alone, either = (metric.grade_row(Row((), golds), answer).score for golds in ((gold,), (gold, "7")))
        assert 0 <= alone <= either <= 1


KEYS = st.sampled_from("abc")
OBJECTS = st.dictionaries(
    KEYS, st.recursive(SMALL | st.booleans(), lambda x: st.lists(x) | st.dictionaries(KEYS, x), max_leaves=5)
)


@quick
@given(OBJECTS, OBJECTS)
def test_a_json_answer_scores_1_in_any_key_order_and_no_other_scores_more(gold, other):
    def score(value, **layout):
        return metric_for("json").grade_row(row("", json.dumps(gold)), json.dumps(value, **layout)).score

    assert 0 <= score(other) <= score(gold, sort_keys=True, indent=1) == 1


REQUESTS = st.builds(
    Request,
    st.lists(
        st.builds(Message, st.sampled_from(["user", "system"]), st.sampled_from(["", "a", "é"])), max_size=2
    ).map(tuple),
    st.sampled_from(["", "a"]),
    st.sampled_from([1, 2]),
    seed=st.integers(0, 1),
    constraint=st.sampled_from([None, Constraint("choice", '["a"]')]),
)


@quick
@given(st.lists(st.lists(REQUESTS, max_size=20), max_size=4), st.integers(0, 30))
def test_the_journal_gives_each_request_its_own_reply_once_across_a_failure(batches, failing_after):
    engine, journal = ScriptedEngine(repr), Journal(":memory:")
    engine.fail_after(failing_after, OSError())
    for batch in batches:
        try:
            replies = JournaledEngine(engine, journal, ignore).generate(batch)
        except OSError:
            engine.before_step = lambda: None
            replies = JournaledEngine(engine, journal, ignore).generate(batch)
        assert [reply.text for reply in replies] == list(map(repr, batch))
    assert len(engine.requests) == len({request for batch in batches for request in batch})


def test_a_time_too_long_to_be_a_number_is_refused():
    with pytest.raises(ValueError, match="not a length of time"):
        duration("1" * 400)


def test_long_runs_of_space_are_read_like_short_ones():
    """A pattern that backtracks through them would take hours."""
    assert markup.fields_in("{{a" + " " * 10**6 + "b {{ c d }}") == ("c d",)
    assert metric_for("set").grade_row(Row((), ("b" + "\n " * 500_000 + "a",)), "a, b").score == 1
