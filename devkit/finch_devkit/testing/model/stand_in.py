"""Answers model calls in place of the network, beneath the runtime's saving and retries."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple
from unittest.mock import patch

from finch_agent.adapters import hooks
from finch_agent.adapters.models import watch
from finch_agent.adapters.models.calls import ModelCall
from finch_agent.adapters.models.exchange import Reply, Request

Model = Callable[[Request], Reply | None]


@contextmanager
def standing_in(model: Model) -> Iterator[None]:
    """`model` answers each model call. It reaches the network only on a None."""
    hooks.install(hooks.CLIENTS)
    with patch.object(watch, "stand_in", partial(_Answered, model)):
        yield


class _Answered(NamedTuple):
    model: Model
    request: Request
    call: ModelCall | None

    def perform(self, send: Callable[[], Reply]) -> Any:
        def answer() -> Reply:
            return self.model(self.request) or send()

        return self.call.perform(answer) if self.call else answer()

    async def perform_async(self, send: Callable[[], Awaitable[Reply]]) -> Any:
        async def answer() -> Reply:
            return self.model(self.request) or await send()

        return await (self.call.perform_async(answer) if self.call else answer())
