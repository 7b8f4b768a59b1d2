"""The endpoint, as the real `openai` client uses it."""

import json
import threading
import time
from contextlib import closing

import openai
import pydantic
import pytest

from see_local.apps import endpoint
from see_local.apps.endpoint import Endpoint, Events

HI = {"model": "any name", "messages": [{"role": "user", "content": "Hi"}]}
TOOLS = [{"type": "function", "function": {"name": "find", "parameters": {"type": "object"}}}]
CALL = '{"name": "find", "arguments": {"key": 7}}'


class Client(openai.OpenAI):
    """Each call gets the reply `text`, and is kept in `calls`."""

    text, finish, pause = "Hello", "stop", 0

    def serve(self, events):
        self.calls = []
        while call := events.get():
            self.calls.append(call.parts)
            time.sleep(self.pause)
            call.reply.set_result({"text": self.text, "finish": self.finish, "tokens": (3, 2)})


@pytest.fixture
def client():
    with closing(Endpoint()) as server, Client(base_url=server.url, api_key="right", max_retries=0) as client:
        events = server.workers["right"] = Events()
        threading.Thread(target=client.serve, args=[events]).start()
        yield client
        events.put(None)


def test_a_completion_has_its_text_and_usage_and_keeps_the_clients_options(client):
    reply = client.chat.completions.create(**HI, temperature=0, max_completion_tokens=9, stop="\n")
    assert (reply.choices[0].message.content, reply.model, reply.usage.total_tokens) == (
        "Hello",
        "any name",
        5,
    )
    assert [client.calls[0][key] for key in ("temperature", "max_tokens", "stop")] == [0, 9, ["\n"]]
    assert (client.base_url.host, len(client.models.list().data)) == ("127.0.0.1", 1)


@pytest.mark.parametrize("streams", [False, True])
def test_a_call_to_a_tool_comes_back_parsed(client, streams):
    client.text = f"<tool_call>{CALL}</tool_call>"
    if streams:
        with client.chat.completions.stream(
            **HI, tools=TOOLS, stream_options={"include_usage": True}
        ) as stream:
            reply = stream.get_final_completion()
    else:
        reply = client.chat.completions.create(**HI, tools=TOOLS)
    [choice], [call] = reply.choices, reply.choices[0].message.tool_calls
    assert (choice.finish_reason, json.loads(call.function.arguments), reply.usage.prompt_tokens) == (
        "tool_calls",
        {"key": 7},
        3,
    )


def test_a_tools_result_and_a_forced_tool_reach_the_model(client):
    made = {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "find", "arguments": "{}"}}]}
    turns = [*HI["messages"], made, {"role": "tool", "tool_call_id": "1", "content": "Found"}]
    client.chat.completions.create(model="m", messages=turns, tools=TOOLS, tool_choice="required")
    [call] = client.calls
    assert ([role for role, _ in call["messages"]], '"const": "find"' in call["constraint"].text) == (
        ["user", "calls", "tool"],
        True,
    )


def test_a_response_format_constrains_the_reply(client):
    class Part(pydantic.BaseModel):
        name: str

    client.text = '{"name": "brakes"}'
    assert client.chat.completions.parse(**HI, response_format=Part).choices[0].message.parsed == Part(
        name="brakes"
    )
    assert json.loads(client.calls[0]["constraint"].text)["required"] == ["name"]


@pytest.mark.parametrize("streams", [False, True])
def test_a_client_waits_for_a_batch_that_takes_longer_than_its_timeout(client, monkeypatch, streams):
    monkeypatch.setattr(endpoint, "PATIENCE", 0.02)
    client.pause = 1.2
    reply = client.chat.completions.create(**HI, timeout=1, stream=streams)
    assert (next(reply).choices[0].delta if streams else reply.choices[0].message).content == "Hello"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"n": 2}, "`n` is not supported"),
        ({"logprobs": True}, "`logprobs`"),
        ({"messages": []}, "is empty"),
        ({"messages": [3]}, "not a chat completion"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "image_url"),
        (
            {"response_format": {"type": "json_schema", "json_schema": {"schema": {"type": "dict"}}}},
            "constrained",
        ),
    ],
)
def test_what_cannot_be_served_is_refused_by_name(client, options, cause):
    with pytest.raises(openai.BadRequestError, match=cause):
        client.chat.completions.create(**HI | options)


def test_another_key_another_route_and_a_long_request_are_refused(client):
    with pytest.raises(openai.AuthenticationError):
        openai.OpenAI(base_url=client.base_url, api_key="wrong").chat.completions.create(**HI)
    with pytest.raises(openai.NotFoundError, match="not /v1/embeddings"):
        client.embeddings.create(model="m", input="Hi")
    client.text, client.finish = "", "too_long"
    with pytest.raises(openai.BadRequestError, match="maximum context length"):
        client.chat.completions.create(**HI)
