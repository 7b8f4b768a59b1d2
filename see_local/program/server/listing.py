"""What a server says of itself: its models, their context, and how many requests it serves at once."""

from contextlib import suppress
from typing import Any, NamedTuple

from ..errors import ServerError
from .connection import Connection, Refusal


class Capacity(NamedTuple):
    context: int | None
    slots: int | None  # It serves this many requests at once, each from a cache of its own.


def served_model(connection: Connection, name: str | None, how_to_name: str) -> dict[str, Any]:
    """Its entry in the server's list. A server with one model needs no name."""
    try:
        listed = {str(entry["id"]): entry for entry in connection.ask("/v1/models")["data"]}
    except (LookupError, TypeError):
        raise ServerError(
            f"{connection.root} is not an OpenAI-compatible server. Check the address."
        ) from None
    if name not in listed and f"{name}:latest" in listed:  # Ollama's default tag.
        return dict(listed[f"{name}:latest"])
    if name in listed or (not name and len(listed) == 1):
        return dict(listed[name or next(iter(listed))])
    trouble = f"has no model {name!r}" if name else f"has {len(listed)} models"
    raise ServerError(
        f"The server at {connection.root} {trouble}. It serves: {', '.join(listed) or 'nothing'}. "
        f"Name one {how_to_name}."
    )


def is_ollama(connection: Connection) -> bool:
    return "models" in _stated(connection, "/api/ps")


def capacity_of(connection: Connection, model: dict[str, Any]) -> Capacity:
    """Ollama and LM Studio state the context only once a request has loaded the model."""
    if context := model.get("max_model_len"):  # vLLM and SGLang.
        return Capacity(context, None)
    llama = _stated(connection, "/props")
    if context := llama.get("default_generation_settings", {}).get("n_ctx"):
        return Capacity(context, llama.get("total_slots"))
    for entry in _stated(connection, "/api/ps").get("models") or ():  # Ollama, which has one slot by default.
        if entry.get("name") == model["id"]:
            return Capacity(entry.get("context_length"), 1)
    for entry in _stated(connection, "/api/v0/models").get("data") or ():  # LM Studio.
        if entry.get("id") == model["id"]:
            return Capacity(entry.get("loaded_context_length"), None)
    return Capacity(_stated(connection, "/info").get("max_total_tokens"), None)  # TGI.


def _stated(connection: Connection, route: str) -> dict[str, Any]:
    with suppress(Refusal):
        return connection.ask(route)
    return {}
