"""What the agent buys from: a shop over HTTP, and an MCP server. Each notes in a task's diary what it did."""

import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import parse_qsl

import uvicorn

from benchmarks.soak.agent import basket, markers
from finch_devkit.stack import web

SECONDS = 0.1  # long enough for a kill to find a request under way


class Shop(web.Server):
    """A POST is a payment for its body. One whose idempotency key is known gets the first one's receipt."""

    def __init__(self, diaries: Path) -> None:
        super().__init__(0)
        self._diaries, self._lock, self._receipts = diaries, threading.Lock(), dict[str, str]()
        self.serve(self._answer)

    def _answer(self, request: web.Request) -> web.Reply:
        query, key = dict(parse_qsl(request.query)), request.header("idempotency-key")
        name, token = query["name"], os.urandom(8).hex()
        with self._lock, (self._diaries / query["task"]).open("a") as diary:
            diary.write(f"carried shop {' '.join(markers.find(str(request)))}\n")
            receipt = self._receipts.setdefault(key, token) if key else token
            diary.write(f"ran {name} {token}\n" if receipt == token else f"resent {name}\n")
            if receipt == token and request.method == "POST":
                diary.write(f"paid {name} {request.body.decode()}\n")
        time.sleep(SECONDS)
        return web.Reply(200, body=receipt.encode())


@contextmanager
def serving_baskets(diaries: Path) -> Iterator[str]:
    """Gives the server's URL."""
    app = basket.make(diaries).streamable_http_app()
    server = uvicorn.Server(uvicorn.Config(app, log_level="critical", timeout_graceful_shutdown=1))
    with socket.create_server((web.LOOPBACK, 0)) as listener:
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        try:
            yield f"http://{web.LOOPBACK}:{listener.getsockname()[1]}/mcp"
        finally:
            server.should_exit = True
            thread.join()
