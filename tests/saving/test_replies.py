"""A reply that is cut, slow or endless is the same in a replay, and its row has no credential."""

import asyncio
import json
import socket
import threading
import urllib.error
import urllib.request
import zlib
from contextlib import suppress
from importlib.util import find_spec

import httpx
import pytest
import urllib3

from finch_agent.adapters.http import bodies
from finch_agent.adapters.http.identity import Request
from finch_agent.durable.codecs import raised
from tests.saving.test_effects import rows_after
from tests.saving.test_requests import caught, seen_in_each_run

KEY = "sk-dummy-4242abcd4242"


@pytest.fixture
def aiohttp():
    return pytest.importorskip("aiohttp")


@pytest.fixture
def over():
    yield (over := threading.Event())
    over.set()


def feed(shop, over, kind="application/json"):
    """One line at once, and the last when `over` is set."""

    def lines():
        yield b"%d\n" % len(shop.heard)
        over.wait()
        yield b"end\n"

    shop.routes["/x"] = lambda handler, _: handler.stream(lines(), kind)


def stored_and_seen(finch, work):
    seen = []
    rows = rows_after(finch, lambda: seen.append(work()))
    assert rows
    return b"".join(zlib.decompress(row.value) for row in rows).decode("latin-1"), seen


def test_a_reply_that_falls_short_of_its_length_fails_in_every_run(finch, shop, send):
    def cut(handler, _):
        handler.head(200, content_length=100)
        handler.wfile.write(b"total: 12")
        handler.hang_up()

    shop.routes["/x"] = cut
    plain = caught(send, "POST", f"{shop.url}/x")
    (seen,) = set(seen_in_each_run(finch, lambda: caught(send, "POST", f"{shop.url}/x")))
    assert seen[0] == plain[0] != 200


def read_by_urllib(method, url, then):
    with urllib.request.urlopen(urllib.request.Request(url, method=method)) as response:
        return response.readline() + (response.read() if then() else b"")


def read_by_urllib3(method, url, then):
    with urllib3.PoolManager() as pool, pool.request(method, url, preload_content=False) as response:
        return response.read(2) + (response.read() if then() else b"")


def read_by_aiohttp(method, url, then):
    import aiohttp

    async def read():
        async with aiohttp.ClientSession() as session, session.request(method, url) as response:
            return await response.content.readline() + (await response.read() if then() else b"")

    return asyncio.run(read())


READERS = [read_by_urllib, read_by_urllib3, *([read_by_aiohttp] if find_spec("aiohttp") else [])]


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize(
    ("method", "to_the_end", "expected"),
    [("GET", False, [b"1\n", b"2\n"]), ("POST", False, [b"1\n"] * 2), ("POST", True, [b"1\nend\n"] * 2)],
)
def test_a_slow_reply_of_no_length_is_a_stream(
    finch, shop, over, monkeypatch, read, method, to_the_end, expected
):
    monkeypatch.setattr(bodies, "WAIT_SECONDS", 0.05)
    feed(shop, over)

    def then():
        if to_the_end:
            over.set()
        return to_the_end

    assert seen_in_each_run(finch, lambda: read(method, f"{shop.url}/x", then)) == expected


def unframed(shop, over, kind):
    """Only the end of the connection would end this body."""

    def reply(handler, _):
        handler.head(200, content_type=kind, connection="close")
        handler.wfile.write(b"1\n")
        over.wait()

    shop.routes["/x"] = reply


@pytest.mark.parametrize("read", READERS)
def test_so_is_one_that_is_not_chunked(finch, shop, over, monkeypatch, read):
    monkeypatch.setattr(bodies, "WAIT_SECONDS", 0.05)
    unframed(shop, over, "application/json")
    assert seen_in_each_run(finch, lambda: read("POST", f"{shop.url}/x", bool)) == [b"1\n"] * 2


def test_a_stream_does_not_seem_to_end_after_a_read_has_failed(finch, shop, over):
    unframed(shop, over, "text/event-stream")

    def read():
        with urllib.request.urlopen(f"{shop.url}/x", b"", 0.2) as response:
            with suppress(TimeoutError):
                response.read()
            return response.read()

    assert set(seen_in_each_run(finch, lambda: caught(read))) == {("TimeoutError", "timed out")}


def test_an_ordinary_chunked_reply_is_one_row(finch, shop, send, monkeypatch):
    monkeypatch.setattr(bodies, "WAIT_SECONDS", 30)
    shop.routes["/x"] = lambda handler, _: handler.stream([b"[1,", b"2]"], "application/json")
    assert [row.encoding for row in rows_after(finch, lambda: send("POST", f"{shop.url}/x"))] == ["reply"]


