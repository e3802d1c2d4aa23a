"""The agent's ways to the shop and the basket. Nothing here knows that its calls are saved."""

import os
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import httpx
from anyio.from_thread import start_blocking_portal
from mcp import ClientSession, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import TextContent

Basket = Callable[..., str]
SECONDS = 120  # the machine is kept very busy


class Transport(httpx.HTTPTransport):
    on_reply: Callable[[str], None]  # given a request's name when its reply has come, and is not yet saved

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        response = super().handle_request(request)
        self.on_reply(request.url.params["name"])
        return response


to_shop = Transport(verify=False)  # It speaks no TLS, so it need not load certificates.
shop = httpx.Client(base_url=os.environ["SOAK_SHOP"], transport=to_shop, timeout=SECONDS)


@contextmanager
def basket(transport: str, **always: str) -> Iterator[Basket]:
    """A session on a loop in another thread, as a sync framework keeps one."""
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(_session(transport)) as session:

        def use(tool: str, **arguments: str) -> str:
            result = portal.call(session.call_tool, tool, always | arguments)
            (text,) = result.content
            assert isinstance(text, TextContent) and not result.is_error, result
            return text.text

        yield use


@asynccontextmanager
async def _session(transport: str) -> AsyncIterator[ClientSession]:
    arguments = [str(Path(__file__).with_name("basket.py")), os.environ["SOAK_FOLDER"]]
    own = StdioServerParameters(command=sys.executable, args=arguments)
    opening = stdio_client(own) if transport == "stdio" else streamable_http_client(os.environ["SOAK_BASKET"])
    async with opening as streams, ClientSession(*streams) as session:
        await session.initialize()
        yield session
