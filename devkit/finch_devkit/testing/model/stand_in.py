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

Headers = dict[str, str]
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

    def perform(self, send: Callable[[Headers], Reply]) -> Any:
        def answer(replaced: Headers) -> Reply:
            return self.model(self.request) or send(replaced)

        return self.call.perform(answer) if self.call else answer({})

    async def perform_async(self, send: Callable[[Headers], Awaitable[Reply]]) -> Any:
        async def answer(replaced: Headers) -> Reply:
            return self.model(self.request) or await send(replaced)

        return await (self.call.perform_async(answer) if self.call else answer({}))
