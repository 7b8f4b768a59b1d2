"""The HTTP client, against servers on loopback that speak HTTP/1.1."""

import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from see_local.program import InputError, ServerError
from see_local.program.server import connection, http
from see_local.program.server.connection import Connection, Refusal
from see_local.program.server.http import KEY


class Echo(ThreadingHTTPServer):
    """It answers with the request's path, host and body, and keeps each connection open."""

    request_queue_size = 64

    def __init__(self, host):
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, 0), Handler, bind_and_activate=False)
        self.accepted, self.asked, self.send = [], [], whole

    def server_bind(self):
        """Without the lookup of its own name that an `HTTPServer` makes."""
        self.socket.bind(self.server_address)
        host, self.port = self.socket.getsockname()[:2]
        self.host = f"[{host}]:{self.port}" if ":" in host else f"{host}:{self.port}"
        self.url = f"http://{self.host}"

    def process_request(self, request, client_address):
        self.accepted.append(request)
        super().process_request(request, client_address)

    def hang_up(self):
        for each in self.accepted:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def handle_error(self, request, client_address):
        """A client that has given up has closed its socket."""


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        self.server.asked.append(body)
        answer = {"path": self.path, "host": self.headers["Host"], "body": body}
        self.server.send(self, json.dumps(answer, ensure_ascii=False).encode())

    do_POST = do_GET

    def begin(self, headers, status=200):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


def whole(handler, content, status=200, **headers):
    handler.begin({"Content-Length": len(content), **headers}, status)
    handler.wfile.write(content)


def chunked(handler, content, ending=b"0\r\nTrailer: yes\r\n\r\n"):
    """Chunks of three bytes, which split some characters."""
    handler.begin({"Transfer-Encoding": "chunked"})
    for start in range(0, len(content), 3):
        handler.wfile.write(b"%x\r\n%s\r\n" % (len(part := content[start : start + 3]), part))
    handler.wfile.write(ending)


def once(server, send):
    def first(handler, content):
        server.send = whole
        send(handler, content)

    server.send = first


@pytest.fixture
def start(monkeypatch):
    """Starts a server. However slow this machine is, no connection is idle for too long."""
    monkeypatch.setattr(connection, "PAUSES", (0.01,) * 4)
    monkeypatch.setattr(http, "IDLE_SECONDS", 3600)
    monkeypatch.delenv(KEY, raising=False)
    servers = []

    def started(host):
        (server := Echo(host)).server_bind()
        server.server_activate()
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        servers.append(server)
        return server

    yield started
    for server in servers:
        server.hang_up()
        server.shutdown()
        server.server_close()


@pytest.fixture
def server(start):
    return start("127.0.0.1")


@pytest.fixture
def client(server):
    yield (own := Connection(server.url, KEY, 20))
    own.close()


def ask_together(server, client, count):
    """Each request is answered only once all have arrived, so each has a connection of its own."""
    all_here = threading.Barrier(count, timeout=20)
    server.send = lambda *answer: (all_here.wait(), whole(*answer))
    with ThreadPoolExecutor(count) as pool:
        bodies = list(pool.map(lambda number: client.ask("/", number)["body"], range(count)))
    server.send = whole
    return bodies


def test_one_connection_serves_requests_in_turn(server, client):
    assert [client.ask("/", body)["body"] for body in (1, None, "é")] == [1, None, "é"]
    assert len(server.accepted) == 1


def test_threads_never_share_a_connection_and_reuse_each_other_s(server, client):
    assert [ask_together(server, client, 8) for _ in range(3)] == [list(range(8))] * 3
    assert len(server.accepted) == 8


def test_a_refusal_leaves_its_connection_fit_for_use(server, client):
    once(server, lambda handler, _: whole(handler, b'{"error": "No."}', 400))
    with pytest.raises(Refusal, match="HTTP 400: No"):
        client.ask("/", 1)
    assert (client.ask("/", 2)["body"], len(server.accepted)) == (2, 1)


def test_a_connection_that_the_server_says_it_closes_is_not_kept(server):
    client = Connection(server.url, KEY, 20, retries=0)
    server.send = lambda *answer: whole(*answer, Connection="close")
    assert [client.ask("/", number)["body"] for number in range(3)] == [0, 1, 2]
    assert len(server.accepted) == 3


def test_a_connection_that_the_server_has_closed_is_replaced(server, client):
    client.ask("/", 1)
    server.hang_up()
    assert [client.ask("/", number)["body"] for number in (2, 3)] == [2, 3]
    assert (server.asked, len(server.accepted)) == ([1, 2, 3], 2)


