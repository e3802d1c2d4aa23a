"""An outside service on loopback. No two of its replies are alike, so one that is fetched again shows."""

import gzip
import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Heard(NamedTuple):
    method: str
    path: str
    headers: dict
    body: bytes


class Shop(ThreadingHTTPServer):
    """A function in `routes` is given the handler and the request, and replies in its own way."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.heard, self.routes = f"http://127.0.0.1:{self.server_port}", [], {}

    @property
    def calls(self):
        return [f"{each.method} {each.path}" for each in self.heard]

    def handle_error(self, *_):
        """A caller may hang up."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.heard.append(heard := Heard(self.command, self.path, headers, self._body()))
        route = self.server.routes.get(self.path.partition("?")[0])
        with suppress(ConnectionError):
            route(self, heard) if route else self.reply({"number": len(self.server.heard)})

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = serve

    def reply(self, value, status=200, **headers):
        body = value if isinstance(value, bytes) else json.dumps(value).encode()
        if "gzip" in self.headers.get("Accept-Encoding", ""):
            body, headers = gzip.compress(body), headers | {"content_encoding": "gzip"}
        self.head(status, **{"content_type": "application/json", "content_length": len(body)} | headers)
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def stream(self, chunks, content_type="text/event-stream", ends=True):
        self.head(200, content_type=content_type, transfer_encoding="chunked")
        for chunk in chunks:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n" * ends)
        self.close_connection = not ends

    def hang_up(self):
        self.close_connection = True

    def head(self, status, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()

    def log_message(self, *_):
        pass

    def _body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline().split(b";")[0], 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body


@contextmanager
def serving():
    with Shop() as shop:
        threading.Thread(target=shop.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield shop
        finally:
            shop.shutdown()
