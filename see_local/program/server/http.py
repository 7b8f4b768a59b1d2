"""HTTP with Python's own client: connections are kept open, and a whole answer has one deadline."""

import io
import re
import socket
import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from http.client import HTTPConnection, HTTPResponse, HTTPSConnection
from ssl import SSLEOFError
from typing import Any
from urllib.parse import quote, urlsplit

from ..errors import InputError

KEY, PROPOSER_KEY = "SEE_LOCAL_API_KEY", "SEE_LOCAL_PROPOSER_API_KEY"
CONNECT_SECONDS = 10
IDLE_SECONDS = 2  # A server closes an idle connection soon after this.


def is_address(name: str) -> bool:
    return "://" in name


def root_of(address: str) -> str:
    """The address without `/v1`. It is stored with the run, so it may hold no secret."""
    with suppress(ValueError):
        url = urlsplit(address)
        if "@" in url.netloc or url.query:
            raise InputError(f"A server's address can't hold a password or a query. Put the key in {KEY}.")
        has_host = re.fullmatch(r"[\w.:%-]+", url.hostname or "")
        if url.scheme in {"http", "https"} and has_host and url.port != 0:
            return re.sub(r"(/v1(/chat/completions|/completions)?)?/*$", "", address.partition("#")[0])
    raise InputError("That is not a server's address. Write it like http://127.0.0.1:8000.")


class Http:
    """Safe to share among threads. It follows no redirect, and uses no proxy."""

    def __init__(self, root: str, headers: Mapping[str, str], timeout: float) -> None:
        self._url, self._headers, self._timeout = urlsplit(root), headers, timeout
        self._idle: deque[tuple[HTTPConnection, float]] = deque()

    def send(self, route: str, content: bytes | None) -> tuple[HTTPResponse, bytes]:
        if kept := self._kept():
            try:
                return self._send_on(kept, route, content)
            except (ConnectionError, SSLEOFError):  # The server has closed it, and so perhaps the others.
                self.close()
        kind = HTTPSConnection if self._url.scheme == "https" else HTTPConnection
        connection = kind(self._url.netloc, timeout=min(self._timeout, CONNECT_SECONDS))
        try:
            connection.connect()
        except TimeoutError:
            raise ConnectionError("it doesn't accept a connection") from None
        return self._send_on(connection, route, content)

    def _send_on(self, connection: Any, route: str, content: bytes | None) -> tuple[HTTPResponse, bytes]:
        connection.response_class = partial(_TimedResponse, time.monotonic() + self._timeout)
        try:
            connection.sock.settimeout(self._timeout)
            path = quote(self._url.path, safe="/%:@") + route
            connection.request("GET" if content is None else "POST", path, content, self._headers)
            body = (response := connection.getresponse()).read()
        except BaseException:
            connection.close()
            raise
        if connection.sock:
            self._idle.append((connection, time.monotonic()))
        return response, body

    def close(self) -> None:
        """A later request connects again."""
        with suppress(IndexError):
            while True:
                self._idle.pop()[0].close()

    def _kept(self) -> HTTPConnection | None:
        with suppress(IndexError):
            connection, since = self._idle.pop()
            if time.monotonic() - since < IDLE_SECONDS:
                return connection
            connection.close()
        return None


class _TimedResponse(HTTPResponse):
    def __init__(self, deadline: float, own: socket.socket, **options: Any) -> None:
        super().__init__(own, **options)
        self.fp = io.BufferedReader(_TimedReader(self.fp.detach(), own, deadline))


class _TimedReader(io.RawIOBase):
    """A socket's timeout starts again with each byte, so a server that trickles would never time out."""

    def __init__(self, raw: Any, own: socket.socket, deadline: float) -> None:
        self._raw, self._socket, self._deadline = raw, own, deadline

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError
        self._socket.settimeout(left)
        return int(self._raw.readinto(buffer))