@pytest.mark.parametrize(("kept", "retries"), [(1, 0), (8, 4)])
def test_closed_connections_use_up_no_retries(server, kept, retries):
    client = Connection(server.url, KEY, 20, retries=retries)
    ask_together(server, client, kept)
    server.hang_up()
    assert client.ask("/", "again")["body"] == "again"
    client.close()


def test_a_connection_is_not_used_after_a_long_rest_or_after_close(server, client, monkeypatch):
    client.ask("/")
    client.close()
    client.ask("/")
    monkeypatch.setattr(http, "IDLE_SECONDS", 0)
    client.ask("/")
    assert (len(server.asked), len(server.accepted)) == (3, 3)


def test_a_late_answer_is_never_taken_for_the_next_request_s(server):
    client, given_up = Connection(server.url, KEY, 0.5, retries=0), threading.Event()
    once(server, lambda *answer: (given_up.wait(20), whole(*answer)))
    with pytest.raises(ServerError, match="no reply in"):
        client.ask("/", "first")
    given_up.set()
    assert client.ask("/", "second")["body"] == "second"
    client.close()


def test_chunked_answers_are_read_whole_on_one_connection(server, client):
    server.send = chunked
    assert [client.ask("/", text)["body"] for text in ("返金 é", "next")] == ["返金 é", "next"]
    assert len(server.accepted) == 1


def cut_between_chunks(handler, content):
    chunked(handler, content, ending=b"")
    handler.close_connection = True


def cut_before_its_length(handler, content):
    handler.begin({"Content-Length": len(content) + 5})
    handler.wfile.write(content)
    handler.close_connection = True


@pytest.mark.parametrize("cut", [cut_between_chunks, cut_before_its_length])
def test_an_answer_that_is_cut_short_is_asked_for_again(server, client, cut):
    once(server, cut)
    assert (client.ask("/", 1)["body"], server.asked) == (1, [1, 1])


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        ("/", ""),
        ("/team/llm", "/team/llm"),
        ("/team/llm/v1/", "/team/llm"),
        ("/team/v1/chat/completions#large", "/team"),
        ("/v1/team", "/v1/team"),
        ("/our team/é", "/our%20team/%C3%A9"),
        ("/our%20team", "/our%20team"),
    ],
)
def test_a_path_in_the_address_comes_before_each_route(server, given, sent):
    client = Connection(server.url + given, KEY, 20)
    assert client.ask("/v1/models") == {"path": f"{sent}/v1/models", "host": server.host, "body": None}
    client.close()


def test_an_ipv6_address_is_reached_and_named_in_brackets(start):
    try:
        server = start("::1")
    except OSError:
        pytest.skip("this machine has no IPv6 loopback address")
    client = Connection(f"http://[::1]:{server.port}/v1", KEY, 20)
    assert client.ask("/v1/models", 1) == {"path": "/v1/models", "host": f"[::1]:{server.port}", "body": 1}
    client.close()


@pytest.mark.parametrize(
    ("address", "message"),
    [
        *(
            (address, "not a server's address")
            for address in (
                "127.0.0.1:{port}",
                "ftp://127.0.0.1:{port}",
                "http://",
                "http://:{port}",
                "http://127.0.0.1:0",
                "http://127.0.0.1:65536",
                "http://127.0.0.1:{port}x",
                "http://127.0.0.1 :{port}",
                "http://[::1:{port}",
            )
        ),
        ("http://me:hunter2@127.0.0.1:{port}", f"Put the key in {KEY}"),
        ("http://127.0.0.1:{port}/v1?key=hunter2", f"Put the key in {KEY}"),
    ],
)
def test_a_bad_address_is_refused_without_a_lookup_or_a_connection(server, monkeypatch, address, message):
    for owner, name in ((socket, "getaddrinfo"), (socket.socket, "connect")):
        monkeypatch.setattr(owner, name, lambda *target, **_: pytest.fail(f"It tried to reach {target}."))
    with pytest.raises(InputError, match=message) as refusal:
        Connection(address.format(port=server.port), KEY, 20).ask("/v1/models")
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("key", ["one\r\ntwo", "clé"])
def test_a_key_that_no_header_can_hold_is_refused(server, key):
    with pytest.raises(InputError, match="holds a character that no key has"):
        Connection(server.url, KEY, 20, key).ask("/v1/models")
    assert server.accepted == []