def test_a_stream_read_by_aiohttp_goes_on_after_a_canceled_read(finch, shop, over, aiohttp):
    feed(shop, over, "text/event-stream")

    async def read():
        async with aiohttp.ClientSession() as session, session.post(f"{shop.url}/x") as response:
            first = await response.content.readline()
            if not over.is_set():
                with suppress(TimeoutError):
                    async with asyncio.timeout(0):
                        await response.content.readany()
                over.set()
            return first + await response.read()

    assert set(seen_in_each_run(finch, lambda: asyncio.run(read()))) == {b"1\nend\n"}


@pytest.mark.parametrize("method", ["GET", "POST"])
@pytest.mark.parametrize("kind", [None, "application/json", "text/event-stream"])
def test_a_total_timeout_by_aiohttp_is_saved(finch, shop, over, aiohttp, method, kind):
    feed(shop, over, kind)
    if kind is None:
        shop.routes["/x"] = lambda *_: over.wait()

    async def read():
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=0.3)) as session:
            try:
                async with session.request(method, f"{shop.url}/x") as response:
                    return await response.read()
            except TimeoutError:
                over.set()  # a request that is sent again is answered
                return "timed out"

    seen = []
    rows = rows_after(finch, lambda: seen.append(asyncio.run(read())))
    assert seen == ["timed out"] * 2
    assert kind or [(row.error, row.lost) for row in rows] == [("TimeoutError", method == "POST")]


def test_a_refused_connection_by_aiohttp_keeps_its_properties(finch, aiohttp):
    async def connect(port):
        async with aiohttp.ClientSession() as session:
            try:
                await session.get(f"http://127.0.0.1:{port}")
            except aiohttp.ClientConnectorError as error:
                return error.host, error.port, error.errno, type(error.os_error), str(error)

    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        plain = asyncio.run(connect(port := unused.getsockname()[1]))
        assert set(seen_in_each_run(finch, lambda: asyncio.run(connect(port)))) == {plain}


def test_an_error_keeps_its_named_tuples_and_the_errors_in_it():
    error = urllib.error.URLError(ConnectionRefusedError(111, "refused"))
    error.url, error.itself = urllib3.util.Url("http", ("me", KEY), "shop.example", object()), error
    copy = raised.load(data := raised.dump(error))
    assert (copy.url.host, copy.reason.errno, str(copy)) == ("shop.example", 111, str(error))
    assert KEY.encode() not in data


@pytest.mark.parametrize("stray", ["\n", "\r\n", " ", "\nmore"])
def test_a_key_with_a_stray_character_is_not_stored_in_the_error(finch, shop, stray):
    headers = {"Authorization": f"Bearer {KEY}{stray}"}
    stored, seen = stored_and_seen(finch, lambda: caught(httpx.get, shop.url, headers=headers))
    assert (KEY in stored, KEY in seen[0][1], len(set(seen))) == (False, True, 1)


def test_a_cookie_is_not_stored_in_an_error(finch, shop, send):
    def garble(handler, _):
        handler.wfile.write(b"garbage\r\n\r\n")
        handler.hang_up()

    shop.routes["/x"], headers = garble, {"Cookie": f"a=b; sid={KEY}"}
    stored, seen = stored_and_seen(finch, lambda: caught(send, "POST", f"{shop.url}/x", None, headers))
    assert (KEY in stored, len(set(seen))) == (False, 1)


@pytest.mark.parametrize("name", ["key", "token", "auth_token"])
def test_a_parameter_that_may_be_a_key_is_masked_and_still_tells_requests_apart(finch, shop, send, name):
    shop.routes["/x"] = lambda handler, heard: handler.reply({"next": heard.path})
    stored, seen = stored_and_seen(finch, lambda: send("GET", f"{shop.url}/x?{name}={KEY}"))
    assert (KEY in stored, set(seen)) == (False, {(200, json.dumps({"next": f"/x?{name}={KEY}"}))})
    assert len({Request("GET", f"{shop.url}/x?{name}={KEY}{each}", {}).digest for each in "12"}) == 2


@pytest.mark.parametrize("frame", [b"%s", b"data: {}\n\ndata: %s\n\n"])
@pytest.mark.parametrize(("method", "path"), [("GET", "/x"), ("POST", "/login")])
def test_a_token_in_a_stream_is_fetched_again(finch, shop, send, frame, method, path):
    text = frame % json.dumps({"access_token": KEY}).encode()
    shop.routes[path] = lambda handler, _: handler.stream([text[:20], text[20:]])
    stored, seen = stored_and_seen(finch, lambda: send(method, shop.url + path))
    assert (KEY in stored, set(seen), len(shop.heard)) == (False, {(200, text.decode())}, 2)


def test_a_purchase_whose_stream_has_a_token_is_not_made_again(finch, agent, shop):
    shop.routes["/x"] = lambda handler, _: handler.stream([b'data: {"access_token": "new"}\n\n'])
    agent.task(lambda task: [httpx.post(f"{shop.url}/x").text, task.ask("more", "More?").text])
    assert (finch.task("Go").answer("No").error.code, len(shop.heard)) == ("step_in_doubt", 1)
