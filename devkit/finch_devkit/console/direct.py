"""A Direct call whose numbers go out as they were typed, where Python would send 19.90 as 19.9."""

import json
from dataclasses import replace
from typing import Self

from finch_devkit.console.orders import typed_json
from finch_devkit.simulator.direct import Direct
from finch_devkit.simulator.signing import Request
from finch_devkit.simulator.traffic import encode


class _Digits(float):
    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number


def read_input(text: str) -> object:
    typed_json(text, "The input")
    return json.loads(
        text.removeprefix("\ufeff").strip(),
        parse_float=_Digits,
        parse_int=lambda digits: _Digits(digits) if digits == "-0" else int(digits),
    )


class ExactDirect(Direct):
    """Takes what `read_input` gives."""

    def request(self, route: str, data: object, method: str = "POST", pinned: str = "") -> Request:
        if method == "POST":
            return replace(super().request(route, data, method, pinned), body=_written(data).encode())
        if isinstance(data, dict):  # Text goes into a query as it is.
            data = {k: v if isinstance(v, str | None) else _written(v) for k, v in data.items()}
        return super().request(route, data, method, pinned)


def _written(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_written(name)}:{_written(each)}" for name, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_written, value)) + "]"
    return value.text if isinstance(value, _Digits) else encode(value).decode()
