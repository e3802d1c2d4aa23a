"""What a server wants to know, in words for the buyer, and their words as the values that it asked for.

A value is taken only if the whole of what the buyer wrote for it can be read, and in one way. "Yes, but only
two" is no yes. Anything unclear is asked again.
"""

import json
import re
import unicodedata
from contextlib import suppress
from typing import Any

from finch_agent.protocol.documents import Document

CANCEL, DECLINE = {"action": "cancel"}, {"action": "decline"}
POLITE = r"please|thanks|thank you|谢谢|请|吧|了|啊|呀"
YES = (
    r"yes|yeah|yep|y|ok|okay|sure|true|confirm(?:ed)?|approved?|accept(?:ed)?|(?:i )?agreed?"
    r"|go ahead|do it|done|proceed|是的?|好的?|对的?|可以|确认|确定|同意|行|要|需要|没问题|完成"
)
REFUSAL = r"cancel|decline|stop|never mind|取消|拒绝|算了"
NO = rf"no|nope|n|false|don't|do not|{REFUSAL}|不(?:是|要|用|行|可以|同意|需要|对|好)?|否"
NUMERALS = {
    word: number
    for words in ("zero one two three four five six seven eight nine ten", "零 一 二 三 四 五 六 七 八 九 十")
    for number, word in enumerate(words.split())
} | {"两": 2}
NUMBER = re.compile(
    rf"[$€£¥]? ?(-?\d{{1,3}}(?:,\d{{3}})+(?:\.\d+)?|-?\d+(?:\.\d+)?|{'|'.join(NUMERALS)})"
    r"(?: ?[个件位人份张晚天元块]| (?:dollar|euro|night|day|item|piece|ticket|guest|person)s?| people)?"
)
FORMATS = {
    "email": (r"[^@\s]+@[^@\s]+\.[^@\s]+", "an email address"),
    "uri": (r"\w+:\S+", "a link"),
    "date": (r"\d{4}-\d\d-\d\d", "YYYY-MM-DD"),
    "date-time": (r"\d{4}-\d\d-\d\dT\d\d:\d\d\S*", "YYYY-MM-DDThh:mm:ssZ"),
}
WORDS = {
    "yes or no": "是或否",
    "a number": "数字",
    "optional": "可不填",
    "any of": "可多选",
    "That was not clear.": "没有看明白您的回答。",
    "Answer with a line for each, as name: value.": "请每项写一行：名称: 内容。",
    "Open this link, and answer yes when you are done:": "请打开链接，完成后回答“是”：",
}


class Form:
    def __init__(self, request: Document) -> None:
        schema = request.get("requestedSchema") or {}
        self._message, self._url = str(request.get("message") or "").strip(), request.get("url")
        self._fields: dict[str, Document] = dict(schema.get("properties") or {})
        self._required = set(schema.get("required") or ())
        self._open = list(self._fields)  # what is asked for next
        self._content: Document = {}
        self._is_repeat = False

    def question(self) -> str:
        lines = [self._say("That was not clear.")] * self._is_repeat + [self._message]
        if self._url:
            lines.append(f"{self._say('Open this link, and answer yes when you are done:')} {self._url}")
        elif not self._fields:
            lines[-1] += f" ({self._say('yes or no')})"
        elif len(self._fields) == 1:
            lines[-1] += self._hint(self._open[0])
        else:
            lines += [f"- {self._title(name)}{self._hint(name)}" for name in self._open]
            lines += [self._say("Answer with a line for each, as name: value.")] * (len(self._open) > 1)
        return "\n".join(lines).strip() or "?"

    def fill(self, text: str, data: list[Any]) -> Document | None:
        """The result for the server, or None if there is more to ask."""
        self._is_repeat = True
        if not self._fields:
            agrees = _boolean(data[0] if data and not text else text)
            accept: Document = {"action": "accept"} | ({} if self._url else {"content": {}})
            return None if agrees is None else accept if agrees else DECLINE
        given = self._split(text.strip(), data)
        read = {name: _value(self._fields[name], each) for name, each in given.items()}
        is_choice = any(
            value is not None and not _is_free(self._fields[name]) for name, value in read.items()
        )
        if _consists_of(REFUSAL, text) and not any(
            _options(self._fields[name]) for name in read if is_choice
        ):
            return DECLINE
        if _boolean(text) is False and not is_choice:
            return DECLINE
        self._content |= {name: value for name, value in read.items() if value is not None}
        wanted = self._required | set(given) if given else set(self._open)
        self._open = [name for name in self._fields if name in wanted and name not in self._content]
        return None if self._open else {"action": "accept", "content": self._content}

    def _split(self, text: str, data: list[Any]) -> Document:
        """What was given for each field. Nothing, if any of it belongs to none."""
        with suppress(ValueError):
            data = [*data, json.loads(text)] if text.startswith("{") else data
        names = {_plain(label): name for name in self._fields for label in (self._title(name), name)}
        lines = [line.strip(" -*") for line in re.split(r"[\n;；]", text) if line.strip()]
        pairs = [re.split(r"\s*[:：=]\s*", line, maxsplit=1) for line in lines]
        if objects := [each for each in data if isinstance(each, dict)]:
            pairs = [list(pair) for pair in objects[0].items()]
        if pairs and all(len(pair) == 2 and _plain(pair[0]) in names for pair in pairs):
            given = {names[_plain(label)]: value for label, value in pairs}
            return given if len(given) == len(pairs) else {}
        if len(self._open) == 1 and not objects:
            return {self._open[0]: text or next(iter(data), "")}
        return {}

    def _title(self, name: str) -> str:
        return str(self._fields[name].get("title") or name)

    def _hint(self, name: str) -> str:
        field = self._fields[name]
        kind, titles = field.get("type"), " / ".join(title for title, _ in _options(field))
        hints = [
            field.get("description"),
            f"{self._say('any of')}: {titles}" if kind == "array" else titles,
            self._say("yes or no") if kind == "boolean" else "",
            self._say("a number") if kind in ("integer", "number") and not titles else "",
            *(f"{sign} {field[key]}" for sign, key in (("≥", "minimum"), ("≤", "maximum")) if key in field),
            FORMATS.get(field.get("format", ""), ("", ""))[1],
            self._say("optional") if len(self._fields) > 1 and name not in self._required else "",
        ]
        return f" ({'; '.join(filter(None, hints))})" if any(hints) else ""

    def _say(self, words: str) -> str:
        return WORDS[words] if re.search(r"[\u4e00-\u9fff]", self._message) else words


