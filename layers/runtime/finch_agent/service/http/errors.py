"""Turn whatever happens in an operation into a reply, in time, with one log line."""

from collections.abc import Callable

from finch_agent.alarm import TimeUp, within
from finch_agent.events import Event
from finch_agent.protocol.refusals import Refusal, unavailable
from finch_agent.service.http.gateway import Request, Response
from finch_agent.storage.aws import Unavailable
from finch_agent.telemetry import count, describe, logger, redact

SEND_SECONDS = 0.5


def reply(
    request: Request, now: float, work: Callable[[], Response], refuse: Callable[[Refusal], bytes]
) -> Response:
    try:
        response = within(request.ends_at - SEND_SECONDS - now, work)
    except Refusal as error:
        refusal = error
    except Unavailable as error:
        refusal = unavailable(str(error))
    except TimeUp:
        refusal = unavailable("AWS did not answer in time")
    except Exception as error:
        refusal = Refusal(500, "internal_error", describe(error))
    else:
        logger.info(Event.REPLIED, status=response.status)
        return response
    ours = refusal.status >= 500
    log = logger.error if ours else logger.warning
    log(
        Event.REFUSED,
        status=refusal.status,
        code=refusal.code,
        cause=redact(refusal.cause),
        path=ascii(request.path)[1:-1][:300],
    )
    count("Unavailable" if ours else "Refused")
    return Response(refusal.status, refuse(refusal))
