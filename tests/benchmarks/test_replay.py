"""The replay bench, on made-up recordings whose best candidate is known."""

import numpy as np
import pytest
from scripted import ScriptedEngine, load

from benchmarks.replay.compare import measure
from benchmarks.replay.recordings import CANDIDATES, FOLDER, TASKS, Recording, record
from benchmarks.replay.rules import RULES
from benchmarks.replay.trials import REFERENCE
from see_local.program.retrieval.bank import log_softmax

BEST, SEARCHES = 5, list(RULES)[2:]


def made_up(favour=0):
    rng, answers = np.random.default_rng(0), np.arange(100) % 4
    skill = np.where(np.arange(8) == BEST, 4, 1)[:, None, None]
    logprobs = log_softmax(rng.normal(size=(8, 100, 4)) + skill * np.eye(4)[answers] + [favour, 0, 0, 0])
    scores = (logprobs.argmax(2) == answers).astype(float)
    return Recording(scores, logprobs, answers, np.ones((8, 10)), np.full(8, 200.0), np.full(8, 20.0))


@pytest.mark.parametrize("rule", SEARCHES)
def test_a_rule_finds_a_candidate_that_is_clearly_best_and_pays_for_what_it_reads(rule):
    trial = RULES[rule].trial(made_up(), seed=0, tokens=20_000)
    assert RULES[rule].winner(trial) == BEST
    assert 0 <= trial.left == 20_000 - sum(200 + 20 * len(own) for own in trial.cells.values() if own)


@pytest.mark.parametrize("rule", SEARCHES)
def test_no_held_out_result_reaches_a_rule(rule):
    recording, hidden = made_up(), made_up()
    held_out = RULES[rule].trial(recording, seed=1, tokens=0).held_out
    hidden.logprobs[:, held_out], hidden.scores[:, held_out] = [0, -9, -9, -9], 0
    trials = [RULES[rule].trial(each, seed=1, tokens=9000) for each in (recording, hidden)]
    assert RULES[rule].winner(trials[0]) == RULES[rule].winner(trials[1])
    assert trials[0].cells == trials[1].cells


def test_a_tie_goes_to_the_candidate_with_fewer_examples():
    recording = made_up()
    recording.scores[:], recording.logprobs[:] = recording.scores[BEST], recording.logprobs[BEST]
    recording.shown[1:, 5:] = 0
    recording.prompt_tokens[REFERENCE] = 400
    rule = RULES["The default"]
    assert rule.winner(rule.trial(recording, seed=0, tokens=20_000)) != REFERENCE


def test_the_bias_corrects_a_favoured_label():
    plain, corrected = (measure(rule, made_up(favour=3), 3, 9000)[0] for rule in list(RULES.values())[:2])
    assert corrected > plain + 15


def test_a_recording_has_every_candidate_on_the_dev_rows_alone(tickets):
    task, engine = load(tickets), ScriptedEngine()
    recording = record(task, engine)
    assert recording.logprobs.shape == (CANDIDATES, len(task.dev), 4)
    assert recording.shown[REFERENCE].all()
    assert {request.messages[-1].content for request in engine.requests} == {row.text for row in task.dev}


def test_the_stored_recordings_open():
    assert {path.stem for path in FOLDER.iterdir()} == set(TASKS)
    assert {len(Recording.read(task).scores) for task in TASKS} == {CANDIDATES}
