"""`--dry-run`."""

import json
from pathlib import Path

import pytest
from scripted import writer
from tiny import save_tiny_model

from see_local.commands import optimize as command

APE = ["--method", "ape", "--max-time", "1h", "--resample-rounds", 1]


def tokens(work):
    return work["prompt_tokens"] + work["output_tokens"]


@pytest.mark.parametrize(
    "flags",
    [
        APE,
        [*APE, "--filter", "ucb"],
        [*APE, "--filter", "none", "--proposals", 10],
        [*APE, "--score", "logprob"],
        ["--method", "ape", "--max-tokens", 50_000, "--resample-rounds", 0],
        ["--no-extensions", "--max-tokens", 40_000, "--max-examples", 0],
        ["--max-tokens", 200_000, "--max-examples", 8],
    ],
    ids=lambda flags: " ".join(map(str, flags)),
)
def test_the_forecast_is_close_to_what_the_search_then_does(script, optimize, monkeypatch, flags):
    """The forecast assumes proposals of about 16 words that bring no gain, so this model writes such."""
    engine = script(write=lambda request: writer(request).replace("carefully", "soon") + " and so on" * 3)
    monkeypatch.setattr(command, "prepare_counter", lambda model, emit, auxiliaries: (model, engine))
    plan = optimize(*flags, "--dry-run")
    assert engine.requests == []
    result = optimize(*flags)
    assert [phase["name"] for phase in plan["phases"]] == result["phases"]
    assert tokens(plan["search"]) == pytest.approx(tokens(result["usage"]), rel=0.1)
    # In cycles, the calls that the tokens buy depend on how long the prompts are that happen to lead.
    calls = pytest.approx(len(engine.requests), rel=0.2 if plan["repeats"] else 0.1)
    assert plan["search"]["calls"] + plan["test"]["calls"] == calls


@pytest.mark.parametrize("flags", [[], ["--method", "ape"], ["--method", "ape", "--chain-of-thought"]])
def test_it_needs_no_weights_keeps_to_a_token_limit_and_writes_nothing(see, tickets, flags):
    command = ["optimize", tickets, "--model", "nobody/nothing", "--dry-run", "--max-tokens", 100_000, *flags]
    plan = json.loads(see(*command, "--json").out)
    assert 40_000 < tokens(plan["search"]) <= 100_000
    assert all(phase["calls"] for phase in plan["phases"][:2])
    ran = see(*command)
    assert "four characters" in ran.err
    assert f"{plan['search']['prompt_tokens']:,}" in ran.out
    assert list(Path().iterdir()) == [tickets]


def test_it_counts_a_judges_calls_and_never_runs_the_users_metric(see, tickets):
    def calls(*flags):
        ran = see(
            "optimize", tickets, "--model", "nobody/nothing", "--dry-run", "--json", "--no-extensions", *flags
        )
        return json.loads(ran.out)["test"]["calls"]

    Path("rubric.txt").write_text("Be right.")
    Path("mine.py").write_text("raise SystemExit")
    assert (
        calls("--metric", "judge", "--rubric", "rubric.txt") > calls("--metric", "mine.py:score") == calls()
    )


def test_a_model_that_is_here_lends_its_tokenizer_and_its_weights_are_not_read(see, tickets, tmp_path):
    model = save_tiny_model(tmp_path / "model", "llama")
    (model / "model.safetensors").write_text("not weights")
    ran = see("optimize", tickets, "--model", model, "--dry-run")
    assert (ran.status, "four characters" in ran.err) == (0, False)
    assert all(phase in ran.out for phase in ("Initialise", "Feedback", "Fusion", "Semantic", "Test pass"))
