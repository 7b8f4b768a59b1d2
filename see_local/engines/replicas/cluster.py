"""Joins a Ray cluster, or starts a private one that reaches nothing but loopback."""

import os
import secrets
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

from see_local.program import EngineError, InputError

PRIVATE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, this is what keeps Ray to loopback.
    "RAY_AUTH_MODE": "token",  # Otherwise any user of this machine could run code through it.
}


@contextmanager
def joined() -> Iterator[None]:
    """The cluster that this program is in, or else the one at RAY_ADDRESS, or else a private one."""
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        yield
        return
    address = os.environ.get("RAY_ADDRESS") or "local"
    private = PRIVATE | {"RAY_AUTH_TOKEN": secrets.token_hex(32)} if address == "local" else {}
    with mock.patch.dict(os.environ, private), ExitStack() as stack:
        import ray

        stack.callback(ray.shutdown)
        handler = signal.getsignal(signal.SIGTERM)
        try:
            _start_private() if private else _connect(address)
        finally:  # Ray takes SIGTERM for itself, but a run needs it to say how to resume.
            if threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGTERM, handler)
        yield


def resources_for(replicas: int, gpus: int) -> dict[str, Any]:
    """What each replica asks Ray for. On CPUs, they divide the cores among them."""
    import ray

    offered = ray.cluster_resources()
    if replicas * gpus > offered.get("GPU", 0):
        raise InputError(
            f"{replicas} replicas need {replicas * gpus} GPUs, and Ray has {offered.get('GPU', 0):g}. "
            "Lower --replicas, or set RAY_ADDRESS to a larger cluster."
        )
    if gpus:
        return {"num_gpus": gpus, "num_cpus": 0}
    cores = [node["Resources"].get("CPU", 0) for node in ray.nodes() if node["Alive"]]
    fitting = (each for each in range(int(max(cores)), 0, -1) if sum(n // each for n in cores) >= replicas)
    return {"num_cpus": next(fitting, 0)}


def _start_private() -> None:
    import ray
    from ray._private import node, ray_constants

    # Even with its dashboard and usage reports off, Ray's API server asks the cloud providers' metadata
    # addresses where it is running. There is no switch for that, and replicas need nothing from it.
    with (
        mock.patch.object(node.Node, "start_api_server"),
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),  # Ray may have been imported already.
    ):
        ray.init("local", include_dashboard=False, object_store_memory=2**28)


def _connect(address: str) -> None:
    import ray

    try:
        ray.init(address)
    except (ConnectionError, ValueError) as error:
        raise EngineError(
            f"Can't join Ray at {address} ({error}). Check RAY_ADDRESS, or unset it."
        ) from error
