"""How a list of passages is shown to a model."""

import json
from collections.abc import Sequence
from typing import Any


def as_passages(passages: Sequence[Any]) -> str:
    """Numbered, a paragraph each. A passage that is an object gets a line for each field."""

    def text(value: Any) -> str:
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    def shown(passage: Any) -> str:
        if not isinstance(passage, dict):
            return text(passage)
        return "\n".join(f"{key}: {text(value)}" for key, value in passage.items() if value is not None)

    return "\n\n".join(f"[{number}] {shown(passage)}" for number, passage in enumerate(passages, start=1))
