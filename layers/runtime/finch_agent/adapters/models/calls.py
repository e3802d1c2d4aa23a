"""A model's request as a call of the engine: how a try is judged, what it cost, and how it is stored.

A reply is read whole before the agent sees any of it, even a stream. Only then can a broken one be tried
again without the agent acting on half an answer, and only then is what the agent saw exactly what is saved.

A saved call is known by its request. One that is only counted, as inside a step, is paid for whenever it runs,
so its row has a random key.
"""

import json
import os
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from urllib.parse import urlsplit

from finch_agent.adapters.models import prices, records
from finch_agent.adapters.models.exchange import CUT_SHORT, Reply, Request
from finch_agent.adapters.models.meter import Meter, log_call
from finch_agent.adapters.models.outages import Outages
from finch_agent.adapters.models.verdicts import judge, retry_after
from finch_agent.durable.branches import here
from finch_agent.durable.call import Call, Result
from finch_agent.durable.codecs import raised
from finch_agent.durable.codecs.classes import name_of
from finch_agent.durable.codecs.values import MAX_STEP_BYTES
from finch_agent.durable.driver import perform
from finch_agent.durable.notices import warn_once
from finch_agent.durable.outcomes import Pause, failed
from finch_agent.durable.row import Kind, Row, State, Usage
from finch_agent.errors import Canceled, Misuse

RETRIES = 7  # about two minutes, unless the service names its own waits
MAX_COSTLY_TRIES = 3
COMPARED = 8  # of the unreached calls, to find the one that was meant

# One client may send through another, as httpx does through aiohttp. Only the outer one counts.
SENDING = ContextVar("finch_sending", default=False)


class Models:
    """What one run knows of its model calls."""

    def __init__(self, meter: Meter) -> None:
        self.meter, self.run = meter, meter.run
        self.recorder, self.outages = records.Recorder(), Outages()
        self.down: set[prices.Seller] = set()  # given up on, and not heard from since

    @property
    def saving(self) -> bool:
        # A library's lasting worker may have been started in a try that failed, and must still be served.
        return self.meter.spending.autosave and not (here().step or here().stranded or self.run.cleaning)


