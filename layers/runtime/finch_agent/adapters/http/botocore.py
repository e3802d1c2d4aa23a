"""botocore, for Bedrock. Every other AWS call is taken at urllib3."""

import io
from functools import wraps
from importlib import import_module
from typing import Any

from finch_agent.adapters.models.exchange import Reply, plain_headers
from finch_agent.adapters.models.watch import spot


def hook(httpsession: Any) -> None:
    send = httpsession.URLLib3Session.send
    errors, urllib3 = import_module("botocore.exceptions"), import_module("urllib3")
    timeouts = errors.ReadTimeoutError, errors.ConnectTimeoutError, urllib3.exceptions.TimeoutError

    @wraps(send)
    def watched(session: Any, request: Any) -> Any:
        seen = spot(request.method, request.url)
        if not seen:
            return send(session, request)
        if hasattr(file := request.body, "read"):  # InvokeModel takes one, and each signing reads it
            start, request.body = file.tell(), file.read()
            file.seek(start)
        headers = {
            name: text.decode() if isinstance(text, bytes) else text for name, text in request.headers.items()
        }
        if not (call := seen(headers, request.body)):
            return send(session, request)

        def attempt(replaced: dict[str, str]) -> Reply:
            request.headers.update(replaced)
            head, chunks = Reply(), list[bytes]()
            try:
                response = send(session, request)
                head = Reply(response.status_code, plain_headers(response.headers))
                response.raw.enforce_content_length = True
                chunks.extend(response.raw.stream() if request.stream_output else [response.content])
            except (errors.ConnectionError, errors.HTTPClientError, urllib3.exceptions.HTTPError) as error:
                ours = error if isinstance(error, errors.BotoCoreError) else None
                head = head.broken_by(ours, isinstance(error, timeouts))
            return head._replace(body=b"".join(chunks))

        reply = call.perform(attempt)
        if reply.lost:
            kind = errors.ReadTimeoutError if reply.lost == "timeout" else errors.ConnectionClosedError
            raise reply.error or kind(endpoint_url=request.url)
        headers = {**reply.headers, "content-length": str(len(reply.body))}
        raw = urllib3.HTTPResponse(io.BytesIO(reply.body), headers, reply.status, preload_content=False)
        return import_module("botocore.awsrequest").AWSResponse(request.url, reply.status, headers, raw)

    httpsession.URLLib3Session.send = watched
