"""Takes secrets out of text that somebody will read.

An agent's exception may quote its API key, or a signed URL of its own. Nothing marks which of the agent's
variables are secret, so each one is, unless it is too short to be or is plainly a setting. A log is kept for
weeks and read by anyone with access to the account, so it loses all of a URL but the host. The developer's
own screen shows replies, whose links must work, so it loses only a password, and a query that grants access.
"""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote, quote_plus, unquote

# Both must match, so that a key that was pasted under the wrong name stays hidden.
SETTING_NAME = re.compile(r"(?i)(.*_)?(MODEL(_ID|_NAME)?|REGION|LOG_LEVEL|LANGUAGE|LOCALE|TIMEZONE|TZ)")
SETTING_VALUE = re.compile(r"(?!sk[-_])[A-Za-z0-9]{1,12}([-_./:][A-Za-z0-9]{1,12}){0,11}")

URL = re.compile(r"""(?i)\b([a-z][a-z0-9+.-]{0,20}://)(?:[^\s/]*@)?([^\s/?#'"]*)[^\s'"]*""")
# Without the bracket or full stop that follows a link in a sentence.
QUERY = re.compile(r"""\?[^\s"'<>?]*[^\s"'<>?).,\]]""")
GRANT = re.compile(
    r"(?i)[?&;_-](sig|signature|credential|secret|password|(api|access|auth)[_-]?(key|token))="
    r"|[?&;](key|token)="
    r"|[_-](key|token)=[^&]{16}"  # `sort_key=name` is too short to open anything
)
PASSWORD = re.compile(r"""(://[^\s/?#'":]*:)[^\s/?#'"]+@""")


class Secrets:
    """A value stays hidden after it was replaced, since a running task may still hold it."""

    def __init__(self, label: str = "[secret]", shortest: int = 6) -> None:
        """`label` may hold `{name}`. Hiding a value under `shortest` characters would garble other text."""
        self._label, self._shortest = label, shortest
        self._labels: dict[str, str] = {}

    def add(self, variables: Mapping[str, str]) -> None:
        labels = {
            spelling: self._label.format(name=name)
            for name, value in variables.items()
            if len(value) >= self._shortest and not _is_setting(name, value)
            for spelling in _spellings(value)
        }
        # Longest first, as one secret may hold another. A new dict, as another thread may be reading.
        self._labels = dict(sorted((self._labels | labels).items(), key=lambda each: -len(each[0])))

    @property
    def spellings(self) -> list[str]:
        return list(self._labels)

    def mask(self, text: str) -> str:
        for secret, label in self._labels.items():
            text = text.replace(secret, label)
        return text

    def for_log(self, text: str) -> str:
        return URL.sub(r"\1\2/...", self.mask(text)).encode(errors="backslashreplace").decode()

    def for_screen(self, text: str) -> str:
        # A secret that is itself a URL goes first, while it is whole. Any other goes last, since a space
        # in its label would end a query early.
        for secret, label in self._labels.items():
            if "://" in secret:
                text = text.replace(secret, label)
        return self.mask(QUERY.sub(_without_grant, PASSWORD.sub(r"\1***@", text)))


def redacted(value: Any, redact: Callable[[str], str]) -> Any:
    """A JSON value, with `redact` applied to each of its strings."""
    if isinstance(value, dict):
        return {redact(name): redacted(each, redact) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [redacted(each, redact) for each in value]
    return redact(value) if isinstance(value, str) else value


def _without_grant(query: re.Match[str]) -> str:
    """The query may be inside JSON, or hold another URL."""
    return "?[hidden]" if GRANT.search(unquote(query[0]).replace("\\u0026", "&")) else query[0]


def _is_setting(name: str, value: str) -> bool:
    return bool(SETTING_NAME.fullmatch(name) and SETTING_VALUE.fullmatch(value))


def _spellings(value: str) -> list[str]:
    quoted = (repr(value), json.dumps(value), json.dumps(value, ensure_ascii=False))
    in_urls = (escape(value, safe="", errors="replace") for escape in (quote, quote_plus))
    return [value, *in_urls, *(each[1:-1] for each in quoted)]
