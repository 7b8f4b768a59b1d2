"""Auxiliary models, which are proposers and judges: what each can do, and how it is loaded."""

from dataclasses import dataclass
from pathlib import Path

from see_local.core.events import Emit
from see_local.core.settings import ModelSettings
from see_local.engines.failures import explained_failures
from see_local.engines.local import LocalEngine
from see_local.engines.middleware.router import Auxiliary
from see_local.engines.protocol import ModelInfo
from see_local.engines.server.connecting import connect_auxiliary
from see_local.engines.server.engine import ServerEngine
from see_local.engines.text.chat import ChatFormat, end_tokens_of, load_tokenizer
from see_local.engines.text.counting import LocalCounter
from see_local.engines.text.plain_text import PlainTextFormat
from see_local.models.aliases import Model
from see_local.models.choosing import choose_dtype
from see_local.models.hardware import detect_hardware, free_bytes
from see_local.models.weights import fetch_weights, fingerprints, longest_context, weight_bytes

CONTEXT = 4096
WORKING_BYTES = 2**30  # For keys, values and activations.


def prepare_auxiliary(name: str, model: Model | None, settings: ModelSettings, emit: Emit) -> Auxiliary:
    """Without a `model`, the name is a server's address."""
    if not model:
        engine = connect_auxiliary(name, settings, emit)
        info = ModelInfo(name, engine.context, can_think=engine.can_think)
        return ServedAuxiliary(info, engine, engine.fingerprints)
    trusted, hardware = settings.trust_remote_code, detect_hardware()
    folder = fetch_weights(model, settings.offline, emit, trusted)
    tokenizer, context = load_tokenizer(folder, trusted), min(CONTEXT, longest_context(folder, trusted))
    kind = ChatFormat if tokenizer.chat_template else PlainTextFormat
    chat = kind(tokenizer, end_tokens_of(tokenizer, folder))
    info = ModelInfo(name, context, chat.kind, chat.can_think)
    counter, dtype = LocalCounter(chat, context), choose_dtype(settings, folder, hardware)
    return LocalAuxiliary(info, counter, fingerprints(folder), folder, hardware.device, dtype, trusted)


@dataclass(frozen=True)
class ServedAuxiliary(Auxiliary):
    counter: ServerEngine

    def load(self) -> ServerEngine:
        return self.counter


@dataclass(frozen=True)
class LocalAuxiliary(Auxiliary):
    """An auxiliary model whose files are on this machine. Only its tokenizer is in memory."""

    counter: LocalCounter
    folder: Path
    device: str
    dtype: str
    trusted: bool

    @property
    def needed_bytes(self) -> float:
        return weight_bytes(self.folder, self.dtype) + WORKING_BYTES

    def fits(self) -> bool:
        return self.needed_bytes <= free_bytes(self.device)

    @explained_failures()
    def load(self) -> LocalEngine:
        """Always on torch, since vLLM would claim the GPU that the task model is using."""
        from see_local.engines.torch.engine import TorchEngine
        from see_local.engines.torch.infilling import InfillingEngine
        from see_local.engines.torch.model import load_model, load_prepacked

        chat, context = self.counter.chat, self.counter.context
        weights = self.folder, self.device, self.dtype, self.trusted
        if isinstance(chat, ChatFormat):
            return TorchEngine(load_prepacked(*weights), chat, context, capacity=context)
        return InfillingEngine(load_model(*weights), chat, context)
