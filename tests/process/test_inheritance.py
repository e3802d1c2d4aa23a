"""What the import made works in each order, and carries nothing from one to the next."""

import sys
import textwrap
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.process.function import function

CLIENTS = {
    "httpx": "client = httpx.Client()\nget = lambda url, wait: client.get(url, timeout=wait).text",
    "requests": "client = requests.Session()\nget = lambda url, wait: client.get(url, timeout=wait).text",
    "urllib3": "get = lambda url, wait: urllib3.request('GET', url, timeout=wait, retries=0).data.decode()",
    "http.client": """
client = http.client.HTTPConnection(os.environ["URL"].removeprefix("http://"))
client.connect()
def get(url, wait):
    client.sock.settimeout(wait)
    client.request("GET", url)
    return client.getresponse().read().decode()
""",
}
FETCHING = """
def fetch(path, wait=60):
    with __import__("contextlib").suppress(Exception):
        return get(f"{os.environ['URL']}/{path}", wait)

assert fetch("import") == "import"
"""
LEFT = {
    "the thread helper running": """
import queue, threading
jobs = queue.Queue()
threading.Thread(target=lambda: [jobs.get().set() for _ in range(9)], name="helper", daemon=True).start()
use = lambda: [jobs.put(done := threading.Event()), done.wait()]
""",
    "the thread ThreadPoolExecutor-0_0 running": """
import threading, concurrent.futures
pool, go = concurrent.futures.ThreadPoolExecutor(1), threading.Event()
busy = pool.submit(go.wait)
use = lambda: [go.set(), busy.result()]
""",
    "the program cat running": """
import subprocess
cat = subprocess.Popen("cat", stdin=-1, stdout=-1, bufsize=0)
use = lambda: [cat.stdin.write(b"x"), cat.stdout.read(1)]
""",
    "a pipe open": "ends = os.pipe()\nuse = lambda: os.write(ends[1], b'x')",
    "an event loop or the like open": "import selectors\nuse = selectors.DefaultSelector().get_map",
    "a file with no name open": "import tempfile\nuse = tempfile.TemporaryFile().tell",
    "shared memory in use": "import mmap\nuse = mmap.mmap(-1, 10).tell",
    "the thread native running": """
import ctypes
libc = ctypes.CDLL(None)
libc.pthread_create(ctypes.byref(thread := ctypes.c_ulong()), None, libc.pause, None)
libc.pthread_setname_np(thread, b"native")
use = bool
""",
}
SEEN_THROUGH_PROC = {
    "the program cat running",
    "an event loop or the like open",
    "shared memory in use",
    "the thread native running",
}
THROTTLED = """
import time
from finch_agent.sandbox import programs
programs.running = lambda look=programs.running: time.sleep(0.2) or look()
"""
REMEMBERING = """
seen = []
def remember(text):
    use()
    seen.append(text)
    with (Path.home() / "notes").open("a+") as notes:
        notes.write(text)
    return [seen, (Path.home() / "notes").read_text()]
"""


