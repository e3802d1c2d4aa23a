"""Which API a request is for, by its path. Hosts do not count, since many services copy these APIs."""

import re
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from finch_agent.adapters.models.makers import MAKERS, Api

# Those that are not paid for now come first, since /async/chat/completions ends as a chat's path does.
APIS = sorted((api for maker in MAKERS for api in maker.apis), key=lambda api: api.paid == "now")
_PATHS = [(api, re.compile(f"(?:{api.path})/?$")) for api in APIS]


class Route(NamedTuple):
    api: Api
    model: str  # when the path names it
    url: str  # bare


def bare_url(url: str) -> str:
    """With no query or password, either of which may be a key."""
    return re.sub("(?<=://)[^/]*@", "", url.partition("?")[0], count=1)


def recognise(method: str, url: str) -> Route | None:
    return _route(bare_url(url)) if method.upper() == "POST" else None


@lru_cache(64)
def _route(url: str) -> Route | None:
    plain = unquote(url)
    for api, path in _PATHS:
        if match := path.search(plain):
            return Route(api, match[match.lastindex] if match.lastindex else "", url)
    return None
