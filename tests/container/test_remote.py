"""Reading by URL, from a server on this machine that behaves as real ones do."""

import http.server
import re
import threading

import pytest
from container.clouds import assert_same_points, scanned

import pcac_plugin as pcac
from pcac_plugin.container import remote

pytest.importorskip("aiohttp")


class Handler(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.answer()

    def do_GET(self):
        self.wfile.write(self.answer())

    def answer(self):
        server = self.server
        server.requests += 1
        status, data = server.statuses(server.requests), server.data
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
        if status != 200:
            data = b""
        elif wanted and server.sends_ranges:
            status, data = 206, data[int(wanted[1]) : int(wanted[2]) + 1]
        self.send_response(status)
        if server.tells_size:
            self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        server.sent_bytes += len(data) * (self.command == "GET")
        return data

    def log_message(self, *arguments):
        pass


class Server(http.server.ThreadingHTTPServer):
    requests = sent_bytes = 0
    sends_ranges = tells_size = True

    def statuses(self, request):
        return 200

    def handle_error(self, *arguments):
        """A client may hang up."""


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(remote, "_RETRY_SECONDS", (0, 0, 0))
    with Server(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/a.pcac"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def large():
    cloud = scanned(70_000)
    return cloud, pcac.encode(cloud)


def test_info_takes_few_requests_and_bytes(server, large):
    server.data = pcac.encode(scanned(50))
    assert (pcac.info(server.url).count, server.requests) == (50, 2)
    server.data, server.requests, server.sent_bytes = large[1], 0, 0
    assert (pcac.info(server.url).count, server.requests) == (70_000, 3)
    assert server.sent_bytes < len(server.data) / 2


@pytest.mark.parametrize("tells_size", [True, False])
def test_a_server_without_ranges(server, large, tells_size):
    cloud, server.data = large
    server.sends_ranges, server.tells_size = False, tells_size
    assert_same_points(pcac.read(server.url), cloud)


@pytest.mark.parametrize("failing", [(1, 2), (2, 3), (4,)])
def test_passing_failures_are_tried_again(server, large, failing):
    cloud, server.data = large
    server.statuses = lambda request: 503 if request in failing else 200
    assert_same_points(pcac.read(server.url), cloud)


@pytest.mark.parametrize(("status", "kind"), [(404, FileNotFoundError), (403, PermissionError), (503, OSError)])
@pytest.mark.parametrize("first", [1, 3])
def test_a_lasting_failure_names_the_url_and_the_answer(server, large, status, kind, first):
    server.data, server.statuses = large[1], lambda request: status if request >= first else 200
    with pytest.raises(kind, match=rf"answered {status}.*a\.pcac") as raised:
        pcac.read(server.url)
    assert type(raised.value) is kind
