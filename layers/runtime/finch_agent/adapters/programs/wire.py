"""HTTP on both sides of the relay: one request from a program, and the same to its service."""

import base64
import http.client
import socket
import ssl
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from functools import cached_property
from io import BufferedReader
from typing import NamedTuple
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

from finch_agent.adapters.models.exchange import Reply, plain_headers

NOT_FOUND = Reply(404, {"content-type": "application/json"}, b"{}")
# These are about one connection. With no accept-encoding, the reply comes as we can read it.
HOP = ("host", "connection", "keep-alive", "expect", "upgrade", "te", "accept-encoding", "proxy-connection")
FRAMING = ("content-length", "transfer-encoding")
LINE_BYTES = 64 * 1024
TIMEOUT_SECONDS = 600  # with no byte, as in the makers' SDKs


class Heard(NamedTuple):
    method: str
    target: str
    headers: dict[str, str]
    body: bytes


def read(connection: socket.socket) -> Heard | None:
    """None if it is not a whole request."""
    connection.settimeout(None)  # the agent may have set a default
    with suppress(OSError, ValueError, http.client.HTTPException), connection.makefile("rb") as stream:
        method, target, _ = stream.readline(LINE_BYTES).decode("latin-1").split(" ")
        headers = {name.lower(): value for name, value in http.client.parse_headers(stream).items()}
        if "expect" in headers:
            connection.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
        if "transfer-encoding" in headers:
            body = b"".join(_chunks(stream))
        elif len(body := stream.read(size := int(headers.get("content-length", 0)))) != size:
            return None
        kept = {name: value for name, value in headers.items() if name not in HOP + FRAMING}
        return Heard(method, target, kept, body)
    return None


def write(connection: socket.socket, reply: Reply) -> None:
    """A reply that did not come whole is a lost connection to the program too."""
    headers = {name: value for name, value in reply.headers.items() if name not in HOP}
    headers |= {"content-length": str(len(reply.body)), "connection": "close"}
    lines = [f"HTTP/1.1 {reply.status} ", *(f"{name}: {value}" for name, value in headers.items()), "", ""]
    with suppress(OSError):
        connection.sendall(
            b"" if reply.lost else "\r\n".join(lines).encode("latin-1", "replace") + reply.body
        )


def has_hung_up(connection: socket.socket) -> bool:
    try:
        return not connection.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
    except OSError as error:
        return not isinstance(error, BlockingIOError)


class Upstream:
    """Sends requests as a program with this environment would: by its proxy, and with its certificates."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._env, self._open = env, set[socket.socket]()
        names = sorted(name for name in env if name.lower().endswith("_proxy") and env[name])
        self._proxies = {name.lower().removesuffix("_proxy"): env[name] for name in names}

    def send(self, heard: Heard) -> Reply:
        reply, chunks, line = Reply(), list[bytes](), None
        connection, target, headers = self._connection(urlsplit(heard.target))
        try:
            with closing(connection):
                connection.request(heard.method, target, heard.body or None, heard.headers | headers)
                if line := connection.sock:  # there is none if the reply is a saved one
                    self._open.add(line)
                with connection.getresponse() as response:
                    reply = Reply(response.status, plain_headers(dict(response.headers)))
                    while chunk := response.read1(LINE_BYTES):
                        chunks.append(chunk)
                    if response.length:
                        raise ConnectionError
        except (OSError, http.client.HTTPException) as error:
            reply = reply.broken_by(None, isinstance(error, TimeoutError))
        finally:
            self._open -= {line}
        return reply._replace(body=b"".join(chunks))

    def hang_up(self) -> None:
        for line in list(self._open):
            with suppress(OSError):
                socket.socket.shutdown(line, socket.SHUT_RDWR)  # beneath TLS, which another thread is reading

    def _connection(self, url: SplitResult) -> tuple[http.client.HTTPConnection, str, dict[str, str]]:
        host, target = url.netloc.rpartition("@")[2], url._replace(scheme="", netloc="").geturl()
        named = self._proxies.get(url.scheme) or self._proxies.get("all")
        proxy = None
        if named and not proxy_bypass_environment(host, self._proxies):
            proxy = urlsplit(named if "://" in named else f"//{named}")
        first = proxy.netloc.rpartition("@")[2] if proxy else host
        own, to_proxy = _basic("authorization", url), _basic("proxy-authorization", proxy) if proxy else {}
        if url.scheme != "https":
            plain = http.client.HTTPConnection(first, timeout=TIMEOUT_SECONDS)
            return plain, f"http://{host}{target}" if proxy else target, own | to_proxy
        connection = http.client.HTTPSConnection(first, timeout=TIMEOUT_SECONDS, context=self._tls)
        if proxy:
            connection.set_tunnel(url.hostname or "", url.port or 443, to_proxy)
        return connection, target, own

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        context = ssl.create_default_context()
        for file in filter(None, map(self._env.get, ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"))):
            with suppress(OSError):
                context.load_verify_locations(file)
        return context


def _basic(header: str, url: SplitResult) -> dict[str, str]:
    pair = unquote(f"{url.username}:{url.password or ''}").encode()
    return {header: f"Basic {base64.b64encode(pair).decode()}"} if url.username else {}


def _chunks(stream: BufferedReader) -> Iterator[bytes]:
    while size := int(stream.readline(LINE_BYTES).partition(b";")[0], 16):
        yield stream.read(size + 2)[:-2]
    http.client.parse_headers(stream)
