"""The model calls of requests. Its other requests are taken at urllib3."""

import io
from functools import wraps
from http.client import responses
from importlib import import_module
from typing import Any

from finch_agent.adapters.http import bodies
from finch_agent.adapters.models.exchange import CUT_SHORT, Reply, plain_headers
from finch_agent.adapters.models.watch import spot

CHUNK_BYTES = 8192


def hook(requests: Any) -> None:
    send, errors = requests.Session.send, requests.exceptions
    broken = errors.ConnectionError, errors.ChunkedEncodingError, errors.ContentDecodingError, errors.Timeout

    @wraps(send)
    def watched(session: Any, request: Any, **options: Any) -> Any:
        seen = spot(request.method, request.url)
        if not (call := seen and seen(request.headers, request.body)):
            with bodies.asking(bool(options.get("stream"))):
                return send(session, request, **options)

        def attempt(replaced: dict[str, str]) -> Reply:
            request.headers.update(replaced)
            head, chunks = Reply(), list[bytes]()
            try:
                with send(session, request, **options | {"stream": True}) as response:
                    head = Reply(response.status_code, plain_headers(response.headers))
                    chunks.extend(response.iter_content(CHUNK_BYTES))
            except broken as error:
                head = head.broken_by(error, isinstance(error, errors.Timeout))
            return head._replace(body=b"".join(chunks))

        reply = call.perform(attempt)
        if reply.lost:
            kind = errors.ReadTimeout if reply.lost == "timeout" else errors.ConnectionError
            lost: Any = reply.error or kind(CUT_SHORT)
            lost.request = request
            raise lost
        raw = import_module("urllib3").HTTPResponse(
            io.BytesIO(reply.body),
            reply.headers,
            reply.status,
            reason=responses.get(reply.status),
            preload_content=False,
        )
        return requests.adapters.HTTPAdapter().build_response(request, raw)

    requests.Session.send = watched
