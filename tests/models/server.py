"""A scripted model on loopback, for real SDKs to call over real connections."""

import gzip
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from finch_agent.adapters.models.apis import recognise
from finch_agent.adapters.models.exchange import Reply, read_request
from finch_devkit.testing.model.script import QUIET, Model

KEY = "sk-loopback-0123456789-never-stored"


class ModelServer(ThreadingHTTPServer):
    """`model` is the script. A reply with `lost` set drops the connection after its body, or with none."""

    request_queue_size = 64

    def __init__(self, model):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.model = model
        self.others = []  # the paths that were no model calls

    @property
    def variables(self):
        return QUIET | {
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENAI_API_KEY": KEY,
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": KEY,
            "GOOGLE_GEMINI_BASE_URL": self.url,
            "GOOGLE_API_KEY": KEY,
            "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": self.url,
        }


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        route = recognise(self.command, self.server.url + self.path)
        if request := route and route.api.paid == "now" and read_request(route, dict(self.headers), content):
            reply = self.server.model(request)
        else:
            self.server.others.append(self.path)
            reply = Reply(200, {"content-type": "application/json"}, b"{}")
        self.close_connection = True
        with suppress(ConnectionError):  # the caller was killed
            if reply.status:
                self._send(reply)

    do_GET = do_POST

    def _send(self, reply):
        body = reply.body
        self.send_response(reply.status)
        for name, value in reply.headers.items():
            self.send_header(name, value)
        if "gzip" in self.headers.get("Accept-Encoding", "") and not reply.lost:
            body = gzip.compress(body)
            self.send_header("Content-Encoding", "gzip")
        self.send_header("Transfer-Encoding", "chunked")
        self.send_header("Connection", "close")
        self.end_headers()
        chunk = b"%x\r\n%s\r\n" % (len(body), body) if body else b""
        self.wfile.write(chunk + (b"" if reply.lost else b"0\r\n\r\n"))

    def log_message(self, *_):
        pass


@contextmanager
def serving(model=None):
    with ModelServer(model or Model()) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
