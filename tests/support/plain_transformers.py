"""What plain transformers makes of a request, alone and in float32. Engines must agree with it."""

from functools import cache

import torch
from transformers import AutoModelForCausalLM

from see_local.engines.text.chat import ChatFormat


class PlainTransformers:
    def __init__(self, folder):
        self.chat = ChatFormat.load(folder)
        self.model = AutoModelForCausalLM.from_pretrained(folder, dtype="float32")
        self.generate, self.score = cache(self._generate), cache(self._score)

    def _generate(self, request):
        prompt = torch.tensor([self.chat.encode(request)])
        tokens = self.model.generate(
            prompt,
            attention_mask=torch.ones_like(prompt),
            do_sample=False,
            max_new_tokens=request.max_tokens,
            eos_token_id=sorted(self.chat.end_tokens),
            pad_token_id=0,
        )
        return tokens[0, prompt.shape[1] :].tolist()

    @torch.inference_mode()
    def _score(self, request):
        prompt, continuation = self.chat.encode(request), self.chat.encode_continuation(request)
        logits = self.model(torch.tensor([prompt + continuation])).logits[0, len(prompt) - 1 : -1]
        return float(logits.log_softmax(-1)[range(len(continuation)), list(continuation)].sum())
