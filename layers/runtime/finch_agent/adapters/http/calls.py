"""An HTTP request as a call of the engine.

The seam is beneath a client's redirects, cookies, authentication and retries, so those run in a replay as
they did at first. Any reply is a result, and so is an error. A reply is read whole before the agent sees it,
unless it is a stream, which may never end. That is passed on as it comes, and gets a second row once it is
closed. A reply that is not stored is fetched again if that is safe, and otherwise the replay is in doubt.
"""

import json
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from typing import Any, NoReturn

from finch_agent.adapters.http import policy, records
from finch_agent.adapters.http.bodies import Intake
from finch_agent.adapters.http.identity import Request
from finch_agent.adapters.http.incoming import Incoming, as_reply, from_model
from finch_agent.adapters.http.records import Record
from finch_agent.adapters.models import unlisted
from finch_agent.adapters.models.watch import spot
from finch_agent.adapters.watching import Watch, current
from finch_agent.durable import effects
from finch_agent.durable.branches import out_of_sight
from finch_agent.durable.call import Call, Codec, Result
from finch_agent.durable.codecs import raised
from finch_agent.durable.codecs.values import MAX_STEP_BYTES
from finch_agent.durable.costs import paid_key
from finch_agent.durable.perform import perform
from finch_agent.durable.row import Kind, Row, State
from finch_agent.durable.symptoms import GATEWAY_GAVE_UP, NOT_CONNECTED

MEDIA = ("image/", "audio/", "video/", "application/pdf", "application/zip")  # which report no usage
UNSTORED = {
    records.STREAMED: "a stream that was cut off",
    records.TOO_LARGE: "over 64 MiB",
    records.CREDENTIAL: "a credential. If it may be sent again, name it in Agent(unsaved=[...])",
}


def begin(method: str, url: str, headers: Mapping[Any, Any], or_model: bool = False) -> "Exchange | None":
    """None for a request that is to pass untouched. Otherwise, give it its body and then perform it.

    With `or_model` it may be a model call, since its client has no adapter for those further up.
    """
    if (watch := current()) is None or not url.startswith(("http://", "https://")):
        return None
    model = spot(method, url) if or_model else None
    is_saved, is_metered = watch.is_saving(), watch.is_metering() and method.upper() == "POST"
    if not (is_saved or is_metered or model):
        return None
    if policy.is_plumbing(request := Request(method, url, headers)):
        is_saved = is_metered = False
    is_metered = is_metered and not unlisted.is_upload(request.headers)
    is_saved = is_saved and not (policy.is_unsaved(watch, request) or policy.tidies_up(watch, request))
    return Exchange(watch, request, is_saved, is_metered, model) if is_saved or is_metered or model else None


class Tokens(dict[str, str]):
    """For an idempotency key that this run made up, the one that an earlier run sent in its place."""

    def __init__(self, _: Watch) -> None:
        super().__init__()


class Unread(set["Exchange"]):
    """The replies that the agent has yet to close. The end of its handler does that for it."""

    def __init__(self, watch: Watch) -> None:
        super().__init__()
        watch.exits.callback(lambda: list(map(Exchange.leave, list(self))))


