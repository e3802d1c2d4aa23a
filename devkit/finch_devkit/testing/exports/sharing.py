"""Model requests that share what they repeat of each other, in memory and in an export's files.

In a file, what is repeated is `{"finch:same_as": FILE, "at": PATH}`, the value at that place in that file's
request. With `from` and `to` it stands in a list for some of that list's items. A string that is shared in
part is `{"finch:text": [...]}`, a list of its pieces. Places count items and never characters, so a person
can reword any text, and it changes in every request that repeats it.
"""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from finch_devkit.testing.exports.rope import Rope, joined

MARK = "finch:"  # a request's own name that starts so is written with one more
SAME_AS, TEXT = f"{MARK}same_as", f"{MARK}text"

Path = tuple[str | int, ...]


class Repeat(NamedTuple):
    source: "Shared"
    first: int
    items: Rope


@dataclass(eq=False)
class Shared:
    """An object, a list, or a string in pieces. Each of its entries is a leaf, or repeats another's."""

    kind: type
    call: str  # whose request had it first, and where
    path: Path
    entries: list[Rope | Repeat]
    is_cited: bool = False  # a Repeat counts its items

    def __post_init__(self) -> None:
        self.items = joined([each.items if isinstance(each, Repeat) else each for each in self.entries])
        self.is_own: bool = all(
            isinstance(each, Rope) and (not isinstance(each.value, Shared) or each.value.is_own)
            for each in self.entries
        )

    def __len__(self) -> int:
        return self.items.count if self.items else 0

    def repeat(self, start: int, end: int) -> Repeat:
        assert self.items
        items, self.is_cited = joined(self.items.between(start, end)), True
        assert items
        return Repeat(self, self.items.find(start)[0], items)

    @cached_property
    def members(self) -> dict[str, Rope]:
        return {each.name: each for each in self.entries if isinstance(each, Rope)}

    @cached_property
    def _kept(self) -> Any:
        return self.built(self.items.walk() if self.items else (), plain)

    def built(self, leaves: Iterable[Rope], value_of: Callable[[Any], Any]) -> Any:
        if self.kind is dict:
            return {each.name: value_of(each.value) for each in leaves}
        values = [value_of(each.value) for each in leaves]
        return "".join(values) if self.kind is str else values


def plain(value: Any) -> Any:
    """As JSON, with all that it repeats. Parts of the result are shared, so it must not be changed."""
    if not isinstance(value, Shared):
        return value
    return value._kept if value.is_own or not value.items else value.built(value.items.walk(), plain)


def sources_first(call: str, sources: Callable[[str], Iterable[str]], known: Container[str]) -> Iterator[str]:
    """The calls to add to `known`, in turn, to get to this one. The chain is too long for recursion."""
    waiting, opened = [call], set[str]()
    while waiting:
        if (top := waiting[-1]) in known:
            waiting.pop()
        elif not (missing := [each for each in sources(top) if each not in known]):
            yield waiting.pop()
        elif top in opened:
            raise ValueError(f"{top} repeats itself")
        else:
            opened.add(top)
            waiting += missing


def written(value: Any, files: Mapping[str, str], call: str, path: Path = ()) -> Any:
    """`value` is at `path` in the request of `call`. What comes from a call with no file is written out."""

    def inner(leaf: Any, step: str | int) -> Any:
        return written(leaf, files, call, (*path, step))

    if isinstance(value, Shared) and (value.call, value.path) != (call, path):
        if value.call in files:
            return {SAME_AS: files[value.call], "at": list(value.path)}
        value = plain(value)
    if isinstance(value, Shared) and value.kind is dict:
        value = {name: each.value for name, each in value.members.items()}
    if isinstance(value, dict):
        return {MARK * name.startswith(MARK) + name: inner(each, name) for name, each in value.items()}
    if not isinstance(value, Shared):
        return [inner(each, n) for n, each in enumerate(value)] if isinstance(value, list) else value
    if value.kind is str and value.is_own and not value.is_cited:
        return plain(value)
    items, number = [], 0
    for each in value.entries:
        if isinstance(each, Repeat) and each.source.call in files:
            place = {"at": list(each.source.path), "from": each.first, "to": each.first + each.items.count}
            items.append({SAME_AS: files[each.source.call], **place})
            number += each.items.count
            continue
        for leaf in (each.items if isinstance(each, Repeat) else each).walk():
            items.append(inner(leaf.value, number))
            number += 1
    return {TEXT: items} if value.kind is str else items


class Reader:
    """Undoes `written`."""

    def __init__(self, request_in: Callable[[str], Any]) -> None:
        self._request_in, self._read = request_in, dict[str, Shared]()

    def request(self, file: str) -> Shared:
        for each in sources_first(file, lambda name: _files_in(self._request_in(name)), self._read):
            self._read[each] = self._value(self._request_in(each), each, ())
        return self._read[file]

    def _value(self, value: Any, file: str, path: Path) -> Any:
        if isinstance(value, list):
            return self._sequence(list, value, file, path)
        if not isinstance(value, dict):
            return value
        if SAME_AS in value:
            return self._at(value, file)
        if TEXT in value:
            return self._sequence(str, value[TEXT], file, path)
        members = {name.removeprefix(MARK): each for name, each in value.items()}
        leaves = (Rope(self._value(each, file, (*path, name)), name=name) for name, each in members.items())
        return Shared(dict, file, path, list(leaves))

    def _sequence(self, kind: type, items: list[Any], file: str, path: Path) -> Shared:
        entries, number = list[Rope | Repeat](), 0
        for item in items:
            if isinstance(item, dict) and SAME_AS in item and "from" in item:
                source = self._at(item, file)
                fits = isinstance(source, Shared) and source.kind is kind
                if not (fits and 0 <= item["from"] < item["to"] <= len(source)):
                    raise _lacking(item, file)
                entries.append(source.repeat(item["from"], item["to"]))
                number += item["to"] - item["from"]
            elif kind is str and not isinstance(item, str):
                raise ValueError(f"{file} has a {TEXT} with a piece that is no string")
            else:
                entries.append(Rope(self._value(item, file, (*path, number))))
                number += 1
        return Shared(kind, file, path, entries)

    def _at(self, link: dict[str, Any], file: str) -> Any:
        value: Any = self._read[link[SAME_AS]]
        for step in link["at"]:
            if not isinstance(value, Shared) or step not in (
                value.members if value.kind is dict else range(len(value))
            ):
                raise _lacking(link, file)
            assert value.items
            value = (value.members[step] if value.kind is dict else value.items.leaf(step)).value
        return value


def _files_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict) and SAME_AS in value:
        yield value[SAME_AS]
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _files_in(each)


def _lacking(link: dict[str, Any], file: str) -> ValueError:
    return ValueError(f"{file} repeats a part of {link[SAME_AS]} that is not there")
