"""HTTP, one request a connection. It shares a process with revocations, so all that a client can take is
bounded: threads, memory, time and turns.
"""

import io
import logging
import socket
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

from edge.console.hosts import is_ours
from edge.console.routes import Response, Routes

MAX_CONNECTIONS = 16
MAX_HEAD_BYTES = 16_384
TIMEOUT_S = 5.0  # for a whole request to come, and again for its answer to leave
_ACCEPT_EVERY_S = 0.01  # a flood waits in the kernel's queue, and leaves the interpreter to others
_EVICTION_S = 0.1
_METHODS = ("GET", "HEAD")
_HEADERS = {
    "Allow": ", ".join(_METHODS),
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}

log = logging.getLogger(__name__)


class Server(ThreadingTCPServer):
    """Not an `HTTPServer`, which would look its own name up in the DNS."""

    allow_reuse_address = daemon_threads = True
    request_queue_size = 64

    def __init__(self, host: str, port: int, hosts: Sequence[str], routes: Routes) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), _Handler)
        self.hosts, self.routes = hosts, routes
        self._seats = threading.BoundedSemaphore(MAX_CONNECTIONS)
        self._unheard: list[socket.socket] = []  # whose request has yet to come, oldest first
        self._lock = threading.Lock()
        self._has_failed = False

    def process_request(self, request: Any, client_address: Any) -> None:
        if self._take_seat():
            try:
                super().process_request(request, client_address)
            except RuntimeError:  # no thread could be started
                self._seats.release()
                raise
        else:
            self.shutdown_request(request)
        time.sleep(_ACCEPT_EVERY_S)

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        try:
            super().process_request_thread(request, client_address)
        finally:
            self._seats.release()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A client that left is no news, and no client can fill the log."""
        if not isinstance(sys.exception(), ConnectionError | TimeoutError) and not self._has_failed:
            self._has_failed = True
            log.exception("The console could not answer a request. Further failures are not logged.")

    def hear(self, connection: socket.socket) -> bytes:
        """A request up to its first empty line, or more than `MAX_HEAD_BYTES` of it."""
        with self._lock:
            self._unheard.append(connection)
        try:
            return _read_head(connection)
        finally:
            with self._lock, suppress(ValueError):
                self._unheard.remove(connection)

    def _take_seat(self) -> bool:
        """The longest silent client gives way, so that stuck ones cannot fail the health check."""
        if self._seats.acquire(blocking=False):
            return True
        with self._lock, suppress(IndexError, OSError):
            self._unheard.pop(0).shutdown(socket.SHUT_RDWR)
        return self._seats.acquire(timeout=_EVICTION_S)


def _read_head(connection: socket.socket) -> bytes:
    head, deadline_s = b"", time.monotonic() + TIMEOUT_S
    while b"\n\r\n" not in head and b"\n\n" not in head and len(head) <= MAX_HEAD_BYTES:
        if (left_s := deadline_s - time.monotonic()) <= 0:
            raise TimeoutError
        connection.settimeout(left_s)
        if not (chunk := connection.recv(MAX_HEAD_BYTES + 1 - len(head))):
            raise ConnectionAbortedError
        head += chunk
    return head


class _Handler(BaseHTTPRequestHandler):
    server: Server
    default_request_version = "HTTP/1.0"  # an answer in 0.9 would have no headers
    disable_nagle_algorithm = True

    def handle(self) -> None:
        head = self.server.hear(self.connection)
        self.connection.settimeout(TIMEOUT_S)
        self.rfile.close()
        self.rfile = io.BytesIO(head)
        self.raw_requestline = self.rfile.readline()
        if self.parse_request():
            self._send(self._refusal(len(head)) or self.server.routes.answer(self.path))

    def send_error(self, code: int, message: str | None = None, explain: str | None = None) -> None:
        """For a request that cannot be parsed. None of it is echoed."""
        self._send(Response.saying(HTTPStatus(code), HTTPStatus(code).phrase.lower()))

    def _refusal(self, head_bytes: int) -> Response | None:
        if head_bytes > MAX_HEAD_BYTES:
            return Response.saying(HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE, "the request is too large")
        named, arrived_on = self.headers.get_all("Host", []), self.connection.getsockname()[0]
        if len(named) != 1 or not is_ours(named[0], arrived_on, self.server.hosts):
            return Response.saying(HTTPStatus.FORBIDDEN, "this name is not among the site's console.hosts")
        if self.command not in _METHODS:
            return Response.saying(HTTPStatus.METHOD_NOT_ALLOWED, "the console is read-only")
        return None

    def _send(self, response: Response) -> None:
        self.send_response_only(response.status)
        about_body = {"Content-Type": response.content_type, "Content-Length": str(len(response.body))}
        for name, value in (_HEADERS | about_body).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(response.body)
