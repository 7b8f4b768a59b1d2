import pytest
from mock_server import MockServer

from see_local.engines.server import connection
from see_local.models.addresses import KEY, PROPOSER_KEY


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(connection, "PAUSES", (0.01,) * 4)
    for name in (KEY, PROPOSER_KEY):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def serve():
    servers = []

    def start(*arguments, **options):
        servers.append(MockServer(*arguments, **options))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()