class Echo(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        name = self.path.rpartition("/")[2]
        if name == "slow":
            self.server.released.wait()
        with suppress(ConnectionError):
            self.wfile.write(f"HTTP/1.1 200 OK\r\nContent-Length: {len(name)}\r\n\r\n{name}".encode())


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as running:
        running.released = threading.Event()
        threading.Thread(target=running.serve_forever, args=[0.01]).start()
        yield running
        running.released.set()
        running.shutdown()


@pytest.mark.parametrize("client", CLIENTS)
def test_no_order_reads_the_reply_that_another_gave_up_on(tmp_path, server, client):
    source = f"import {client}\n{CLIENTS[client]}\n{FETCHING}"
    with function(tmp_path, source, URL=f"http://127.0.0.1:{server.server_port}") as agent:
        assert agent.call("fetch", path="slow", wait=0.2) is None
        server.released.set()
        assert agent.call("fetch", path="second") == "second"
        assert (agent.imports == 1) is (client != "http.client")


@pytest.mark.parametrize("machine", ["", THROTTLED], ids=["idle", "throttled"])
def test_a_thread_pool_that_the_import_used_works_in_each_order(tmp_path, machine):
    source = """
        from concurrent.futures import ThreadPoolExecutor
        pool = ThreadPoolExecutor(2)
        squares = lambda: list(pool.map(lambda n: n * n, range(4)))
        squares()
    """
    with function(tmp_path, textwrap.dedent(source) + machine) as agent:
        assert [agent.call("squares"), agent.call("squares"), agent.imports] == [[0, 1, 4, 9]] * 2 + [1]


@pytest.mark.parametrize("obstacle", LEFT)
def test_an_import_that_cannot_be_shared_serves_one_order_and_says_why_once(tmp_path, obstacle):
    if sys.platform != "linux" and obstacle in SEEN_THROUGH_PROC:
        pytest.skip("only Linux has /proc")
    with function(tmp_path, LEFT[obstacle] + REMEMBERING) as agent:
        assert agent.health() == {}
        assert [agent.call("remember", text=name) for name in "AB"] == [[["A"], "A"], [["B"], "B"]]
        (warning,) = agent.warnings
        assert f"leaves {obstacle}, which" in warning and "which took " in warning


def test_two_orders_do_not_draw_the_same_random_numbers(tmp_path):
    source = """
        import random, uuid
        own = random.Random()
        draw = lambda: [random.random(), own.random(), str(uuid.uuid4())]
    """
    with function(tmp_path, source) as agent:
        assert len({*agent.call("draw"), *agent.call("draw")}) == 6


def test_a_file_and_a_database_that_the_import_opened_are_as_it_left_them(tmp_path):
    source = """
        import sqlite3
        Path("prompt").write_text("Be brief.")
        prompt, database = open("prompt"), sqlite3.connect("history.db")
        database.executescript("PRAGMA journal_mode=WAL; CREATE TABLE said (words)")

        def say(words, close=False):
            with database:
                database.execute("INSERT INTO said VALUES (?)", [words])
            found = [prompt.read(), *(row[0] for row in database.execute("SELECT * FROM said"))]
            if close:  # which removes two of its files
                database.close()
            return found
    """
    with function(tmp_path, source) as agent:
        assert [agent.call("say", words=each) for each in "AB"] == [["Be brief.", each] for each in "AB"]
        assert agent.imports == 1
        agent.call("say", words="C", close=True)
        assert agent.call("say", words="D") == ["Be brief.", "D"]


def test_what_the_import_means_to_destroy_at_exit_is_there_for_every_order(tmp_path):
    source = """
        import atexit, weakref
        shared = Path(os.environ["IMPORTS"]).with_name("shared")
        shared.touch()
        atexit.register(shared.unlink)
        weakref.finalize(agent, shared.unlink)
        look = shared.exists
    """
    with function(tmp_path, source) as agent:
        assert [agent.call("look"), agent.call("look")] == [True, True]


def test_a_library_that_never_finishes_its_flush_does_not_cost_the_order(tmp_path):
    source = """
        import atexit, sys, time
        def hang():
            atexit.register(time.sleep, 9999)
            return "wave" in sys.modules or not __import__("wave")
    """
    with function(tmp_path, source) as agent:
        assert [agent.call("hang"), agent.call("hang"), agent.imports] == [False, True, 1]
        assert sum("traces may be lost" in line for line in agent.lines) == 1


def test_health_keeps_its_variables_and_files_through_an_order(tmp_path):
    source = """
        checks = []
        @agent.health("counted")
        def counted():
            checks.append(os.getpid())
            with (Path.home() / "index").open("a") as index:
                print(len(checks), index.tell(), index.write("x"))
        seen = lambda: checks
    """
    with function(tmp_path, source) as agent:
        assert [agent.health(), agent.call("seen"), agent.health()] == [{}, [], {}]
        assert agent.lines == ["1 0 1", "2 1 1"]


def test_each_client_gets_a_tls_context_of_its_own_that_trusts_what_it_should(tmp_path):
    source = """
        import httpx, ssl
        reads, read = [], ssl.SSLContext.load_verify_locations
        ssl.SSLContext.load_verify_locations = lambda *given: reads.append(read(*given))

        def clients(count, **variables):
            os.environ.update(variables)
            reads.clear()
            contexts = [httpx.Client()._transport._pool._ssl_context for _ in range(count)]
            found = {(each.check_hostname, bool(each.get_ca_certs())) for each in contexts}
            contexts[0].check_hostname = False
            return [len(reads), len(set(contexts)), *found]
    """
    with function(tmp_path, source) as agent:
        assert agent.call("clients", count=1) == [1, 1, [True, True]]
        assert agent.call("clients", count=2) == [0, 2, [True, True]]
        assert agent.call("clients", count=3) == [1, 3, [True, True]]
        assert agent.call("clients", count=1, SSL_CERT_DIR=str(tmp_path)) == [1, 1, [True, False]]