class Exchange(Codec):
    """Each `send` is given the headers that are to replace the request's."""

    def __init__(self, watch: Watch, request: Request, is_saved: bool, is_metered: bool, model: Any) -> None:
        self._watch, self._run, self.request = watch, watch.run, request
        self._is_saved, self._is_metered, self._model = is_saved, is_metered, model
        self._bill: unlisted.Unlisted | None = None  # if it may be a call of a model API that we do not know
        self._header = request.idempotency_header
        self._headers: dict[str, str] = {}
        self._encoding = records.WHOLE
        self._dumped: tuple[bytes, Incoming] | None = None
        self._row: Row | None = None
        self._head = Record()
        self._heard: Intake | None = None  # of a stream that is being saved or counted

    def perform(self, send: Callable[[dict[str, str]], Incoming]) -> Incoming:
        def work() -> Incoming:
            incoming, intake = Incoming(Record()), self._intake()
            try:
                with out_of_sight():
                    intake.read(incoming := send(self._headers))
            except Exception as error:
                incoming.error = error
            finally:
                if incoming.close and intake.encoding == records.WHOLE:
                    incoming.close()
            return self._taken(incoming, intake)

        if call := self._model and self._model(self.request.headers, b"".join(self.request.body)):
            return from_model(call, send)
        found = perform(self._run, self._call(work, False)) if self._is_call() else None
        with out_of_sight():
            return self._handed(found or send({}), is_new=not found)

    async def perform_async(self, send: Callable[[dict[str, str]], Awaitable[Incoming]]) -> Incoming:
        async def work() -> Incoming:
            incoming, intake = Incoming(Record()), self._intake()
            try:
                with out_of_sight():
                    await intake.read_async(incoming := await send(self._headers))
            except Exception as error:
                incoming.error = error
            finally:
                if incoming.close and intake.encoding == records.WHOLE:
                    await incoming.close()
            return self._taken(incoming, intake)

        found = await perform(self._run, self._call(work, True)) if self._is_call() else None
        with out_of_sight():
            return self._handed(found or await send({}), is_new=not found)

    def chunks(self, incoming: Incoming) -> Iterator[bytes]:
        """The body, for the agent. Its adapter calls `leave`, and any `close`, when the agent is done."""
        yield from filter(None, [incoming.record.body])
        try:
            for chunk in incoming.rest or ():
                yield self._hear(chunk)
        except Exception as error:
            incoming.error = error
        self._end(incoming)

    async def chunks_async(self, incoming: Incoming) -> AsyncIterator[bytes]:
        if incoming.record.body:
            yield incoming.record.body
        while chunk := await self.next_chunk(incoming):
            yield chunk

    async def next_chunk(self, incoming: Incoming) -> bytes:
        """Of what follows the record's body, and empty at the end. It may be asked again after a cancel."""
        try:
            while incoming.rest and not incoming.error:
                if (chunk := await anext(incoming.rest, None)) is None:
                    break
                if chunk:
                    return self._hear(chunk)
        except Exception as error:
            incoming.error = error
        self._end(incoming)
        return b""

    def leave(self, ended: bool = False, error: Exception | None = None) -> None:
        heard, self._heard, row = self._heard, None, self._row
        self._watch.part(Unread).discard(self)
        if heard and self._bill:
            self._bill.count_apart(row, as_reply(self._head._replace(body=heard.body), None))
        if heard and row and row.encoding == records.STREAMED and self._run.durable and (ended or row.effect):
            record = self._head._replace(body=heard.body, ended=ended, error=self._dump_error(error))
            encoding, value = self._stored(record, records.WHOLE, is_stream=True)
            rest = Row(
                row.key + records.REST, Kind.HTTP, row.name, State.DONE, branch=row.branch, replayed=False
            )
            self._run.write(rest._replace(encoding=encoding, value=value))

    def dump(self, result: Result) -> tuple[str, bytes]:
        if not self._is_saved:
            return "", b""
        record = result.value.record._replace(error=self._dump_error(result.value.error))
        encoding, value = self._stored(record, self._encoding)
        self._dumped = value, result.value
        return encoding, value

    def load(self, row: Row, data: bytes) -> Incoming | None:
        """None if it is to be sent again."""
        self._row, request = row, self.request
        if self._header and row.token:  # the client's next try has the key that this run made up
            self._watch.part(Tokens)[request.headers[self._header]] = row.token
        if self._dumped and self._dumped[0] is data:
            if row.encoding == records.STREAMED:
                self._listen(self._dumped[1])
            return self._dumped[1]
        if row.encoding == records.STREAMED and (rest := self._run.ledger.rows.get(row.key + records.REST)):
            row, data = row._replace(encoding=rest.encoding), self._run.load(rest.value)
        if row.encoding != records.WHOLE:
            if row.effect and not (row.encoding == records.CREDENTIAL and policy.signs_in(request)):
                self._refuse(row)
            self._run.refuse_if_stopping()
            self._run.spared.discard(row.key)  # it is sent again
            return None
        record = records.load(data, request.keys)
        return Incoming(record, error=self._load_error(record.error))

    def _is_call(self) -> bool:
        """Once it has its body."""
        request = self.request
        if policy.fetches_credentials(request):
            return False
        if self._is_metered:
            content = b"".join(request.body) if request.body.size <= unlisted.MAX_BYTES else b""
            self._bill = unlisted.examine(self._watch, request.url, request.headers, content)
        return self._is_saved or bool(self._bill and self._bill.is_expected)

    def _intake(self) -> Intake:
        return Intake(self.request.method, MAX_STEP_BYTES, bool(self._bill and self._bill.is_expected))

    def _handed(self, incoming: Incoming, is_new: bool) -> Incoming:
        """`is_new` if it was sent past the engine, and so has yet to be counted."""
        if self._bill:
            self._bill.refuse_if_unpriced()
        if not incoming.record.status and incoming.error:
            raise incoming.error
        if is_new and self._bill and not incoming.record.header("content-type").startswith(MEDIA):
            self._listen(incoming)
        return incoming

    def _listen(self, incoming: Incoming) -> None:
        self._head, self._heard = incoming.record, self._intake()
        self._hear(self._head.body)
        self._watch.part(Unread).add(self)

    def _call(self, work: Callable[[], Any], is_async: bool) -> Call:
        request, name = self.request, f"{self.request.method} {self.request.host}"
        kind, key = (Kind.HTTP, f"http:{request.digest}") if self._is_saved else (Kind.MODEL, paid_key())
        call = Call(kind, name, key, work, self, is_async, cleans_up=True)
        call.saved = call.counted = self._is_saved
        call.admit, call.judge = self._admit, self._judge
        if bill := self._bill:
            call.written, call.cost = bill.written, bill if bill.is_expected else None
        if self._is_saved:
            call.arguments, call.effect = request.shown, not policy.is_read(self._watch, request)
            call.repeatable = request.method in ("PUT", "DELETE") or bool(self._header)
            if self._header:
                call.token = self._watch.part(Tokens).get(token := request.headers[self._header], token)
        return call

    def _admit(self, row: Row) -> None:
        self._headers = {self._header: row.token} if self._header and row.token else {}
        if self._bill and self._bill.is_expected:
            self._bill.admit()

    def _judge(self, incoming: Incoming, row: Row) -> Result:
        error, status = incoming.error, incoming.record.status
        fault = type(error).__name__ if error else f"HTTP {status}" if status >= 400 else ""
        is_lost = status in GATEWAY_GAVE_UP or bool(error and not NOT_CONNECTED.search(fault))
        bill = None if self._encoding == records.STREAMED else self._bill
        usage = bill.usage(row, as_reply(incoming.record, error)) if bill else None
        return Result(incoming, fault=fault, lost=is_lost, usage=usage)

    def _taken(self, incoming: Incoming, intake: Intake) -> Incoming:
        self._encoding, incoming.record = intake.encoding, incoming.record._replace(body=intake.body)
        if self._encoding == records.WHOLE:
            incoming.rest = incoming.close = None
        return incoming

    def _stored(self, record: Record, encoding: str, is_stream: bool = False) -> tuple[str, bytes]:
        is_sign_in = policy.names_a_token(self.request)
        if encoding == records.WHOLE and records.has_credential(record, is_sign_in, is_stream):
            encoding = records.CREDENTIAL
        if encoding != records.WHOLE:
            record = Record(record.status, record.reason)
        return encoding, records.dump(record, self.request.keys)

    def _hear(self, chunk: bytes) -> bytes:
        if self._heard and not self._heard.keep(chunk):
            self._heard = None
        return chunk

    def _end(self, incoming: Incoming) -> None:
        if self._row and not incoming.record.ended:  # the first run read no further
            self._refuse(self._row)
        self.leave(True, incoming.error)
        if incoming.error:
            raise incoming.error

    def _dump_error(self, error: Exception | None) -> str | None:
        """Its text may quote the cookies, and the path and the query, either of which may be a key."""
        if error is None:
            return None
        text, target = records.masked(raised.dump(error), self.request.cookies).decode(), self.request.target
        return text.replace(target, "\0") if len(target) > 8 and json.dumps(target)[1:-1] == target else text

    def _load_error(self, text: str | None) -> Exception | None:
        if not text:
            return None
        data = text.replace("\0", self.request.target).encode()
        return raised.load(records.unmasked(data, self.request.cookies))

    def _refuse(self, row: Row) -> NoReturn:
        why = f"a reply that was not stored, since it was {UNSTORED[row.encoding]}"
        effects.refuse(self._run, row._replace(error=why))
