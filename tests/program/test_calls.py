"""Tool calls are read in each family's own notation."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from see_local.program.prompts.tools import answer_in, calls_in

CALL = {"name": "maps.route", "arguments": {"to": "Oslo", "stops": [1, 2]}}
ARGUMENTS = '{"to": "Oslo", "stops": [1, 2]}'


@pytest.mark.parametrize(
    "reply",
    [
        f'One moment.\n<tool_call>\n{{"name": "maps.route", "arguments": {ARGUMENTS}}}\n</tool_call>',
        f'<|python_tag|>{{"name": "maps.route", "parameters": {ARGUMENTS}}}',
        f'{{"type": "function", "function": {{"name": "maps.route", "arguments": {ARGUMENTS}}}}}',
        f'[TOOL_CALLS] [{{"name": "maps.route", "arguments": {ARGUMENTS}, "id": "a1b2c3d4e"}}]',
        f"[TOOL_CALLS]maps.route[ARGS]{ARGUMENTS}",
        f"<function=maps.route>{ARGUMENTS}</function>",
        f'```json\n{{"name": "maps.route", "arguments": {ARGUMENTS}}}\n```',
        "[maps.route(to='Oslo', stops=(1, 2))]",
    ],
)
def test_a_call_is_read_in_any_notation(reply):
    assert calls_in(reply) == [CALL]


@pytest.mark.parametrize(
    "reply", ["No tool fits.", 'Use {"a": 1} or {x}.', "[1, 2]", "[f(__import__('os'))]"]
)
def test_other_text_is_no_call_even_if_it_is_cut_off(reply):
    assert answer_in(reply, is_cut_off=True) == (reply, "ok")


@pytest.mark.parametrize(
    "reply",
    [
        '<tool_call>{"name": "a", "arguments": {"b": ',
        '{"name": "a", "parameters": {"b',
        "<tool_call>a()</tool_call>",
    ],
)
def test_a_broken_call_is_not_taken_for_none(reply):
    assert [answer_in(reply, cut) for cut in (False, True)] == [(None, "invalid"), (None, "truncated")]


@given(
    st.lists(st.sampled_from([*'{}[]":,(\0', "name", "arguments", "function", "<function=f>", "f(a=", "1"]))
)
def test_no_reply_raises(pieces):
    assert answer_in("".join(pieces), False)[1] in {"ok", "invalid"}
