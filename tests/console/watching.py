"""`finch-agent console`, started as a user starts it, and asked as its page asks."""

import contextlib
import re
import signal
import subprocess

import httpx

from tests.console.running import COMMAND


@contextlib.contextmanager
def console(*options, program=COMMAND[:1], **process):
    """Yields its URL."""
    command = [*program, "console", "--port", "0", *options]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **process
    ) as running:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+/", said := running.stdout.readline())
            assert url, said
            yield url[0]
        finally:
            running.send_signal(signal.SIGTERM)
        assert "Traceback" not in (rest := running.stdout.read()), rest


class Follower:
    """Keeps what the replies about one order have said."""

    def __init__(self, get, id):
        self._get, self._place, self.items = get, {"id": id}, {}

    def look(self):
        self.reply = self._get("order", self._place)
        self._place |= {name: self.reply[name] for name in ("session", "version")}
        self.items |= {item["id"]: item for item in self.reply["items"]}
        return self

    @property
    def spans(self):
        [order] = [item for item in self.items.values() if item["kind"] == "order"]
        return [self.items[id] for id in order["spans"]]

    @property
    def lines(self):
        return [(span["name"], span["state"]) for span in self.spans]

    @property
    def told(self):
        told = self.items["told"]
        return {"status": told["status"]} | {part["title"]: part["text"] for part in told["parts"]}


def over_http(url):
    def get(path, query=None):
        reply = httpx.get(url + path, params=query, timeout=60, trust_env=False)
        assert reply.is_success, reply.text
        return reply.json()

    return get
