"""Signs a request to Bedrock afresh for each try. A signature lasts five minutes, and our waits may not.

boto3, aiobotocore, litellm and the SDKs of Anthropic and OpenAI all sign with botocore before their HTTP
client sees the request. So that signing is remembered, and done again.
"""

from collections.abc import Callable
from copy import copy, deepcopy
from functools import partial, wraps
from typing import Any

SIGNERS = ("SigV4Auth", "CrtSigV4Auth")
SERVICES = ("bedrock", "aws-external-anthropic")
HEADERS = ("authorization", "x-amz-date")
REMEMBERED = 256  # each holds a request's body, and one that is no model call is never asked for

_signed: dict[str, Callable[[], dict[str, str]]] = {}  # by Authorization header


def hook(module: Any) -> None:
    kind = next(getattr(module, name) for name in SIGNERS if hasattr(module, name))
    add_auth = kind.add_auth

    def again(auth: Any, request: Any) -> dict[str, str]:
        add_auth(auth, request)
        return {name: request.headers[name] for name in HEADERS if name in request.headers}

    @wraps(add_auth)
    def remembered(auth: Any, request: Any) -> None:
        add_auth(auth, request)
        if str(auth._service_name).startswith(SERVICES) and "authorization" in request.headers:
            kept = copy(request)
            kept.headers = deepcopy(request.headers)  # boto3 goes on to turn its own into bytes
            _signed[request.headers["authorization"]] = partial(again, auth, kept)
            for old in list(_signed)[:-REMEMBERED]:
                _signed.pop(old, None)

    kind.add_auth = remembered


def signer(authorization: str) -> Callable[[], dict[str, str]]:
    """For the request that has this header. It gives the headers to replace, if there are any."""
    return _signed.pop(authorization, dict)
