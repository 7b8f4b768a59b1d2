"""Records each candidate's result on each dev row of a task, and reads such a recording.

    python -m benchmarks.replay.recordings --out DIR [--model M] [--tasks TASK...]

The first candidate is the reference. The others are random sets of train rows that cover the labels, in four
sizes. Every other one leaves out any list of labels in the instruction. No test row is used, and a recording
holds no text.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from random import Random
from statistics import fmean
from typing import NamedTuple

import numpy as np

from benchmarks.quality.suite import GENERAL, load
from see_local.core.events import ignore
from see_local.core.settings import ModelSettings
from see_local.core.task import Task
from see_local.data.splits import covering_order
from see_local.engines import Engine
from see_local.engines.launch.prepare import prepare_local
from see_local.program import MAIN, Decoding, Prompt, Static, normalize
from see_local.program.retrieval.bank import Floats, Integers
from see_local.scoring import Evaluator, Grading
from see_local.search.budget.sizer import NO_ROW
from see_local.search.moves.formats import without_list

FOLDER = Path(__file__).with_name("recorded")
TASKS = ("banking10", "help-desk", "sentiment", "sports_understanding", "larger_animal")
CANDIDATES, SIZES = 41, (10, 20, 30, 40)


class Recording(NamedTuple):
    """Each array's first axis is the candidate, unless it says otherwise."""

    scores: Floats  # On each row. With labels, that of the likeliest.
    logprobs: Floats  # Of each label on each row. Without labels, the last axis is empty.
    answers: Integers  # Each row's label.
    shown: Integers  # Whether each train row is among its examples.
    prompt_tokens: Floats
    row_tokens: Floats  # Computed for a row and its reply, on average.

    @classmethod
    def read(cls, task: str) -> "Recording":
        with np.load(FOLDER / f"{task}.npz") as stored:
            arrays = {name: stored[name] for name in cls._fields}
        return cls(**arrays | {"logprobs": arrays["logprobs"].astype(float)})


def candidates(task: Task, decoding: Decoding) -> list[Static]:
    rng, start = Random(0), Prompt.written(task.instruction)
    prompts = [replace(start, examples=tuple(rng.sample(task.train, len(task.train))))]
    for number in range(1, CANDIDATES):
        rows = covering_order(task.train, rng)
        prompt = start.reworded(without_list(start.wording, decoding.labels)) if number % 2 else start
        prompts.append(replace(prompt, examples=tuple(rows[: SIZES[number // 2 % len(SIZES)]])))
    return [Static.of(prompt, decoding) for prompt in prompts]


def record(task: Task, engine: Engine) -> Recording:
    metric, decoding = Grading.infer(task, engine, None)
    programs, rows, evaluator = candidates(task, decoding), task.dev, Evaluator(engine, metric)
    labels, answers = [normalize(choice) for choice in decoding.choices], np.zeros(len(rows), int)
    if labels:
        spelled = tuple(decoding.reply_lead + choice for choice in decoding.choices)
        requests = [
            replace(each.requests(row)[0], constraint=None, labels=spelled)
            for each in programs
            for row in rows
        ]
        replies, answers = (
            engine.generate(requests),
            np.array([labels.index(normalize(row.answer)) for row in rows]),
        )
    else:
        evaluator.run(programs, rows)
        replies = [evaluator.cells[each][row].prediction.reply for each in programs for row in rows]
    logprobs = np.array([reply.logprobs for reply in replies], np.float16).reshape(
        len(programs), len(rows), len(labels)
    )
    scores = (
        logprobs.argmax(2) == answers
        if labels
        else np.array([evaluator.vector(each, rows) for each in programs])
    )
    prompt_tokens = np.array([engine.count(each.requests(NO_ROW)[0]) for each in programs], float)
    computed = np.array([reply.usage.computed for reply in replies]).reshape(len(programs), -1)
    row_tokens = np.array([fmean(np.sort(own)[:-1]) for own in computed])  # One row pays for the prompt.
    shown = np.array([[row in each.prompts[MAIN].examples for row in task.train] for each in programs])
    return Recording(scores.astype(float), logprobs, answers, shown, prompt_tokens, row_tokens)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, required=True, help="a folder for the tasks' rows")
    parser.add_argument("--model", default="smollm2-360m")
    parser.add_argument(
        "--tasks", nargs="+", choices=[n for n in GENERAL if not GENERAL[n].set_aside], default=TASKS
    )
    arguments = parser.parse_args()
    engine = prepare_local(ModelSettings(model=arguments.model), ignore).load_here()
    FOLDER.mkdir(exist_ok=True)
    for name in arguments.tasks:
        recording = record(load(name, arguments.out / "tasks"), engine)
        np.savez_compressed(FOLDER / f"{name}.npz", **recording._asdict())
        reference, *others = recording.scores.mean(1)
        print(f"{name}: the reference scores {reference:.2f}, and a random set {fmean(others):.2f}")


if __name__ == "__main__":
    main()
