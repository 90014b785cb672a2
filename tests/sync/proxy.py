"""A loopback proxy that injects faults between the client and a real S3 server."""

import socket
import threading
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Message:
    line: str  # "PUT /bucket/key?query", or a status
    headers: dict
    body: bytes
    is_truncated: bool = False  # drop the connection halfway through the body

    @property
    def transmitted_body(self):
        return self.body[: len(self.body) // 2] if self.is_truncated else self.body


def create_error_response(status, code, message=""):
    return Message(str(status), {}, f"<Error><Code>{code}</Code><Message>{message}</Message></Error>".encode())


class Proxy(ThreadingHTTPServer):
    """`handle_fault(request, forward)` returns the response, or None to drop the connection."""

    def __init__(self, port, tls_context=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls_context:
            self.socket = tls_context.wrap_socket(self.socket, server_side=True)
        self.upstream_port = port
        self.requests = []
        self.url = f"http{'s' if tls_context else ''}://127.0.0.1:{self.server_port}"
        self.clear_fault()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def clear_fault(self):
        self.handle_fault = lambda request, forward: forward(request)

    def inject_fault(self, patterns, fault, max_count=10**9):
        """Apply `fault` to the first `max_count` requests whose line contains all space-separated `patterns`."""
        remaining_faults = iter(range(max_count))

        def apply_fault(request, forward):
            is_match = (
                all(pattern in request.line for pattern in patterns.split())
                and next(remaining_faults, None) is not None
            )
            return fault(request, forward) if is_match else forward(request)

        self.handle_fault = apply_fault

    def forward_request(self, request):
        with closing(HTTPConnection("127.0.0.1", self.upstream_port, timeout=60)) as connection:
            connection.request(*request.line.split(), request.transmitted_body, request.headers)
            if request.is_truncated:  # Wait until the server discards the partial body; retries have no delay here.
                connection.sock.shutdown(socket.SHUT_WR)
                connection.sock.recv(1)
                return None
            response = connection.getresponse()
            return Message(
                str(response.status), {name.lower(): value for name, value in response.getheaders()}, response.read()
            )

    def get_request_lines(self, patterns=""):
        return [line for line, _ in self.requests if all(pattern in line for pattern in patterns.split())]

    def count_uploaded_bytes(self):
        return sum(size_bytes for _, size_bytes in self.requests)

    def handle_error(self, *_):
        pass  # Tests kill clients deliberately.


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay_request(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Message(f"{self.command} {self.path}", dict(self.headers), body)
        self.server.requests.append((request.line, len(body)))
        response = self.server.handle_fault(request, self.server.forward_request)
        if response:
            self.send_response_only(int(response.line))
            response.headers.pop("transfer-encoding", None)
            length_header = {} if self.command == "HEAD" else {"content-length": len(response.body)}
            for header in (response.headers | length_header).items():
                self.send_header(*header)
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(response.transmitted_body)
        if not response or response.is_truncated:
            self.close_connection = True
            self.connection.shutdown(socket.SHUT_RDWR)

    do_GET = do_PUT = do_POST = do_HEAD = do_DELETE = relay_request

    def log_message(self, *_):
        pass
