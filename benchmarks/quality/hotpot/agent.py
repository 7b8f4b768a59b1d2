"""Answers a question from the passages in passages.json, which it searches for up to two times."""

import json
import math
import re
from collections import Counter, defaultdict
from pathlib import Path

from jinja2 import Environment, FileSystemLoader
from openai import OpenAI

HERE, SEARCHES, FOUND, CHARACTERS = Path(__file__).parent, 2, 2, 400
PASSAGES: dict[str, str] = json.loads((HERE / "passages.json").read_bytes())
INDEX: dict[str, dict[str, int]] = defaultdict(dict)
for title, text in PASSAGES.items():
    for word, count in Counter(re.findall(r"\w+", f"{title} {title} {text}".lower())).items():
        INDEX[word][title] = count

client, prompts = OpenAI(), Environment(loader=FileSystemLoader(HERE / "prompts"))


def search(query: str, known: list[str]) -> list[str]:
    scores: dict[str, float] = defaultdict(float)
    for word in dict.fromkeys(re.findall(r"\w+", query.lower())):
        for title, count in INDEX.get(word, {}).items():
            scores[title] += math.log(len(PASSAGES) / len(INDEX[word])) * count / (count + 1.2)
    return [title for title in sorted(scores, key=lambda each: -scores[each]) if title not in known][:FOUND]


def ask(prompt: str, question: str, titles: list[str]) -> str:
    notes = [f"{title}: {PASSAGES[title][:CHARACTERS]}" for title in titles]
    text = prompts.get_template(prompt).render(question=question, notes=notes)
    reply = client.chat.completions.create(
        model="local",
        messages=[{"role": "user", "content": text}],
        temperature=0,
        max_tokens=32,
        extra_body={"chat_template_kwargs": {"enable_thinking": False}},
    )
    return (reply.choices[0].message.content or "").strip()


def answer(question: str) -> str:
    titles: list[str] = []
    for _ in range(SEARCHES):
        query = ask("plan.j2", question, titles)
        if titles and query.upper().startswith("DONE"):
            break
        titles += search(query, titles)
    return ask("answer.j2", question, titles)
