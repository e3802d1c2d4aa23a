"""The fixture's warning of a connection that is opened outside a step."""

import socket
import sqlite3
import sys
import textwrap
import warnings
from contextlib import ExitStack
from types import ModuleType

import pytest

from finch_devkit.testing import Finch, connections
from finch_devkit.testing.loading import imported
from tests.saving.shop import serving

APP = """
import asyncio, http.client, smtplib, socket, sqlite3, urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
import httpx
from finch_agent import Agent, saved

agent = Agent(unsaved=["/unsaved"])
URL, ADDRESS, OUTSIDE = {url!r}, ("127.0.0.1", {port}), {outside!r}


def dial():
    socket.create_connection(ADDRESS).close()  # in dial


@agent.conversation
def chat(turn):
    dial()
    return "done"


@agent.task
async def work(task):
{body}
    task.sleep("nap", 1)
    return "done"
"""


@pytest.fixture(scope="module")
def shop():
    with serving() as running:
        yield running


@pytest.fixture
def warned(shop, tmp_path):
    """The source of each line that is warned of, over two orders and their replays."""
    (folder := tmp_path / "agent").mkdir()
    (folder / "store.py").write_text(
        f"import socket\nsocket.create_connection({shop.server_address}).close()\n"
    )

    def run(body, prepare=lambda app: None):
        places = {"url": shop.url, "port": shop.server_port, "outside": str(tmp_path / "shop.db")}
        source = APP.format(body=textwrap.indent(textwrap.dedent(body), "    "), **places)
        (folder / "app.py").write_text(source)
        with ExitStack() as stack, warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", connections.UnsavedConnection)
            finch = Finch(lambda: stack.enter_context(imported(folder / "app.py")), stack)
            prepare(finch.app)
            assert [finch.task("Go").text, finch.task("Go").text, finch.conversation("Hi").text] == [
                "done"
            ] * 3
        ours = [each for each in caught if each.category is connections.UnsavedConnection]
        assert all(each.filename.endswith("app.py") and "task.step" in str(each.message) for each in ours)
        return [source.splitlines()[each.lineno - 1].strip() for each in ours]

    return run


@pytest.mark.parametrize(
    "line",
    [
        "socket.create_connection(ADDRESS).close()",
        "with suppress(OSError): smtplib.SMTP(*ADDRESS, 'localhost', timeout=0.05)",
        "(await asyncio.open_connection(*ADDRESS))[1].close()",
        "(await asyncio.wait_for(asyncio.open_connection(*ADDRESS), 30))[1].close()",
        "(await asyncio.to_thread(socket.create_connection, ADDRESS)).close()",
        "ThreadPoolExecutor().submit(socket.create_connection, ADDRESS).result().close()",
        "sqlite3.connect(OUTSIDE).close()",
        "sqlite3.connect(f'file:{OUTSIDE}?mode=rwc', uri=True).close()",
    ],
)
def test_the_line_that_connects_is_named_once(warned, line):
    assert warned(line) == [line]


def test_of_the_agents_lines_the_nearest_is_named(warned):
    assert warned("dial(); dial()") == ["socket.create_connection(ADDRESS).close()  # in dial"]


def test_what_is_saved_or_harmless_raises_no_alarm(warned):
    body = """
        for path in ("/saved", "/unsaved"):
            httpx.get(URL + path, trust_env=False)
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(URL + path).close()
            async with httpx.AsyncClient(trust_env=False) as client:
                await client.get(URL + path)
        with closing(http.client.HTTPConnection(*ADDRESS)) as early:
            early.connect()
        task.step("dial", dial)
        await task.step("in a thread", asyncio.to_thread, dial)
        saved(dial)()
        import store
        await asyncio.to_thread(asyncio.run, asyncio.sleep(0))
        task.step("make", lambda: sqlite3.connect(OUTSIDE).close())
        for name in (":memory:", "", "notes.db", task.tmp / "more.db", f"file:{OUTSIDE}?mode=ro"):
            sqlite3.connect(name, uri=True).close()
    """
    assert warned(body) == []


def test_a_tests_own_stand_in_raises_no_alarm(warned, shop, tmp_path):
    def dial():
        socket.create_connection(shop.server_address).close()
        sqlite3.connect(tmp_path / "calls.db").close()

    assert warned("dial(); await asyncio.to_thread(dial)", lambda app: setattr(app, "dial", dial)) == []


def test_a_library_that_connects_in_c_is_seen_beneath_the_name_that_was_imported(
    warned, monkeypatch, request
):
    """It stands in for psycopg2, whose `connect` calls `_connect` in just this way."""
    library = ModuleType("psycopg2")
    exec(
        compile("_connect = str\ndef connect(dsn): return _connect(dsn)", "psycopg2.py", "exec"),
        vars(library),
    )
    monkeypatch.setitem(sys.modules, "psycopg2", library)
    connections._seams.cache_clear()
    request.addfinalizer(connections._seams.cache_clear)
    lines = "task.step('read', connect, 'a')\nconnect('b')"
    assert warned(lines, lambda app: setattr(app, "connect", library.connect)) == ["connect('b')"]


def test_the_drivers_that_a_trial_knows_are_named_too(warned, monkeypatch, request):
    odbc, mysql = ModuleType("pyodbc"), ModuleType("MySQLdb.connections")
    odbc.connect, mysql.Connection = lambda: None, type("Connection", (), {"__init__": lambda self: None})
    for library in (odbc, mysql):
        monkeypatch.setitem(sys.modules, library.__name__, library)
    connections._seams.cache_clear()
    request.addfinalizer(connections._seams.cache_clear)
    lines = ["pyodbc.connect()", "Connection()"]
    names = {"pyodbc": odbc, "Connection": mysql.Connection}
    assert warned("\n".join(lines), lambda app: vars(app).update(names)) == lines
