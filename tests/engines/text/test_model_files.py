"""Model folders whose files are laid out unlike Llama's."""

import json
import shutil
from contextlib import closing

import pytest
import torch
from tiny import save_tiny_model
from transformers import Mistral3Config, Mistral3ForConditionalGeneration

from see_local.core.events import ignore
from see_local.core.settings import ModelSettings
from see_local.engines.launch.prepare import prepare
from see_local.engines.text.chat import ChatFormat
from see_local.engines.torch.model import plain_logprobs
from see_local.program import Constraint, Message, Request

QUESTION = Request((Message("user", "Send the ticket"),), continuation=" to its queue")


def test_a_text_model_inside_a_multimodal_one_runs_with_its_processors_template(tmp_path):
    folder = save_tiny_model(tmp_path / "model", "mistral that moves the system turn")
    vision = {"model_type": "pixtral", "hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
    text = json.loads((folder / "config.json").read_text())
    torch.manual_seed(0)
    config = Mistral3Config(text_config=text, vision_config=vision | {"num_attention_heads": 2})
    Mistral3ForConditionalGeneration(config).save_pretrained(folder)
    template = folder / "chat_template.jinja"
    (folder / "chat_template.json").write_text(json.dumps({"chat_template": template.read_text()}))
    template.unlink()
    [expected] = plain_logprobs(folder, "cpu", "float32", False, 1024, [QUESTION])
    with closing(
        prepare(ModelSettings(model=str(folder), engine="torch", dtype="float32"), ignore).load()
    ) as engine:
        assert engine.score([QUESTION])[0].logprob == pytest.approx(sum(expected), abs=1e-3)


def test_the_end_of_a_turn_is_found_where_it_is_not_the_eos(tmp_path):
    chat = ChatFormat.load(save_tiny_model(tmp_path, "llama"))
    assert (chat.tokenizer.eos_token, chat.tokenizer.decode([chat.end_of_turn])) == ("</s>", "<|eot_id|>")


@pytest.mark.vllm  # Only that environment has mistral-common, and a real tekken.json with it.
def test_mistrals_own_tokenizer_file_is_left_alone(tmp_path):
    from importlib.resources import files

    folder = save_tiny_model(tmp_path, "mistral that moves the system turn")
    expected = ChatFormat.load(folder).encode(QUESTION)
    shutil.copy(files("mistral_common") / "data" / "tekken_240911.json", folder / "tekken.json")
    assert ChatFormat.load(folder).encode(QUESTION) == expected


@pytest.mark.parametrize("engine", ["torch", pytest.param("vllm", marks=pytest.mark.vllm)])
def test_a_label_that_opens_another_can_end_with_the_turn(real_model, tmp_path, engine):
    folder = shutil.copytree(real_model, tmp_path / "model")
    for name in ("tokenizer_config.json", "special_tokens_map.json"):
        if (path := folder / name).exists():
            path.write_text(json.dumps(json.loads(path.read_text()) | {"eos_token": "<|endoftext|>"}))
    pairs = {"Italy": "Rome", "Japan": "Tokyo", "Peru": "Lima", "Spain": "Madrid"}
    turns = [
        Message(*turn) for pair in pairs.items() for turn in zip(("user", "assistant"), pair, strict=True)
    ]
    request = Request(
        (*turns, Message("user", "France")), constraint=Constraint("choice", '["Paris", "Paris, Texas"]')
    )
    options = {"vllm_options": {"max_num_seqs": 4}} if engine == "vllm" else {}
    with closing(
        prepare(ModelSettings(model=str(folder), engine=engine, max_model_len=256, **options), ignore).load()
    ) as loaded:
        assert loaded.generate([request])[0].text == "Paris"
