"""The replay bench, on made-up recordings whose best candidate is known."""

import numpy as np
import pytest
from scripted import ScriptedEngine, load

from benchmarks.replay.recordings import CANDIDATES, FOLDER, TASKS, Recording, record
from benchmarks.replay.rules import RULES
from benchmarks.replay.trials import REFERENCE, Trial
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
    trial = Trial(made_up(), seed=0, budget=20_000, fits_bias=False)
    assert RULES[rule](trial) == BEST
    assert 0 <= trial.left == 20_000 - (200 * (trial.seen > 0) + 20 * trial.seen).sum()


@pytest.mark.parametrize("rule", SEARCHES)
def test_no_held_out_result_reaches_a_rule(rule):
    recording, hidden = made_up(), made_up()
    trials = [Trial(each, seed=1, budget=6000, fits_bias=True) for each in (recording, hidden)]
    hidden.logprobs[:, trials[1]._held_out] = hidden.scores[:, trials[1]._held_out] = np.nan
    assert RULES[rule](trials[0]) == RULES[rule](trials[1])
    assert trials[0].left == trials[1].left


def test_the_bias_corrects_a_favoured_label():
    trials = [Trial(made_up(favour=3), 0, 5000, fits_bias) for fits_bias in (False, True)]
    plain, corrected = (trial.held_out_score(RULES["The reference"](trial)) for trial in trials)
    assert corrected > plain + 0.15


def test_a_recording_has_every_candidate_on_the_dev_rows_alone(tickets):
    task, engine = load(tickets), ScriptedEngine()
    recording = record(task, engine)
    assert recording.logprobs.shape == (CANDIDATES, len(task.dev), 4)
    assert recording.shown[REFERENCE].all()
    assert {request.messages[-1].content for request in engine.requests} == {row.text for row in task.dev}


def test_the_stored_recordings_open():
    assert {path.stem for path in FOLDER.iterdir()} == set(TASKS)
    assert {len(Recording.read(task).scores) for task in TASKS} == {CANDIDATES}
