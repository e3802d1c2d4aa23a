"""`random` and `uuid4` give a replay what they gave the first run.

A task has one secret seed, which is saved. Each place draws from a generator of its own, made from that seed.
So a million draws store no more than one, and those that a replay skips with their step shift no other.
"""

import hashlib
import os
import sys
from collections import Counter
from typing import TYPE_CHECKING, Any

from finch_agent.adapters.clock import place, swap
from finch_agent.durable.stopping import Stopping

if TYPE_CHECKING:
    from finch_agent.adapters.watching import Watch


class Chance:
    def __init__(self, watch: "Watch") -> None:
        self._seed = watch.run.readings.at("seed", 0, lambda: os.urandom(16).hex())
        self._generators: dict[str, Any] = {}
        self._drawn = Counter[str]()
        self.is_seeded = False  # by the agent, which then gets the sequence that it asked for
        self.unseeded: object = None  # the state that it may go back to

    def generator(self, where: str, kind: type) -> Any:
        if where not in self._generators:
            self._generators[where] = kind(f"{self._seed}/{where}")
        return self._generators[where]

    def bytes(self, where: str, size: int) -> bytes:
        self._drawn[where] += 1
        return hashlib.shake_256(f"{self._seed}/{where}/{self._drawn[where]}".encode()).digest(size)


def hook_random(module: Any) -> None:
    def replace(name: str, real: Any) -> None:
        def draw(*arguments: Any, **keywords: Any) -> Any:
            if found := Stopping.active and place(sys._getframe(1), "chance"):
                chance = found[0].part(Chance)
                if name in ("seed", "setstate"):
                    given = next(iter((*arguments, *keywords.values())), None)
                    chance.is_seeded = given is not None and given is not chance.unseeded
                elif name == "getstate" and not chance.is_seeded:
                    chance.unseeded = real()
                    return chance.unseeded
                elif not chance.is_seeded:
                    return getattr(chance.generator(found[1], module.Random), name)(*arguments, **keywords)
            return real(*arguments, **keywords)

        swap(module, name, draw)

    for name in module.__all__:
        if isinstance(getattr(real := getattr(module, name), "__self__", None), module.Random):
            replace(name, real)


def hook_uuid(module: Any) -> None:
    """Beneath `uuid4`, which many libraries have kept for themselves by now."""
    code = module.uuid4.__code__

    class Source:
        def __getattr__(self, name: str) -> Any:
            return getattr(os, name)

        def urandom(self, size: int) -> bytes:
            maker = sys._getframe(1)
            if found := maker.f_code is code and maker.f_back and place(maker.f_back, "chance"):
                return found[0].part(Chance).bytes(found[1], size)
            return os.urandom(size)

    module.os = Source()


def hook_compiled_uuid(module: Any) -> None:
    """These draw from no source of Python's. litellm makes up a tool call's missing ID with one."""
    from uuid import UUID

    real = module.uuid4

    def draw() -> Any:
        if found := Stopping.active and place(sys._getframe(1), "chance"):
            return module.UUID(UUID(bytes=found[0].part(Chance).bytes(found[1], 16), version=4).hex)
        return real()

    swap(module, "uuid4", draw)
