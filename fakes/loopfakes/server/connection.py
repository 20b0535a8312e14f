"""HTTP/1.1 with one client."""

from __future__ import annotations

import socket
import threading
from collections.abc import Mapping
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any

from loopfakes.engine import Engine
from loopfakes.protocols import PROTOCOLS, route
from loopfakes.server.upstream import Upstream, UpstreamError
from loopfakes.wire import MAX_BODY_BYTES, Forward, HttpRequest, HttpResponse, json_response

_PHRASES = {status.value: status.phrase for status in HTTPStatus}
_LAST_CHUNK = b"0\r\n\r\n"
_PIECE_BYTES = 1024 * 1024


class _Refused(Exception):
    """The request cannot be read to its end, so the connection is of no further use."""

    def __init__(self, status: int, kind: str, message: str) -> None:
        self.response = _problem(status, kind, message)


class Connection(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True  # with one write for each response, this saves 40 ms a request
    timeout = 600

    def __init__(
        self,
        client: socket.socket,
        engine: Engine,
        upstream: Upstream | None,
        stopping: threading.Event,
    ) -> None:
        self._engine = engine
        self._upstream = upstream
        self._stopping = stopping
        super().__init__(client, ("", 0), None)  # type: ignore[arg-type]

    def _answer(self) -> None:
        headers: dict[str, str] = {}
        for name, value in self.headers.raw_items():
            key = name.lower()
            headers[key] = f"{headers[key]}, {value}" if key in headers else value
        path, _, query = self.path.partition("?")
        http = HttpRequest(self.command, f"http://{headers.get('host', '')}", path, query, headers)
        try:
            http.body = self._read_body(headers)
        except _Refused as refused:
            self.close_connection = True
            self._send(refused.response)
            self._discard_input()
            return
        if self._upstream:
            http.origin, http.live = self._upstream.origin, True
        found = route(http)
        answer = self._engine.handle(http, *found) if found else _no_route(http)
        if isinstance(answer, Forward):
            self._forward(http, answer)
        else:
            self._send(answer)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = do_HEAD = do_OPTIONS = _answer

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def send_error(self, code: int, message: str | None = None, explain: str | None = None) -> None:
        self.close_connection = True
        self._send(_problem(code if code < 500 else 400, "invalid_request_error", message or ""))

    def _read_body(self, headers: Mapping[str, str]) -> bytes:
        if "chunked" not in headers.get("transfer-encoding", "").lower():
            return self._read(_size(headers.get("content-length", "0"), 10, 0))
        body = bytearray()
        while size := _size(self.rfile.readline(1024).partition(b";")[0], 16, len(body)):
            body += self._read(size + 2)[:-2]
        while self.rfile.readline(1024).strip():
            pass  # trailers
        return bytes(body)

    def _read(self, size: int) -> bytes:
        # In pieces, so that memory is spent on what a client sends, not on what it announces.
        pieces = []
        while size:
            pieces.append(self.rfile.read(min(size, _PIECE_BYTES)))
            if not pieces[-1]:
                raise ConnectionAbortedError
            size -= len(pieces[-1])
        return b"".join(pieces)

    def _discard_input(self) -> None:
        """A client that is still sending would get a reset in place of the response."""
        self.connection.shutdown(socket.SHUT_WR)
        self.connection.settimeout(1)
        for _ in range(4 * MAX_BODY_BYTES // _PIECE_BYTES):
            if not self.rfile.read(_PIECE_BYTES):
                return

    def _send(self, response: HttpResponse) -> None:
        if (response.delay and self._stopping.wait(response.delay)) or response.status == 0:
            self.close_connection = True
            return
        if response.is_stream or response.broken:
            framing = "transfer-encoding: chunked"
            body = b"".join(map(_chunk, response.chunks)) + _LAST_CHUNK * (not response.broken)
            self.close_connection |= response.broken
        else:
            body = response.body
            framing = f"content-length: {len(body)}"
        head = _head(response.status, response.headers, framing)
        self.wfile.write(head if self.command == "HEAD" else head + body)

    def _forward(self, http: HttpRequest, forward: Forward) -> None:
        assert self._upstream is not None, "only a server with an upstream can forward"
        try:
            with self._upstream.send(http) as (status, headers, chunks):
                forward.begin(status, headers)
                head = _head(status, forward.response.headers, "transfer-encoding: chunked")
                self.wfile.write(head)
                for chunk in chunks:
                    forward.feed(chunk)
                    self.wfile.write(_chunk(chunk))
            forward.end(whole=True)  # before the client knows that it is over, and asks again
            self.wfile.write(_LAST_CHUNK)
        except UpstreamError as problem:
            forward.end(broken=True)
            self.close_connection = True
            if forward.response.status == 0:
                self._send(_problem(502, "api_error", str(problem)))
        finally:
            forward.end()


def _size(text: str | bytes, base: int, already_read: int) -> int:
    try:
        size = int(text, base)
    except ValueError:
        size = -1
    if size < 0:
        raise _Refused(400, "invalid_request_error", "The length of the body is not a number.")
    if already_read + size > MAX_BODY_BYTES:
        raise _Refused(413, "request_too_large", "Request exceeds the maximum size of 128 MB.")
    return size


def _head(status: int, headers: Mapping[str, str], framing: str) -> bytes:
    # A header may come from an edited cassette, and must not be able to end its own line.
    lines = (" ".join(f"{name}: {value}".splitlines()) for name, value in headers.items())
    status_line = f"HTTP/1.1 {status} {_PHRASES.get(status, 'Error')}"
    return "\r\n".join([status_line, *lines, framing, "", ""]).encode("latin-1", errors="replace")


def _chunk(data: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(data), data) if data else b""


def _problem(status: int, kind: str, message: str) -> HttpResponse:
    body = {"type": "error", "error": {"type": kind, "message": message}}
    return json_response(status, body, {"x-should-retry": "false"})


def _no_route(http: HttpRequest) -> HttpResponse:
    routes = dict.fromkeys(each for protocol in PROTOCOLS.values() for each in protocol.routes)
    message = f"loopreplay has no route {http.method} {http.path}. It serves: {', '.join(routes)}."
    return _problem(404, "not_found_error", message)
