"""The address of a model's server."""

import re
from contextlib import suppress

import httpx2

from see_local.core.errors import InputError

KEY, PROPOSER_KEY = "SEE_LOCAL_API_KEY", "SEE_LOCAL_PROPOSER_API_KEY"


def is_address(name: str) -> bool:
    return "://" in name


def root_of(address: str) -> str:
    """The address without `/v1`. It is stored with the run, so it may hold no secret."""
    with suppress(httpx2.InvalidURL):
        url = httpx2.URL(address)
        if url.userinfo or url.query:
            raise InputError(f"A server's address can't hold a password or a query. Put the key in {KEY}.")
        if url.scheme in {"http", "https"} and url.host and (url.port or 0) < 2**16:
            return re.sub(r"(/v1(/chat/completions|/completions)?)?/*$", "", address.partition("#")[0])
    raise InputError("That is not a server's address. Write it like http://127.0.0.1:8000.")