class ModelCall:
    def __init__(self, models: Models, request: Request) -> None:
        self._models, self._run, self._request = models, models.run, request
        tier = request.body.get("service_tier")
        self._seller = prices.Seller(request.model, request.url, request.api.provider, tier and str(tier))
        self._row: Row | None = None  # as this run has written it
        self._latest: tuple[bytes, Reply] | None = None
        self._sent_at: float | None = None  # of a try that is not yet judged
        self._unpriced: prices.Unpriced | None = None

    def perform(self, send: Callable[[], Reply]) -> Reply:
        with self._calling(send, is_async=False) as call:
            reply: Reply = perform(self._run, call)
        return reply

    async def perform_async(self, send: Callable[[], Awaitable[Reply]]) -> Reply:
        with self._calling(send, is_async=True) as call:
            reply: Reply = await perform(self._run, call)
        return reply

    def dump(self, reply: Reply) -> tuple[str, bytes]:
        kept = reply
        if len(reply.body) > MAX_STEP_BYTES:
            if self._saved:
                raise Misuse(
                    "A model's reply is over the limit of 64 MiB. Call it in a step, and attach it there."
                )
            kept = reply._replace(body=b"")
        with self._run.ledger.lock:
            self._latest = self._models.recorder.dump(self._request, kept, self._failed), reply
        return "", self._latest[0]

    def load(self, row: Row, data: bytes) -> Reply:
        self._pass(row)
        if self._latest and self._latest[0] is data:  # with all its headers, and the client's own error
            return self._latest[1]
        kind = row.usage and row.usage.raised
        return records.load_reply(data)._replace(error=raised.of_class(kind, CUT_SHORT) if kind else None)

    @contextmanager
    def _calling(self, send: Callable[[], Any], is_async: bool) -> Iterator[Call]:
        self._saved, request = self._models.saving, self._request
        key = f"model:{request.digest}" if self._saved else f"paid:{os.urandom(8).hex()}"
        call = Call(Kind.MODEL, request.model, key, send, self, is_async, saved=self._saved, retries=RETRIES)
        call.counted, call.costly, call.cleans_up = self._saved, True, True
        call.admit, call.judge, call.explain, call.written = (
            self._admit,
            self._judge,
            self._explain,
            self._written,
        )
        token = SENDING.set(True)
        try:
            yield call
            if self._row and self._saved:
                self._run.refuse_if_ended()  # or the tools that this reply asks for would run
            elif self._row:
                self._pass(self._row)
        except (Canceled, Pause) as stop:
            # LangChain reads these from whatever is not an Exception, before it raises it again. Without
            # them, the handler would get an AttributeError in place of Canceled, and never clean up.
            vars(stop).update(generations=[], llm_output=None)
            raise
        finally:
            SENDING.reset(token)
            if self._row and self._row.state is State.WAITING:  # stopped between tries
                log_call(self._row)
            elif self._sent_at and not self._row:  # nothing is known of its cost, so nothing is stored
                seconds = round(self._run.host.now() - self._sent_at, 3)
                cut = Row(
                    key, Kind.MODEL, request.model, State.STARTED, here().within, started_at=self._sent_at
                )
                log_call(cut._replace(seconds=seconds, usage=self._usage()))

    def _admit(self) -> None:
        self._models.meter.check_budget()
        try:
            self._models.meter.price(self._seller, {})
        except prices.Unpriced as error:
            self._run.halt(failed(error))
        self._sent_at = self._run.host.now()

    def _judge(self, reply: Reply, row: Row) -> Result:
        request, verdict, earlier = self._request, judge(self._request, reply), row.usage or self._usage()
        reply = reply._replace(lost=(reply.lost or "connection") if verdict.cut_short else "")
        if verdict.estimated and not verdict.error and request.streamed:
            warn_once(
                f"{request.model!r} streams no token counts, so they are estimated from the text. "
                'Over Chat Completions, ask for them with stream_options={"include_usage": True}.'
            )
        tokens = None if verdict.tokens is None and not verdict.error else verdict.tokens or {}
        try:
            usd = self._models.meter.price(self._seller, tokens)
        except prices.Unpriced as error:
            self._unpriced, usd = error, None
        usage = earlier._replace(
            usd=None if usd is None else (earlier.usd or 0) + usd,
            tokens=None if tokens is None else dict(Counter(earlier.tokens) + Counter(tokens)),
            estimated=earlier.estimated or verdict.estimated,
            costly_tries=earlier.costly_tries
            + (reply.lost == "timeout" or (verdict.cut_short and reply.status > 0)),
            transient=verdict.transient,
            # Only its class, since its text may have a URL with a key.
            raised=name_of(type(reply.error)) if reply.lost and reply.error else "",
        )
        if verdict.transient or reply.status == 429:  # the SDKs that heed this add no tries of their own
            reply = reply._replace(headers={**reply.headers, "x-should-retry": "false"})
        # One try is enough for a model that has just been given up on. The agent may have another.
        enough = usage.costly_tries >= MAX_COSTLY_TRIES or self._seller in self._models.down or self._unpriced
        self._failed, self._sent_at = bool(verdict.error), None
        wait = retry_after(reply) if verdict.transient else None
        return Result(
            reply, fault=verdict.error, hopeless=bool(enough or not verdict.transient), wait=wait, usage=usage
        )

    def _written(self, row: Row) -> None:
        self._row = row
        if row.finished:
            log_call(row)
        if self._unpriced:
            self._run.note(failed(self._unpriced))

    def _pass(self, row: Row) -> None:
        models = self._models
        with self._run.ledger.lock:
            (models.down.add if row.usage and row.usage.transient else models.down.discard)(self._seller)
            models.outages.add(row)
            if row.state is State.DONE:
                models.recorder.remember(row.key, self._request)
        if self._unpriced:
            self._run.halt(failed(self._unpriced))

    def _usage(self) -> Usage:
        url, seller = urlsplit(self._seller.url), self._seller
        origin = f"{url.scheme}://{url.netloc}"
        return Usage(None, seller.model, self._request.api.name, origin, seller.provider, seller.tier)

    def _explain(self, unreached: list[Row]) -> tuple[str, str, str]:
        def value(key: str) -> bytes:
            return self._run.load(self._run.ledger.rows[key].value)

        calls = sorted(
            (row for row in unreached if row.kind is Kind.MODEL), key=lambda row: row.started_at or 0
        )
        earlier = (records.load_request(value, row.key) for row in calls[:COMPARED])
        left = f"the {unreached[0].kind} {unreached[0].name}"
        return records.nearest_difference(earlier, json.loads(self._request.text)) or (
            "request",
            left,
            "a new call",
        )
