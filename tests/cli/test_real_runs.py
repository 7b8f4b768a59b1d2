"""The whole program, as a process of its own, on real weights."""

import json
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
from tiny import save_tiny_model

PROGRAM = [sys.executable, "-m", "see_local"]
ENGINES = ["torch", pytest.param("vllm", marks=pytest.mark.vllm)]


def run_json(*arguments):
    ran = subprocess.run([*PROGRAM, *map(str, arguments), "--json"], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return json.loads(ran.stdout), ran.stderr


@pytest.fixture
def plurals():
    nouns = (
        "cat dog book tree car house chair table door lamp river cloud stone road bird boat cup hat pen song "
        "apple garden window horse train letter flower bridge island pencil rabbit bottle carpet ladder "
        "planet engine finger basket candle mirror"
    )
    Path("plurals.csv").write_text("input,output\n" + "".join(f"{noun},{noun}s\n" for noun in nouns.split()))
    return "plurals.csv"


@pytest.mark.parametrize("engine", ENGINES)
def test_a_search_that_is_interrupted_and_resumed_finds_a_better_prompt(engine, real_model, plurals):
    flags = ["--model", str(real_model), "--engine", engine, "--offline", "--max-tokens", "20000"]
    command = [*PROGRAM, "optimize", plurals, "--instruction", "Give the plural.", "--run-dir", "run", *flags]
    heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # A background job ignores it.
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=heed_ctrl_c) as process:
        next(line for line in process.stderr if " dev rows, " in line)
        process.send_signal(signal.SIGINT)
        farewell = process.stderr.read()
    assert process.returncode == 130
    assert "see-local resume run" in farewell
    assert "Traceback" not in farewell

    result, progress = run_json("resume", "run")
    usage = result["usage"]
    assert (result["engine"], result["verdict"]) == (engine, "improved")
    assert usage["prompt_tokens"] + usage["output_tokens"] <= 20000
    assert usage["cached_tokens"] > usage["prompt_tokens"] / 2
    assert "INFO" not in progress
    assert ("INFO" in Path("run/engine.log").read_text()) == (engine == "vllm")


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("template", ["llama with a date", "mistral that refuses a system turn"])
def test_llama_and_mistral_run_from_a_folder(engine, template, plurals, tmp_path):
    model = save_tiny_model(tmp_path / "model", template)
    flags = ["--model", model, "--engine", engine, "--instruction", "Give the plural.", "--max-tokens", 30000]
    result, progress = run_json("optimize", plurals, *flags)
    assert (result["verdict"], result["recommended"]) == ("no_proven_gain", "baseline")
    assert result["usage"]["candidates"] > 1
    assert ("no place for a system turn" in progress) == ("mistral" in template)


def test_help_imports_nothing_heavy():
    trace = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "see_local", "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in trace.stderr.splitlines()}
    assert "optimize" in trace.stdout
    assert "click" in imported
    assert not imported & {"torch", "transformers", "vllm", "scipy"}


@pytest.mark.vllm
def test_vllm_passes_the_self_test(real_model):
    found, _ = run_json("doctor", "--run", "--model", real_model, "--engine", "vllm")
    assert [check["state"] for check in found["self_test"]["checks"]] == ["passed"] * 6
