"""A client for vLLM's server, with a timeout and retries."""

import json
import re
import time
from collections.abc import Sequence
from functools import cache, cached_property
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

from see_local.core.messages import Message

Messages = list[Message]

TRANSIENT = {408, 409, 429, 500, 502, 503, 504}
REFUSING = {400, 413, 422}


class ProgramError(Exception):
    """A row or the server is at fault. The message says how."""


class Refused(ProgramError):
    """The server won't serve this one request."""


class Server:
    def __init__(
        self, base_url: str, model: str | None, key: str | None, timeout: float, retries: int
    ) -> None:
        self._root, self._model = base_url.rstrip("/").removesuffix("/v1"), model
        self._key, self._timeout, self._retries = key, timeout, retries
        self._is_marker = cache(
            lambda text: len(self.tokens({"prompt": text, "add_special_tokens": False})) == 1
        )

    @cached_property
    def model(self) -> str:
        names = (
            [self._model] if self._model else [each["id"] for each in self._send("/v1/models", None)["data"]]
        )
        if len(names) != 1:
            raise ProgramError(f"The server has these models: {', '.join(names)}. Name one with --model.")
        return names[0]

    def post(self, route: str, body: dict[str, Any]) -> Any:
        return self._send(route, json.dumps({"model": self.model, **body}).encode())

    def tokens(self, body: dict[str, Any]) -> list[int]:
        return list(self.post("/tokenize", body)["tokens"])

    def logprobs(self, prompt: Sequence[int], tokens: Sequence[int]) -> list[float]:
        """That each of the tokens comes next."""
        wanted = {"logprobs": len(tokens), "logprob_token_ids": tokens, "return_tokens_as_token_ids": True}
        answer = self.post("/v1/completions", {"prompt": prompt, "max_tokens": 1, "temperature": 0, **wanted})
        try:
            return [
                answer["choices"][0]["logprobs"]["top_logprobs"][0][f"token_id:{each}"] for each in tokens
            ]
        except (LookupError, TypeError):
            raise ProgramError(
                "The server can't give each label's probability. Use vLLM 0.32 or later."
            ) from None

    def defused(self, text: str, marker_shape: str) -> str:
        """Put a gap in each control marker, so that a row which quotes one can't end its turn."""
        return re.sub(
            marker_shape, lambda m: f"{m[0][0]}\u200b{m[0][1:]}" if self._is_marker(m[0]) else m[0], text
        )

    def _send(self, route: str, content: bytes | None) -> Any:
        request = Request(self._root + route, content, {"Content-Type": "application/json"})
        if self._key:  # It doesn't follow a redirect, and neither it nor the rows go through a proxy.
            request.add_unredirected_header("Authorization", f"Bearer {self._key}")
        for attempt in range(self._retries + 1):
            time.sleep(attempt and min(30, 2 ** (attempt - 2)))
            try:
                with build_opener(ProxyHandler({})).open(request, timeout=self._timeout) as response:
                    return json.load(response)
            except HTTPError as error:
                fault = f"HTTP {error.code}: {error.read(500).decode(errors='replace')}"
                if error.code in REFUSING:
                    raise Refused(fault) from None
                if error.code not in TRANSIENT:
                    break
            except (OSError, HTTPException, ValueError) as error:
                fault = str(error)
        fault = fault.replace(self._key, "[key]") if self._key else fault
        raise ProgramError(f"{self._root}{route} failed ({fault}). Check the address, --model and the key.")
