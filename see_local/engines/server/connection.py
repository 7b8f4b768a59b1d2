"""Talks to the one address that the user gave: with a key, a timeout and bounded retries."""

import itertools
import os
import random
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import cached_property, partial
from typing import Any

import httpx2

from see_local.core.errors import InputError, ServerError
from see_local.models.addresses import root_of

CONNECT_SECONDS = 10
PAUSES = (0.5, 1, 2, 4, 8, 15, 15, 15)  # Between attempts. Together they outlast a short restart.
LONGEST_RETRY_AFTER = 120
TRANSIENT = {408, 429, 500, 502, 503, 504}


class Refusal(ServerError):
    """The server understood a request, and would not serve it."""


class _Fault(Exception):
    """A transient failure, which is worth a retry."""

    def __init__(self, cause: str, retry_after: float = 0, is_answer: bool = False) -> None:
        super().__init__(cause)
        self.retry_after = retry_after
        self.is_answer = is_answer


class Connection:
    """Safe to share among threads. It follows no redirect, and uses no proxy."""

    def __init__(self, address: str, key_name: str, timeout: float) -> None:
        self.root = root_of(address)
        self.faults: dict[int, str] = {}  # The latest fault of each thread that is retrying.
        self._key_name = key_name
        self._key = os.environ.get(key_name, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"{key_name} holds a character that no key has. Set it again.")
        self._timeout = timeout
        self._thread = threading.local()
        self._has_answered = False
        self._quiet_until = 0.0

    def ask(self, route: str, body: Any = None, cancelled: threading.Event | None = None) -> dict[str, Any]:
        """POST the body, or GET without one. An address that has never answered gets fewer retries."""
        cancelled = cancelled or threading.Event()
        pause, first_fault = 0.0, None
        try:
            for attempt in itertools.count():
                if cancelled.wait(max(pause, self._quiet_until - time.monotonic())):
                    break
                try:
                    return self._attempt(route, body)
                except _Fault as fault:
                    first_fault = first_fault or time.monotonic()
                    pauses = PAUSES if self._has_answered or fault.is_answer else PAUSES[:2]
                    timed_out = time.monotonic() - first_fault > self._timeout and not fault.is_answer
                    if attempt >= len(pauses) or fault.retry_after > LONGEST_RETRY_AFTER or timed_out:
                        raise ServerError(self._given_up(fault, attempt + 1)) from None
                    self.faults[threading.get_ident()] = str(fault)
                    self._quiet_until = max(self._quiet_until, time.monotonic() + fault.retry_after)
                    pause = pauses[attempt] * random.uniform(0.75, 1)
        finally:
            self.faults.pop(threading.get_ident(), None)
        raise ServerError("The request was abandoned.")

    def close(self) -> None:
        """A later request opens it again."""
        if client := vars(self).pop("_client", None):
            client.close()

    @cached_property
    def _client(self) -> httpx2.Client:
        return httpx2.Client(
            headers={"Authorization": f"Bearer {self._key}"} if self._key else None,
            timeout=httpx2.Timeout(self._timeout, connect=min(self._timeout, CONNECT_SECONDS)),
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=None, keepalive_expiry=2),
            trust_env=False,
        )

    def _exchange(self, route: str, body: Any) -> httpx2.Response:
        self._thread.deadline = time.monotonic() + self._timeout
        method, url = "GET" if body is None else "POST", self.root + route
        return self._client.request(method, url, json=body, extensions={"trace": self._bound_reads})

    def _bound_reads(self, event: str, info: dict[str, Any]) -> None:
        """The client's timeout starts again with each byte. This gives a socket's reads one deadline."""
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            stream = info["return_value"]
            stream.read = partial(self._read_in_time, stream.read)

    def _read_in_time(self, read: Callable[[int, float], bytes], max_bytes: int, timeout: object) -> bytes:
        if (left := self._thread.deadline - time.monotonic()) <= 0:
            raise TimeoutError
        return read(max_bytes, left)

    def _attempt(self, route: str, body: Any) -> dict[str, Any]:
        try:
            response = self._exchange(route, body)
        except (httpx2.ReadTimeout, TimeoutError):
            raise _Fault(f"no reply in {self._timeout:g} s, which is the --request-timeout") from None
        except httpx2.RequestError as error:
            raise _Fault(self._quoted(str(error) or type(error).__name__)) from None
        self._has_answered = True
        if not response.is_success:
            raise self._failure(response)
        with suppress(ValueError):
            if isinstance(answer := response.json(), dict):
                if _was_cut_short(answer):
                    raise _Fault("it gave up on a request", is_answer=True)
                if answer.get("error"):  # LM Studio sends its errors as successes.
                    raise Refusal(
                        f"{response.url} refused a request ({self._quoted(_error_message(response))})."
                    )
                return answer
        raise Refusal(f"{response.url} sent something other than a JSON object. Check the address.")

    def _failure(self, response: httpx2.Response) -> Exception:
        cause = f"HTTP {response.status_code}: {self._quoted(_error_message(response))}"
        if response.status_code in TRANSIENT:
            return _Fault(cause, _retry_after(response), is_answer=True)
        if response.status_code in {401, 403}:
            trouble = "refused the API key" if self._key else "wants an API key"
            return Refusal(f"The server at {self.root} {trouble} ({cause}). Set {self._key_name}.")
        if response.is_redirect:
            target = self._quoted(response.headers.get("Location", "another address"))
            return Refusal(f"{response.url} redirects to {target}. If you trust that, use it as the address.")
        return Refusal(f"{response.url} refused a request ({cause}).")

    def _given_up(self, fault: _Fault, attempts: int) -> str:
        if not self._has_answered:
            return f"Can't reach a server at {self.root} ({fault}). Check the address and the server."
        if fault.retry_after > LONGEST_RETRY_AFTER:
            return f"The server at {self.root} asks for a wait of {fault.retry_after:.0f} s ({fault})."
        return f"The server at {self.root} failed {attempts} times in a row ({fault}). Check that it runs."

    def _quoted(self, text: str) -> str:
        """A server may repeat the key in its error message."""
        return " ".join((text.replace(self._key, "[key]") if self._key else text).split())[:300]


def _was_cut_short(answer: dict[str, Any]) -> bool:
    """vLLM reports a request that it dropped as a success."""
    match answer:
        case {"choices": [{"finish_reason": "abort" | "error"}]}:
            return True
    return False


def _error_message(response: httpx2.Response) -> str:
    with suppress(ValueError):
        match response.json():
            case {"error": {"message": text}} | {"error": text} | {"message": text} | {"detail": text}:
                return str(text)
    return response.reason_phrase


def _retry_after(response: httpx2.Response) -> float:
    """The header holds seconds, or a date."""
    value = response.headers.get("Retry-After", "0")
    with suppress(ValueError):
        return float(value)
    with suppress(ValueError):
        return parsedate_to_datetime(value).timestamp() - time.time()
    return 0
