"""Lays out a text with a blank for a model that has no chat template, in that model's own tokens."""

from typing import TYPE_CHECKING, Literal, NamedTuple

from see_local.program import Request, ToolSupport

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase


class Markers(NamedTuple):
    """The model reads `opening`, the text before, `gap`, the text after and `cue`, and writes until `end`."""

    opening: str | None
    gap: str
    cue: str
    end: str | None = None


T5 = Markers(None, "<extra_id_0>", "</s>", "<extra_id_1>")
GLM = Markers(None, "[MASK]", "<sop>", "<eop>")
FILL_IN_THE_MIDDLE = (
    Markers("<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"),  # Qwen Coder, CodeGemma
    Markers("<fim_prefix>", "<fim_suffix>", "<fim_middle>"),  # StarCoder
    Markers("<\uff5cfim▁begin\uff5c>", "<\uff5cfim▁hole\uff5c>", "<\uff5cfim▁end\uff5c>"),  # DeepSeek Coder
    Markers("▁<PRE>", "▁<SUF>", "▁<MID>", "▁<EOT>"),  # Code Llama
)


class PlainTextFormat:
    """Without markers, a model can only continue the text before the blank."""

    has_system_turn = can_think = always_thinks = False
    reply_lead, tool_support = "", ToolSupport()

    def __init__(self, tokenizer: "PreTrainedTokenizerBase", end_tokens: set[int]) -> None:
        self.tokenizer = tokenizer
        self._vocabulary = tokenizer.get_vocab()
        known = (T5, GLM, *FILL_IN_THE_MIDDLE)
        self.markers = next((m for m in known if all(t in self._vocabulary for t in m if t)), None)
        self.kind: Literal["infill", "completion"] = "infill" if self.markers else "completion"
        self.end_tokens = end_tokens | set(self._marker(self.markers and self.markers.end))

    def encode(self, request: Request) -> tuple[int, ...]:
        assert request.blank, "a model without a chat template is only ever shown a blank"
        before, after = request.blank
        # The space before a word belongs to that word's token, which the model is to write.
        text = self._text(before.rstrip(" "))
        if not self.markers:
            return (*self._start(), *text)
        opening, gap, cue, _ = map(self._marker, self.markers)
        return (*self._start(), *opening, *text, *gap, *self._text(after), *cue)

    def encode_continuation(self, request: Request) -> tuple[int, ...]:
        return tuple(self._text(request.continuation))

    def decode(self, tokens: list[int]) -> str:
        kept = [token for token in tokens if token not in self.end_tokens]
        return str(self.tokenizer.decode(kept, skip_special_tokens=True))

    def _start(self) -> list[int]:
        """What the tokenizer puts before any text, such as a BOS."""
        marked, bare = list(self.tokenizer.encode("a")), self._text("a")
        return marked[: marked.index(bare[0])]

    def _marker(self, name: str | None) -> list[int]:
        return [self._vocabulary[name]] if name else []

    def _text(self, text: str) -> list[int]:
        """A marker that a row quotes stays text."""
        ids = self.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True, verbose=False)
        return list(ids)
