"""An HTTP server on loopback that records requests, and can be made slow or faulty."""

import re
import socket
import ssl
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


@dataclass
class Request:
    method: str
    target: str
    """The path and query as sent."""
    headers: dict[str, str]
    """With lower-case names."""
    body: bytes
    status: int | None = None
    sent_bytes: int = 0
    """Bytes in the reply's body."""

    @property
    def line(self):
        """Such as `GET /bucket/a b.parquet?x=1`: what patterns are matched against."""
        return f"{self.method} {unquote(self.target)}"


@dataclass
class Reply:
    status: int
    headers: dict[str, str]
    body: bytes = b""


@dataclass
class Fault:
    kind: int | str | Callable[[Request], Reply | None]
    pattern: str
    times: int | None
    after: int
    match_count: int = 0
    hits: int = 0

    def should_trigger(self, request):
        if not re.search(self.pattern, request.line):
            return False
        self.match_count += 1
        is_triggered = self.match_count > self.after and (
            self.times is None or self.hits < self.times
        )
        self.hits += is_triggered
        return is_triggered


class LoopbackServer:
    """Binds its port on construction, and refuses connections until `start` is called."""

    def __init__(self, tls: ssl.SSLContext | None = None):
        self._http = _Listener(("127.0.0.1", 0), _Handler, bind_and_activate=False)
        self._http.owner = self
        self._http.server_bind()
        if tls:
            self._http.socket = tls.wrap_socket(self._http.socket, server_side=True)
        self.endpoint = f"{'https' if tls else 'http'}://127.0.0.1:{self._http.server_port}"
        self._thread = None
        self._lock = threading.Lock()
        self._backend_lock = threading.RLock()
        self._released = threading.Event()
        self._faults = []
        self._in_flight = 0
        self.latency = 0.0
        """Seconds added to every request."""
        self.requests = []
        self.max_concurrent_requests = 0

    def start(self):
        if self._thread is None:
            self._load_backend()
            self._http.server_activate()
            self._thread = threading.Thread(target=self._http.serve_forever, daemon=True)
            self._thread.start()
        return self

    def stop(self):
        self.clear_faults()
        if self._thread:
            self._http.shutdown()
        self._http.server_close()

    def inject_fault(self, kind, pattern="", *, times=None, after=0):
        """Inject a fault into up to `times` requests that match `pattern`, skipping `after`.

        `kind` is a status code; `truncate_body` (half of the body, then a closed connection);
        `stall_body` (half of the body, then nothing); `no_response`; or a function of the
        request, which may modify it and may return a reply to send instead of the store's.
        """
        fault = Fault(kind, pattern, times, after)
        self._faults.append(fault)
        return fault

    def clear_faults(self):
        """Remove all faults and latency."""
        self._faults = []
        self.latency = 0.0
        released, self._released = self._released, threading.Event()
        released.set()

    def reset_requests(self):
        """Clear the recorded requests."""
        self.requests = []
        self.max_concurrent_requests = 0

    def find_requests(self, pattern):
        return [request for request in self.requests if re.search(pattern, request.line)]

    def count_bytes_sent(self, pattern=""):
        return sum(request.sent_bytes for request in self.find_requests(pattern))

    def _load_backend(self):
        """Import and initialize the backend."""

    def _build_reply(self, request):
        raise NotImplementedError

    def _build_error_reply(self, status):
        return Reply(status, {}, b"injected fault")

    def _serve_request(self, request, handler):
        released = self._released
        with self._lock:
            self.requests.append(request)
            kind = next(
                (fault.kind for fault in self._faults if fault.should_trigger(request)), None
            )
            self._in_flight += 1
            self.max_concurrent_requests = max(self.max_concurrent_requests, self._in_flight)
        try:
            released.wait(self.latency)
            reply = kind(request) if callable(kind) else None
            if isinstance(kind, int):
                reply = self._build_error_reply(kind)
            elif kind != "no_response" and not isinstance(reply, Reply):
                with self._backend_lock:
                    reply = self._build_reply(request)
        finally:
            with self._lock:
                self._in_flight -= 1
        is_incomplete = kind in ("truncate_body", "stall_body", "no_response")
        if reply:
            body = b"" if request.method == "HEAD" else reply.body
            body = body[: len(body) // 2] if is_incomplete else body
            request.status, request.sent_bytes, request.body = reply.status, len(body), b""
            handler.send_response_only(reply.status)
            for name, value in ({"content-length": len(reply.body)} | reply.headers).items():
                handler.send_header(name, str(value))
            handler.end_headers()
            handler.wfile.write(body)
        if kind in ("stall_body", "no_response"):
            released.wait()
        handler.close_connection |= is_incomplete


class _Listener(ThreadingHTTPServer):
    request_queue_size = socket.SOMAXCONN
    block_on_close = False

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), OSError):  # clients disconnect when a test kills them
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _handle_request(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        if headers.pop("transfer-encoding", None) == "chunked":
            body = b"".join(iter(self._read_chunk, b""))
        else:
            body = self.rfile.read(length := int(headers.get("content-length", 0)))
            if len(body) < length:
                raise ConnectionAbortedError
        self.server.owner._serve_request(Request(self.command, self.path, headers, body), self)

    def _read_chunk(self):
        chunk = self.rfile.read(int(self.rfile.readline(), 16))
        self.rfile.readline()
        return chunk

    do_GET = do_HEAD = do_PUT = do_POST = do_PATCH = do_DELETE = _handle_request
