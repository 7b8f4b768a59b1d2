"""Writes a model of Llama 3 8B's shape with random weights, to time a GPU where there are no real ones.

    python -m benchmarks.speed.random_model FOLDER [--layers N]

It takes 16 GB of disk. Its replies are nonsense and seldom end early.
Its tokenizer is learnt from the demo task.
"""

import argparse
from pathlib import Path

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoModelForCausalLM, LlamaConfig, PreTrainedTokenizerFast

from see_local.core.files import BUNDLED, read_text

VOCABULARY = 128_256
TEMPLATE = (
    "{{ bos_token }}"
    "{% for m in messages %}<|head|>{{ m.role }}<|body|>\n\n{{ m.content }}<|eot_id|>{% endfor %}"
    "{% if add_generation_prompt %}<|head|>assistant<|body|>\n\n{% endif %}"
)


def learnt_tokenizer() -> PreTrainedTokenizerFast:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        special_tokens=["<s>", "<|eot_id|>", "<|head|>", "<|body|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    texts = [read_text(path) for path in sorted((BUNDLED / "tasks" / "demo").iterdir())]
    tokenizer.train_from_iterator([*texts, "system\nuser\nassistant"], trainer)
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="<s>", eos_token="<|eot_id|>", chat_template=TEMPLATE
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--layers", type=int, default=32, help="fewer make a model that a CPU can try")
    arguments = parser.parse_args()
    tokenizer = learnt_tokenizer()
    config = LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=4096,
        intermediate_size=14336,
        num_hidden_layers=arguments.layers,
        num_attention_heads=32,
        num_key_value_heads=8,
        max_position_embeddings=8192,
        bos_token_id=tokenizer.bos_token_id,
        eos_token_id=tokenizer.eos_token_id,
    )
    torch.manual_seed(0)
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    with torch.no_grad():
        model.lm_head.weight[len(tokenizer) :] = (
            0  # So that every reply has a text, and answers can be compared.
        )
    model.save_pretrained(arguments.folder)
    tokenizer.save_pretrained(arguments.folder)


if __name__ == "__main__":
    main()
