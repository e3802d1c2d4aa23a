"""One request through each client, as `(method, url, body, headers) -> (status, text)`."""

import asyncio
import http.client
import urllib.error
import urllib.request
from importlib.util import find_spec
from urllib.parse import urlsplit

import httpx
import requests
import urllib3

SECONDS = 60


def by_httpx(method, url, body=None, headers=None, seconds=SECONDS):
    options = {"content": body, "headers": headers, "timeout": seconds}
    response = httpx.request(method, url, follow_redirects=True, verify=False, **options)
    return response.status_code, response.text


def by_httpx_async(method, url, body=None, headers=None, seconds=SECONDS):
    async def send():
        async with httpx.AsyncClient(follow_redirects=True, verify=False, timeout=seconds) as client:
            response = await client.request(method, url, content=body, headers=headers)
        return response.status_code, response.text

    return asyncio.run(send())


def by_requests(method, url, body=None, headers=None, seconds=SECONDS):
    response = requests.request(method, url, data=body, headers=headers, timeout=seconds)
    return response.status_code, response.text


def by_urllib3(method, url, body=None, headers=None, seconds=SECONDS):
    with urllib3.PoolManager(retries=urllib3.Retry(None, connect=False, read=False, redirect=3)) as pool:
        response = pool.request(method, url, body=body, headers=headers, timeout=seconds)
    return response.status, response.data.decode()


def by_urllib(method, url, body=None, headers=None, seconds=SECONDS):
    try:
        response = urllib.request.urlopen(
            urllib.request.Request(url, body, headers or {}, method=method), None, seconds
        )
    except urllib.error.HTTPError as refusal:
        response = refusal
    with response:
        return response.status, response.read().decode()


def by_pieces(method, url, body=None, headers=None, seconds=SECONDS):
    """As xmlrpc does."""
    connection = http.client.HTTPConnection((parts := urlsplit(url)).netloc, timeout=seconds)
    try:
        connection.putrequest(method, f"{parts.path}?{parts.query}".rstrip("?"))
        for name, value in {"Content-Length": len(body or b""), **(headers or {})}.items():
            connection.putheader(name, value)
        connection.endheaders()
        connection.send(body or b"")
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


def by_aiohttp(method, url, body=None, headers=None, seconds=SECONDS):
    import aiohttp

    async def send():
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(sock_read=seconds)) as session,
            session.request(method, url, data=body, headers=headers) as response,
        ):
            return response.status, await response.text()

    return asyncio.run(send())


CLIENTS = [by_httpx, by_httpx_async, by_requests, by_urllib3, by_urllib, by_pieces]
# tests/slow/test_clients.py runs these tests again where aiohttp is installed.
CLIENTS += [by_aiohttp] if find_spec("aiohttp") else []