def _value(field: Document, given: Any) -> Any:
    """None if it is unclear, or not allowed."""
    kind, options = field.get("type"), _options(field)
    if kind == "array":
        parts = given if isinstance(given, list) else re.split(r"[,，、]| and ", str(given))
        chosen = [_choice(options, each) if options else str(each).strip() for each in parts]
        fits = field.get("minItems", 0) <= len(chosen) <= field.get("maxItems", len(chosen))
        return chosen if fits and None not in chosen else None
    if options:
        return _choice(options, given)
    if kind == "boolean":
        return _boolean(given)
    if kind in ("integer", "number"):
        return _number(field, given)
    text = "" if isinstance(given, dict | list | None) else str(given).strip()
    fits = max(1, field.get("minLength", 1)) <= len(text) <= field.get("maxLength", len(text))
    pattern = FORMATS.get(field.get("format", ""), ("(?s).*",))[0]
    return text if fits and re.fullmatch(pattern, text) else None


def _options(field: Document) -> list[tuple[str, Any]]:
    """Each with its title."""
    field = field.get("items") or field
    values = field.get("enum") or ([field["const"]] if "const" in field else [])
    titled = [each for each in field.get("oneOf") or field.get("anyOf") or () if "const" in each]
    return [
        *zip(map(str, field.get("enumNames") or values), values, strict=False),
        *((str(each.get("title", each["const"])), each["const"]) for each in titled),
    ]


def _is_free(field: Document) -> bool:
    return field.get("type") != "boolean" and not _options(field)


def _choice(options: list[tuple[str, Any]], given: Any) -> Any:
    for read in (lambda each: str(each).strip(), _plain, _bare, _boolean):
        wanted = read(given)
        found = {
            value
            for title, value in options
            if wanted not in (None, "") and wanted in (read(title), read(value))
        }
        if found:
            return found.pop() if len(found) == 1 else None
    return None


def _boolean(given: Any) -> bool | None:
    return True if _consists_of(YES, given) else False if _consists_of(NO, given) else None


def _number(field: Document, given: Any) -> float | None:
    if not (found := NUMBER.fullmatch(_bare(given))):
        return None
    digits = found[1].replace(",", "")
    number = NUMERALS[digits] if digits in NUMERALS else float(digits) if "." in digits else int(digits)
    if not field.get("minimum", number) <= number <= field.get("maximum", number):
        return None
    return number if field["type"] == "number" else int(number) if number % 1 == 0 else None


def _consists_of(words: str, given: Any) -> bool:
    text = re.sub(r"[,.!。、]+", " ", _plain(given))
    return bool(_bare(text)) and not re.sub(rf"(?<![a-z'])(?:{words}|{POLITE})(?![a-z'])", "", text).strip()


def _bare(given: Any) -> str:
    return re.sub(rf"(?<![a-z])(?:{POLITE})(?![a-z])", "", _plain(given)).strip(" ,").rstrip(".!。 ")


def _plain(given: Any) -> str:
    text = unicodedata.normalize("NFKC", str(given)).casefold().replace("’", "'")
    return " ".join(text.replace("_", " ").split()).rstrip(".!。")
