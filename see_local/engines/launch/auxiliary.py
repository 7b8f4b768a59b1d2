"""Auxiliary models, which are proposers and judges: what each can do, and how it is loaded."""

from dataclasses import dataclass
from pathlib import Path

from see_local.core.events import Emit
from see_local.core.settings import ModelSettings
from see_local.engines.failures import explained_failures
from see_local.engines.local import LocalEngine
from see_local.engines.middleware.router import Auxiliary
from see_local.engines.protocol import ModelInfo
from see_local.engines.server.connecting import ServedAuxiliary
from see_local.engines.text.chat import ChatFormat, load_tokenizer
from see_local.engines.text.counting import Format, LocalCounter
from see_local.engines.text.plain_text import PlainTextFormat
from see_local.models.aliases import Model
from see_local.models.choosing import choose_dtype
from see_local.models.hardware import detect_hardware, free_bytes
from see_local.models.weights import fetch_weights, fingerprints, longest_context, weight_bytes

CONTEXT = 4096
WORKING_BYTES = 2**30  # For keys, values and activations.


def prepare_auxiliary(name: str, model: Model | None, settings: ModelSettings, emit: Emit) -> Auxiliary:
    if model:
        return LocalAuxiliary.fetch(name, model, settings, emit)
    return ServedAuxiliary.connect(name, settings, emit)


@dataclass(frozen=True)
class LocalAuxiliary:
    """An auxiliary model whose files are on this machine. Only its tokenizer is in memory."""

    name: str
    folder: Path
    counter: LocalCounter
    device: str
    dtype: str
    trusted: bool

    @classmethod
    def fetch(cls, name: str, model: Model, settings: ModelSettings, emit: Emit) -> "LocalAuxiliary":
        trusted, hardware = settings.trust_remote_code, detect_hardware()
        folder = fetch_weights(model, settings.offline, emit, trusted)
        kind = ChatFormat if load_tokenizer(folder, trusted).chat_template else PlainTextFormat
        form: Format = kind.load(folder, trusted)
        counter = LocalCounter(form, min(CONTEXT, longest_context(folder, trusted)))
        return cls(name, folder, counter, hardware.device, choose_dtype(settings, folder, hardware), trusted)

    @property
    def info(self) -> ModelInfo:
        form, context = self.counter.chat, self.counter.context
        if isinstance(form, PlainTextFormat):
            return ModelInfo(self.name, context, "infill" if form.markers else "completion")
        return ModelInfo(self.name, context, "chat", form.can_think)

    @property
    def fingerprints(self) -> dict[str, str]:
        return fingerprints(self.folder)

    @property
    def needed_bytes(self) -> int:
        return weight_bytes(self.folder, self.dtype) + WORKING_BYTES

    def fits(self) -> bool:
        return self.needed_bytes <= free_bytes(self.device)

    @explained_failures()
    def load(self) -> LocalEngine:
        """Always on torch, since vLLM would claim the GPU that the task model is using."""
        from see_local.engines.torch.engine import TorchEngine
        from see_local.engines.torch.infilling import InfillingEngine

        form, context = self.counter.chat, self.counter.context
        dtype, trusted = self.dtype, self.trusted
        if isinstance(form, ChatFormat):
            return TorchEngine.load(self.folder, form, context, self.device, dtype, context, trusted)
        return InfillingEngine(self.folder, form, context, self.device, dtype, trusted)
