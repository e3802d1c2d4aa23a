"""A model's request as a call of the engine: how a try is judged, what it cost, and how it is stored.

A reply is read whole before the agent sees any of it, even a stream. Only then can a broken one be tried
again without the agent acting on half an answer, and only then is what the agent saw exactly what is saved.

A saved call is known by its request. One that is only counted, as inside a step, is paid for whenever it
runs, so its row has a random key.
"""

import json
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

from finch_agent.adapters.models import prices, records
from finch_agent.adapters.models.bills import Bill
from finch_agent.adapters.models.events import read_events
from finch_agent.adapters.models.exchange import CUT_SHORT, Reply, Request
from finch_agent.adapters.models.meter import Meter, log_call
from finch_agent.adapters.models.outages import Outages
from finch_agent.adapters.models.verdicts import Verdict, judge, retry_after
from finch_agent.adapters.watching import Watch, only_counted
from finch_agent.durable.branches import here, unseen
from finch_agent.durable.call import Call, Codec, Result
from finch_agent.durable.codecs import classes, raised, values
from finch_agent.durable.costs import paid_key
from finch_agent.durable.notices import warn_once
from finch_agent.durable.outcomes import Pause
from finch_agent.durable.perform import perform
from finch_agent.durable.row import Kind, Row, State
from finch_agent.errors import Canceled, Misuse
from finch_agent.protocol.documents import encode

RETRIES = 7  # about two minutes, unless the service names its own waits
MAX_COSTLY_TRIES = 3
COMPARED = 8  # of the unreached calls, to find the one that was meant


class Models:
    """What one run knows of its model calls."""

    def __init__(self, watch: Watch) -> None:
        self.run, self.recorder, self.outages = watch.run, records.Recorder(), Outages()
        self.meter: Meter = watch.run.context._meter if watch.run.context else Meter(watch.run)
        watch.on_busy.append(lambda: list(map(watch.run.unsettle, self.outages.meant())))
        self.down: set[prices.Seller] = set()  # given up on, and not heard from since

    @property
    def saving(self) -> bool:
        is_unsaved = here().step or here().stranded or self.run.cleaning or only_counted.get()
        return self.meter.options.autosave and not is_unsaved


class ModelCall(Codec):
    """Each `send` is given the headers that are to replace the request's."""

    def __init__(self, models: Models, request: Request) -> None:
        self._models, self._run, self._request, self._saved = models, models.run, request, models.saving
        self._bill = Bill(models.meter, request)
        self._row: Row | None = None  # as this run last wrote it
        self._dumped: tuple[bytes, Reply] | None = None

    def perform(self, send: Callable[[dict[str, str]], Reply]) -> Any:
        with self._calling(send, is_async=False) as call:
            return perform(self._run, call)

    async def perform_async(self, send: Callable[[dict[str, str]], Awaitable[Reply]]) -> Any:
        with self._calling(send, is_async=True) as call:
            return await perform(self._run, call)

    def dump(self, result: Result) -> tuple[str, bytes]:
        is_huge = len(result.value.body) > values.MAX_STEP_BYTES
        if is_huge and self._saved:
            raise Misuse("A model's reply is over 64 MiB. Call the model in a step, and attach it there.")
        kept = result.value._replace(body=b"") if is_huge else result.value
        with self._run.ledger.lock:
            self._dumped = self._models.recorder.dump(self._request, kept, bool(result.fault)), result.value
        return "", self._dumped[0]

    def load(self, row: Row, data: bytes) -> Reply:
        self._pass(row)
        if self._dumped and self._dumped[0] is data:  # with all its headers, and the client's own error
            return self._dumped[1]
        kind = row.usage and row.usage.raised
        return records.load_reply(data)._replace(error=raised.of_class(kind, CUT_SHORT) if kind else None)

    @contextmanager
    def _calling(self, send: Callable[[dict[str, str]], Any], is_async: bool) -> Iterator[Call]:
        def work() -> Any:
            return send(self._request.sign())

        key = f"model:{self._request.digest}" if self._saved else paid_key()
        call = Call(Kind.MODEL, self._request.model, key, work, self, is_async, costly=True, cleans_up=True)
        call.saved = call.counted = self._saved
        call.retries, call.cost, call.admit = RETRIES, self._bill, lambda _: self._bill.admit()
        call.judge, call.written, call.explain = self._judge, self._written, self._explain
        token = unseen.set(True)  # one client may send through another, as httpx does through aiohttp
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
            unseen.reset(token)
            if (row := self._row) and not row.finished:  # it was stopped in a try, or between two
                seconds = round(self._run.host.now() - (row.started_at or 0), 3)
                log_call(row._replace(seconds=seconds))

    def _judge(self, reply: Reply, row: Row) -> Result:
        request, bill = self._request, self._bill
        events, is_stream = read_events(reply.headers.get("content-type", ""), reply.body)
        verdict = judge(request, reply, events, is_stream)
        if verdict.error:
            usage = bill.failed(row, reply, events, verdict.cut_short)
        elif (usage := bill.succeeded(row, reply, events)).estimated and is_stream and not row.usage:
            warn_once(
                f"{request.model!r} streams no token counts, so they are estimated from the text. "
                'Over Chat Completions, ask for them with stream_options={"include_usage": True}.'
            )
        reply = _as_delivered(reply, verdict)
        # Only its class, since its text may have a URL with a key.
        raised = classes.name_of(type(reply.error)) if reply.lost and reply.error else ""
        usage = usage._replace(transient=verdict.transient, raised=raised)
        # One try is enough for a model that has just been given up on. The agent may have another.
        enough = usage.costly_tries >= MAX_COSTLY_TRIES or bill.seller in self._models.down
        if enough or not verdict.transient:
            return Result(reply, fault=verdict.error, hopeless=True, usage=usage)
        return Result(reply, fault=verdict.error, wait=retry_after(reply), usage=usage)

    def _written(self, row: Row) -> None:
        self._row = row
        self._bill.written(row)

    def _pass(self, row: Row) -> None:
        models = self._models
        with self._run.ledger.lock:
            is_down = row.usage and row.usage.transient
            (models.down.add if is_down else models.down.discard)(self._bill.seller)
            models.outages.add(row)
            if row.state is State.DONE:
                models.recorder.remember(row.key, self._request)
        self._bill.passed(row)

    def _explain(self, unreached: list[Row]) -> tuple[str, str, str] | None:
        run, calls = self._run, [row for row in unreached if row.kind is Kind.MODEL]
        keys = [row.key for row in sorted(calls, key=lambda row: row.started_at or 0)[:COMPARED]]
        earlier = (
            records.load_request(lambda key: run.load(run.ledger.rows[key].value), each) for each in keys
        )
        return records.nearest_difference(earlier, json.loads(self._request.text))


def _as_delivered(reply: Reply, verdict: Verdict) -> Reply:
    """Half an answer, or none, must reach the agent as an error, whatever SDK it uses."""
    is_lost = verdict.cut_short and verdict.transient
    if (error := verdict.hidden) and not is_lost:  # some SDKs read an error's fields from the top
        headers = {**reply.headers, "content-type": "application/json"}
        reply = Reply(502 if verdict.transient else 400, headers, encode(error | {"error": error}))
    if verdict.transient or reply.status == 429:  # the SDKs that heed this add no tries of their own
        reply = reply._replace(headers={**reply.headers, "x-should-retry": "false"})
    return reply._replace(lost=(reply.lost or "connection") if is_lost else "")
