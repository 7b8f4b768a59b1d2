"""An example application that knows nothing of see-local. It answers a customer from an order's record."""

import os
from pathlib import Path

from jinja2 import Environment, FileSystemLoader
from openai import OpenAI
from tools import find

client = OpenAI()
prompts = Environment(loader=FileSystemLoader(Path(__file__).with_name("prompts")))


def ask(prompt: str, **fields: str) -> str:
    messages = [{"role": "user", "content": prompts.get_template(prompt).render(fields)}]
    model = os.environ.get("MODEL", "local")
    reply = client.chat.completions.create(model=model, messages=messages, temperature=0, max_tokens=24)
    return reply.choices[0].message.content.strip()


def answer(message: str) -> str:
    record = find({"key": ask("key.j2", message=message)})
    return ask("answer.j2", record=record, message=message)
