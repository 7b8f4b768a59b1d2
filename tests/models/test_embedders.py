"""Choosing, pulling and running an embedder."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from see_local.bundle.writing import copy_models
from see_local.core.events import ignore
from see_local.core.settings import ModelSettings
from see_local.models import embedders, weights
from see_local.models.aliases import find_model
from see_local.models.embedders import LARGE, MULTILINGUAL, SMALL, default_embedder, is_english
from see_local.models.hardware import Hardware
from see_local.models.weights import verify
from see_local.program.retrieval.embedder import Embedder

ENGLISH = ["Where is my card? I ordered it a week ago.", "I can't log in to the app"]
OTHERS = {
    "German": "Wo ist meine Karte? Ich habe sie vor einer Woche bestellt.",
    "Dutch": "Waar is mijn kaart? Ik heb hem een week geleden besteld.",
    "Indonesian": "Di mana kartu saya? Saya memesannya seminggu yang lalu.",
    "Japanese": "カードはどこですか。",
}


@pytest.fixture
def machine(monkeypatch):
    """Sets which embedders are on the machine, and whether it has a GPU."""

    def have(*names, device="cpu"):
        present = {find_model(name).hub_id for name in names}
        for module in (embedders, weights):
            monkeypatch.setattr(
                module, "local_weights", lambda model: Path("here") if model.hub_id in present else None
            )
        monkeypatch.setattr(embedders, "detect_hardware", lambda: Hardware(device, device, 24, "float32"))

    return have


@pytest.mark.parametrize("language", OTHERS)
def test_other_languages_are_told_from_english(language):
    assert (is_english(ENGLISH), is_english([OTHERS[language]])) == (True, False)


@pytest.mark.parametrize(
    ("texts", "device", "chosen"),
    [
        (ENGLISH, "cpu", LARGE),
        (ENGLISH * 5000, "cpu", SMALL),
        (ENGLISH * 5000, "cuda", LARGE),
        ([OTHERS["German"]], "cuda", MULTILINGUAL),
    ],
)
def test_the_default_suits_the_rows_and_the_hardware(machine, texts, device, chosen):
    machine(SMALL, LARGE, MULTILINGUAL, device=device)
    assert default_embedder(texts, ModelSettings(), ignore).name == chosen


def test_offline_the_next_best_that_is_here_is_taken(machine):
    machine(SMALL)
    notes = []
    assert default_embedder(ENGLISH, ModelSettings(offline=True), notes.append).name == SMALL
    assert f"{LARGE} can't be downloaded" in notes[0].text


def test_a_missing_embedder_is_reported_before_anything_starts(machine, script, see, worded):
    machine()
    engine, ran = script(), see("optimize", worded, "--adaptive", "--offline", "--run-dir", "run")
    assert (ran.status, engine.requests, Path("run").exists()) == (2, [], False)
    assert all(remedy in ran.err for remedy in (f"see-local models pull {LARGE}", "--embedder none"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--embedder", "llama3-8b"], "is not an embedder"), (["--model", SMALL], "is an embedder")],
)
def test_one_kind_of_model_is_refused_as_the_other(see, worded, flags, message):
    ran = see("optimize", worded, *flags)
    assert (ran.status, message in ran.err) == (2, True)


def test_an_embedder_is_verified_and_bundled_with_its_pooling(real_embedder):
    copy_models([SMALL], Path(), False, ignore)
    copy = Path("models", find_model(SMALL).hub_id)
    assert verify(copy).files[weights.POOLING] == verify(real_embedder).files[weights.POOLING] == "ok"
    assert "embedder = true" in Path("models.toml").read_text()
    (copy / weights.POOLING).write_text("{}")
    assert verify(copy).state == "changed"


def test_an_embedder_follows_its_own_pooling_and_prefix(real_embedder):
    texts = ["Short", "A much longer text, which the short one is padded to match"]
    mean, copy = Embedder(real_embedder), shutil.copytree(real_embedder, Path("copy"))
    assert mean(texts)[0] == pytest.approx(mean(texts[:1])[0], abs=1e-5)
    assert np.linalg.norm(mean(texts), axis=1) == pytest.approx([1, 1])
    (copy / "config_sentence_transformers.json").write_text(json.dumps({"prompts": {"query": "query: "}}))
    assert Embedder(copy)(["Short"]) == pytest.approx(mean(["query: Short"]), abs=1e-5)
    (copy / weights.POOLING).write_text(json.dumps({"pooling_mode_cls_token": True}))
    assert Embedder(copy)(["Short"])[0] @ mean(["query: Short"])[0] < 0.95


def test_a_run_takes_a_moved_copy_of_its_embedder_and_no_other(real_embedder, script, optimize, see, worded):
    script()
    shutil.copytree(real_embedder, "first")
    result = optimize("--adaptive", "--embedder", "first", "--max-tokens", 20_000, task=worded)
    assert result["classifier"]["embedder"] == str(Path("first").resolve())
    Path("first").rename("moved")
    assert see("eval", "run").status == see("eval", "run", "--embedder", "none").status == 2
    assert (
        json.loads(see("eval", "run", "--embedder", "moved", "--json").out)["score"] == result["best"]["test"]
    )
