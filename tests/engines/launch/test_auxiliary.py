"""Proposers on real engines: infilling layouts, and models that are loaded in turn."""

from contextlib import closing
from dataclasses import replace

import pytest
from tiny import save_tiny_base_model, save_tiny_model

from see_local.core.events import Activity, ignore
from see_local.core.settings import ModelSettings
from see_local.engines.launch import prepare
from see_local.engines.text.chat import FILL_IN_THE_MIDDLE, GLM
from see_local.models.aliases import find_model
from see_local.program import Message, Request


def fetch(name):
    return prepare.prepare_auxiliary(str(name), find_model(str(name)), ModelSettings(dtype="float32"), ignore)


@pytest.mark.parametrize("markers", [GLM, *FILL_IN_THE_MIDDLE], ids=lambda markers: markers.gap)
def test_an_infilling_model_reads_its_own_layout(markers, tmp_path):
    proposer = fetch(save_tiny_base_model(tmp_path, filter(None, markers)))
    form = proposer.counter.chat
    tokens = form.encode(Request((), blank=(f"Quoting {markers.gap}: ", " and so on")))
    assert proposer.info.kind == "infill"
    assert form.tokenizer.decode(tokens) == (
        f"<s>{markers.opening or ''}Quoting {markers.gap}:{markers.gap} and so on{markers.cue}"
    )
    assert tokens.count(form.tokenizer.convert_tokens_to_ids(markers.gap)) == 1


def test_a_batch_of_unequal_texts_is_continued_as_each_would_be_alone(tmp_path):
    proposer = fetch(save_tiny_base_model(tmp_path))
    requests = [Request((), max_tokens=4 + n % 2, blank=("Send the ticket. " * n, "")) for n in range(1, 6)]
    assert proposer.info.kind == "completion"
    with closing(proposer.load()) as engine:
        assert engine.generate(requests) == [engine.generate([request])[0] for request in requests]


def test_t5_fills_the_blank_from_both_sides():
    proposer = fetch("google-t5/t5-small")
    blanks = [("Thank you very", "for your help."), ("The United States of", "is a large country.")]
    with closing(proposer.load()) as engine:
        replies = engine.generate([Request((), blank=blank) for blank in blanks])
    assert (proposer.info.kind, proposer.info.context) == ("infill", 512)
    assert [(reply.text.strip(), reply.finish) for reply in replies] == [
        ("much", "stop"),
        ("America", "stop"),
    ]


@pytest.mark.parametrize("engine", ["torch", pytest.param("vllm", marks=pytest.mark.vllm)])
def test_a_proposer_stays_beside_the_task_model_or_else_they_take_turns(engine, tmp_path, monkeypatch):
    task, beside, large = (
        str(save_tiny_model(tmp_path / name, template))
        for name, template in [
            ("task", "llama"),
            ("beside", "llama with a date"),
            ("large", "llama with a date"),
        ]
    )
    free, events = [2**40], []
    monkeypatch.setattr(prepare, "free_bytes", lambda device: free[0])
    launch = prepare.prepare(ModelSettings(model=task, engine=engine), ignore, [beside, large, task])
    own = Request((Message("user", "Help."),), max_tokens=6)
    with launch.start(tmp_path / "log", events.append) as router:
        first = router.generate([replace(own, model=beside), own])
        free[0] = 0
        second = [router.generate([request])[0] for request in (replace(own, model=large), own)]
    assert [reply.text for reply in first] == [reply.text for reply in second]
    assert first[0].text != first[1].text
    loads = [event.label for event in events if isinstance(event, Activity) and event.label]
    assert loads == [f"Loading {name}" for name in (task, beside, large, "the task model again")]


def test_a_whole_run_with_t5_as_the_proposer(optimize, tmp_path):
    model = save_tiny_model(tmp_path / "model", "llama")
    flags = ["--method", "ape", "--template", "reverse", "--proposer", "google-t5/t5-small", "--proposals", 8]
    result = optimize(
        *flags, "--model", model, "--engine", "torch", "--max-examples", 0, "--max-tokens", 40_000
    )
    assert result["operators"][0].items() >= {"operator": "reverse", "proposed": 8}.items()
    assert result["operators"][0]["usable"] + sum(result["discarded"].values()) >= 8
