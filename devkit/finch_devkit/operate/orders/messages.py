"""What is new in each model call. A request repeats the whole history, which a reader has seen above.

A message is left out only if a call above showed it: the runtime stored it as a pointer into that call's
request, or it follows the same message as in a call just above, or it is that call's reply.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import groupby
from typing import Any

from finch_agent.adapters.models.records import load_reply
from finch_agent.durable.row import Row
from finch_agent.protocol.documents import Document
from finch_agent.redaction import Secrets
from finch_devkit.operate.orders.dialogue import HISTORY, SYSTEM, Message, read_message, read_reply
from finch_devkit.operate.orders.requests import Requests
from finch_devkit.testing.exports.rope import Rope, joined
from finch_devkit.testing.exports.sharing import Shared, plain

COMPARED = 8  # earlier calls, to find the one that a call goes on from. Parallel branches take turns
SHORTEST_LEFT_OUT = 1000  # characters, of a part of one message


class Messages:
    def __init__(
        self, calls: Sequence[Row], load: Callable[[bytes | str], bytes], secrets: Secrets | None
    ) -> None:
        """Without `secrets` a text is shown whole, since a part of it might hold half of one."""
        self._calls, self._cuts_text = calls, secrets is not None
        numbers = self._numbers = {row.key: number for number, row in enumerate(calls)}
        self._requests = Requests(
            lambda key: load(calls[numbers[key]].value), secrets or Secrets(), numbers.__getitem__
        )
        self._reply = cache(lambda key: read_reply(load_reply(load(calls[numbers[key]].value))))
        self._messages = cache(partial(_messages, self._requests))

    def of(self, key: str) -> Document:
        shown, left_out, earlier = list[Message](), 0, 0
        for each in self._new(key):
            if isinstance(each, int):
                left_out += each
                continue
            if left_out and shown:
                shown.append(
                    Message("", f"{left_out} earlier message{'s' * (left_out != 1)}, as in the calls above")
                )
            earlier, left_out = earlier if shown else left_out, 0
            shown.append(each)
        return {
            "earlier_messages": earlier,
            "messages": [each._asdict() for each in shown],
            "reply": self._reply(key),
        }

    def _new(self, key: str) -> Iterator[Message | int]:
        """Each message to show, and the counts of those between. The last is shown whatever it is."""
        number, messages = self._numbers[key], self._messages(key)
        nearest = [row.key for row in self._calls[max(0, number - COMPARED) : number]]
        above = [each for each in self._requests.sources(key) if self._numbers[each] < number] + nearest
        at = seen_to = 0
        for rope in messages.walk(lambda each: each.newest < number):
            if rope.newest < number:
                seen_to = max(seen_to, at + rope.count)
            elif at >= seen_to:
                seen_to = next(filter(None, (self._seen_to(messages, at, each, number) for each in above)), 0)
            at += rope.count
            is_shown = at > seen_to or at == messages.count
            yield rope.count - is_shown
            if is_shown:
                yield self._read(rope.leaf(rope.count - 1), number)

    def _seen_to(self, messages: Rope, at: int, other: str, number: int) -> int:
        """Where those messages end that start `at`, and that the other call showed. 0 if it showed none."""
        theirs = self._messages(other)
        places = range(max(0, at - 1), at + 1)
        if at < theirs.count and all(_is_same(messages.leaf(n), theirs.leaf(n)) for n in reversed(places)):
            return at + 1
        if not (at and _is_same(messages.leaf(at - 1), theirs.leaf(theirs.count - 1))):
            return 0
        # A reply may come back as several messages, and with other spaces in a tool's arguments.
        unsaid = "".join(self._reply(other).split())
        for end in range(at, messages.count):
            role, text = self._read(messages.leaf(end), number)
            if role != "assistant" or not unsaid.startswith(said := "".join(text.split())):
                break
            if not (unsaid := unsaid.removeprefix(said)):
                return end + 1
        return 0

    def _read(self, message: Rope, number: int) -> Message:
        return read_message(self._abridged(message.value, number), message.name)

    def _abridged(self, value: Any, number: int) -> Any:
        """A history may also be one long prompt, or one message of many parts."""
        if not (isinstance(value, Shared) and value.items) or (value.kind is str and not self._cuts_text):
            return plain(value)

        def is_old(rope: Rope) -> bool:
            return value.kind is not dict and rope.newest < number

        leaves: list[Rope] = []
        for old, group in groupby(value.items.walk(is_old), is_old):
            ropes = list(group)
            if old and (size := sum(each.size for each in ropes)) >= SHORTEST_LEFT_OUT:
                leaves.append(Rope(f"[about {size:,} characters, as in the calls above]\n"))
            else:
                leaves += (leaf for each in ropes for leaf in each.walk())
        return value.built(leaves, partial(self._abridged, number=number))


def _messages(requests: Requests, key: str) -> Rope:
    body = requests.get(key).members["body"]
    fields = {name: each for name, each in body.value.members.items() if each.value}
    history = next((fields[name] for name in HISTORY if name in fields), body)
    is_list = isinstance(history.value, Shared) and history.value.kind is list
    messages = joined(
        [*(fields[name] for name in SYSTEM if name in fields), history.value.items if is_list else history]
    )
    assert messages
    return messages


def _is_same(one: Rope, other: Rope) -> bool:
    return one.value is other.value or (one.size == other.size and plain(one.value) == plain(other.value))
