"""Turns each public set's own files into rows. A converter is given a task's name and a way to read files."""

import csv
import io
import json
import random
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from see_local.data.public import bfcl_rows

Read = Callable[[str], str]
Pair = tuple[str, list[str]]  # An input, and its accepted answers.

FURTHER_ANSWERS = ("other_rhymes", "possible_translations", "possible_outputs", "all_common_concepts")


class Converted(NamedTuple):
    files: Mapping[str, Sequence[Pair | dict[str, Any]]]  # By their key in the task file.
    instruction: str | None = None


def induction(task: str, read: Read) -> Converted:
    """The starting prompt is the last of the instructions that the authors' annotators wrote."""
    files = {
        split: [
            pair
            for example in json.loads(read(f"{folder}/{task}.json"))["examples"].values()
            if (pair := _induction_pair(task, example))[1]
        ]
        for split, folder in (("train", "induce"), ("test", "execute"))
    }
    return Converted(files, json.loads(read(f"annotations/{task}.json"))["annotations"][-1])


def _induction_pair(task: str, example: dict[str, Any]) -> Pair:
    if task == "cause_and_effect":
        first, second = random.Random(example["cause"]).sample([example["cause"], example["effect"]], 2)
        return f"Sentence 1: {first} Sentence 2: {second}", [example["cause"]]
    if task == "common_concept":
        example = example | {"input": ", ".join(example["items"]), "output": example["concept"]}
    answers = [example["output"], *(answer for key in FURTHER_ANSWERS for answer in example.get(key, ()))]
    if task == "sentence_similarity":
        answers.append(example["output"].partition(" - ")[0])  # The rating's number alone is accepted too.
    if task == "rhymes":
        answers = [answer for answer in answers if answer != example["input"]]  # Else an echo would score.
    return example["input"], list(dict.fromkeys(answers))


def bbh(task: str, read: Read) -> Converted:
    """Three rows are left out: their target is no option's letter."""
    examples = json.loads(read(f"{task}.json"))["examples"]
    letter = re.compile(r"\([A-Z]\)")
    if letter.fullmatch(examples[0]["target"]):
        examples = [example for example in examples if letter.fullmatch(example["target"])]
    return Converted({"data": [(example["input"], [example["target"]]) for example in examples]})


def gsm8k(task: str, read: Read) -> Converted:
    problems = map(json.loads, io.StringIO(read("test.jsonl")))
    pairs = [(p["question"], [p["answer"].rpartition("####")[2].strip().replace(",", "")]) for p in problems]
    return Converted({"data": pairs})


def banking77(task: str, read: Read) -> Converted:
    def pairs(split: str) -> list[Pair]:
        rows = csv.DictReader(io.StringIO(read(f"{split}.csv"), newline=""))
        return [(row["text"], [row["category"]]) for row in rows]

    return Converted({"train": pairs("train"), "test": pairs("test")})


def bfcl(task: str, read: Read) -> Converted:
    """Requests with several tools to choose from, mixed with those that no tool suits."""
    answers = map(json.loads, io.StringIO(read("possible_answer/BFCL_v4_multiple.json")))
    calls = {each["id"]: list(map(bfcl_rows.call, each["ground_truth"])) for each in answers}
    rows = [
        {
            "id": each["id"],
            "input": each["question"][0][-1]["content"],
            "tools": list(map(bfcl_rows.tool, each["function"])),
            "output": calls.get(each["id"], []),
        }
        for name in ("multiple", "irrelevance")
        for each in map(json.loads, io.StringIO(read(f"BFCL_v4_{name}.json")))
    ]
    return Converted({"data": rows}, "You are a helpful assistant. Use the tools to answer the user.")


CONVERTERS = {
    "instruction-induction": induction,
    "bbh": bbh,
    "gsm8k": gsm8k,
    "banking77": banking77,
    "bfcl": bfcl,
}
