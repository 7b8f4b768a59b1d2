"""Models that write prompts for the task model: what each can do, and how it is loaded."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from see_local.engines.chat import ChatFormat, load_tokenizer
from see_local.engines.failures import explained_failures
from see_local.engines.hardware import detect_hardware, free_bytes
from see_local.engines.local import Format, LocalEngine, Measure
from see_local.engines.plain_text import PlainTextFormat
from see_local.engines.protocol import Proposer
from see_local.engines.registry import find_model
from see_local.engines.roster import Guest
from see_local.engines.server.connection import is_address
from see_local.engines.server.reaching import ServedGuest
from see_local.engines.weights import fetch_weights, fingerprints, longest_context
from see_local.events import Emit
from see_local.settings import ModelSettings

CONTEXT = 4096
WORKING_BYTES = 2**30  # For keys, values and activations.


def invite(names: Sequence[str], settings: ModelSettings, emit: Emit) -> tuple[Guest, ...]:
    return tuple(
        (ServedGuest if is_address(name) else LocalGuest).invite(name, settings, emit)
        for name in dict.fromkeys(names)
    )


@dataclass(frozen=True)
class LocalGuest:
    """A proposer whose files are on this machine. Only its tokenizer is in memory."""

    name: str
    folder: Path
    measure: Measure
    device: str
    dtype: str
    trusted: bool

    @classmethod
    def invite(cls, name: str, settings: ModelSettings, emit: Emit) -> "LocalGuest":
        trusted, hardware = settings.trust_remote_code, detect_hardware()
        folder = fetch_weights(find_model(name), settings.offline, emit, trusted)
        kind = ChatFormat if load_tokenizer(folder, trusted).chat_template else PlainTextFormat
        form: Format = kind.load(folder, trusted)
        measure = Measure(form, min(CONTEXT, longest_context(folder, trusted)))
        dtype = hardware.dtype if settings.dtype == "auto" else settings.dtype
        return cls(name, folder, measure, hardware.device, dtype, trusted)

    @property
    def role(self) -> Proposer:
        form, context = self.measure.chat, self.measure.context
        if isinstance(form, PlainTextFormat):
            return Proposer(self.name, context, "infill" if form.markers else "completion")
        return Proposer(self.name, context, "chat")

    @property
    def fingerprints(self) -> dict[str, str]:
        return fingerprints(self.folder)

    def fits(self) -> bool:
        stored = sum(path.stat().st_size for path in self.folder.glob("model*.safetensors"))
        return stored * (2 if self.dtype == "float32" else 1) + WORKING_BYTES <= free_bytes(self.device)

    @explained_failures()
    def load(self) -> LocalEngine:
        """Always on torch, since vLLM would claim the GPU that the task model is using."""
        from see_local.engines.filling_engine import FillingEngine
        from see_local.engines.torch_engine import TorchEngine

        form, context = self.measure.chat, self.measure.context
        dtype, trusted = self.dtype, self.trusted
        if isinstance(form, ChatFormat):
            return TorchEngine.load(
                self.folder, form, context, self.device, dtype, capacity=context, trusted=trusted
            )
        return FillingEngine(self.folder, form, context, self.device, dtype, trusted)
