"""A sequence that is cut and joined without being copied, as a balanced tree that never changes.

A thousand requests that each add to the one before then take little more room than the last one alone.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any


class Rope:
    """With no `halves` it is a leaf, which holds one `value`. An empty rope is None."""

    __slots__ = ("count", "halves", "height", "lead", "name", "newest", "size", "value")

    def __init__(
        self, value: Any = None, size: int = 1, newest: int = 0, name: str = "", lead: int = 0
    ) -> None:
        self.value, self.size, self.count, self.height = value, size, 1, 0
        self.name, self.lead = name, lead  # of an object's member, and how much of `size` its name takes
        self.newest = newest  # the number of the last call that added one of its leaves
        self.halves: tuple[Rope, ...] = ()

    def find(self, at: int) -> tuple[int, int, "Rope"]:
        """The leaf that covers a place: its number, where it starts, and the leaf."""
        rope, number, start = self, 0, 0
        while rope.halves:
            left, rope = rope.halves
            if at - start < left.size:
                rope = left
            else:
                number, start = number + left.count, start + left.size
        return number, start, rope

    def leaf(self, number: int) -> "Rope":
        rope = self
        while rope.halves:
            left, right = rope.halves
            rope, number = (left, number) if number < left.count else (right, number - left.count)
        return rope

    def walk(self, is_whole: Callable[["Rope"], bool] | None = None) -> Iterator["Rope"]:
        """Its leaves, in order. A branch that `is_whole` stands for all of its own."""
        unread = [self]
        while unread:
            if (rope := unread.pop()).halves and not (is_whole and is_whole(rope)):
                unread += rope.halves[::-1]
            else:
                yield rope

    def between(self, start: int, end: int) -> list["Rope"]:
        """The branches that make up a stretch. Only a leaf of text may be cut through."""
        if start <= 0 and end >= self.size:
            return [self]
        if max(start, 0) >= min(end, self.size):
            return []
        if not self.halves:
            return [Rope(text := self.value[max(start, 0) : end], len(text))]
        left, right = self.halves
        return left.between(start, end) + right.between(start - left.size, end - left.size)


def joined(ropes: Sequence[Rope]) -> Rope | None:
    while len(ropes) > 1:
        ropes = [*map(_join, ropes[::2], ropes[1::2]), *ropes[len(ropes) // 2 * 2 :]]
    return ropes[0] if ropes else None


def _join(left: Rope, right: Rope) -> Rope:
    """As in an AVL tree, a branch's halves differ in height by one at most."""
    if left.height > right.height + 1:
        left, right = left.halves[0], _join(left.halves[1], right)
    elif right.height > left.height + 1:
        left, right = _join(left, right.halves[0]), right.halves[1]
    if abs(left.height - right.height) <= 1:
        return _branch(left, right)
    a, b, c = (left, *right.halves) if right.height > left.height else (*left.halves, right)
    if b.height > max(a.height, c.height):
        return _branch(_branch(a, b.halves[0]), _branch(b.halves[1], c))
    return _branch(_branch(a, b), c) if right.height > left.height else _branch(a, _branch(b, c))


def _branch(left: Rope, right: Rope) -> Rope:
    rope = Rope(None, left.size + right.size, max(left.newest, right.newest))
    rope.halves, rope.count = (left, right), left.count + right.count
    rope.height = 1 + max(left.height, right.height)
    return rope
