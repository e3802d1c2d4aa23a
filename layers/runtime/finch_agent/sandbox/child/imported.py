"""The inside of the imported process: import the agent, then fork for each order, and tidy up after it."""

import gc
import logging
import os
import select
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import IO

from finch_agent import telemetry
from finch_agent.durable.outcomes import Postponed
from finch_agent.sandbox import forks
from finch_agent.sandbox.child import farewell, order, packages, rehearsal, tls
from finch_agent.sandbox.child.folders import Changed, Folders, on_lambda
from finch_agent.sandbox.child.inheritance import DEFAULTS, Inheritance
from finch_agent.sandbox.child.obstacles import Obstacles
from finch_agent.sandbox.messages import Imported, Load, Spoiled, Tidy, Unloaded
from finch_agent.sdk.agent import Agent
from finch_agent.sdk.loading import import_trace, load_agent, read_settings

SETTLE_TRIES = 20  # a pool's thread is still winding up a job just after its result is known


def serve(line: int, bell: int) -> None:
    channel, owner = order.connect(line, bell)
    order.ignore_signals()
    telemetry.adopt({})  # a nursery that replaced a dead one was forked in the middle of a request
    logging.basicConfig(level=logging.INFO, handlers=[telemetry.AgentLog()], force=True)
    for name in ("httpx", "httpx2"):  # each would log every request
        logging.getLogger(name).setLevel(logging.WARNING)
    original = _Original(channel.receive())
    answer = original.load()
    forks.flush_streams()
    channel.send(answer)
    if isinstance(answer, Imported) and answer.obstacle:
        order.serve(original.agent, channel, owner)
    elif isinstance(answer, Imported):

        def tidy_until_asked_to_fork() -> None:
            while owner not in select.select([owner, channel.stream], [], [])[0]:
                channel.send(original.tidy(channel.receive()))

        forks.serve(owner, original.serve_order, tidy_until_asked_to_fork)


class _Original:
    """The agent as its import left it."""

    agent: Agent

    def __init__(self, load: Load) -> None:
        self._load, self._obstacles, self._inheritance = load, Obstacles(), Inheritance()
        self._folders = Folders(Path(load.folder), on_lambda(os.environ, __file__))

    def load(self) -> Imported | Unloaded | Postponed:
        load, began = self._load, time.monotonic()
        try:
            self._folders.settle_in()
            os.environ.update(DEFAULTS | os.environ)
            with _importing():
                packages.prepare(Path(load.folder).parent, self._download)
                telemetry.hide(load.secrets)
                os.environ.update(read_settings(load.settings) | load.secrets)
                self.agent = load_agent()
                obstacle = self._obstacle()
            if not obstacle:
                self._note()
        except packages.NotFetched as error:
            return Postponed(str(error))
        except BaseException as error:
            return Unloaded(import_trace(error))
        return Imported(obstacle, time.monotonic() - began)

    def serve_order(self, line: int, bell: int) -> None:
        """In a fork."""
        self._inheritance.take_over()
        order.serve(self.agent, *order.connect(line, bell))

    def tidy(self, tidy: Tidy) -> Imported | Spoiled:
        try:
            if tidy.keep_files:
                self._folders.note()
            self._folders.restore()
            os.chdir(self._folder)  # which the order may have removed
            for descriptor, position in self._positions.items():
                if not os.fstat(descriptor).st_nlink:
                    raise Changed("An order removed a file that the import had left open.")
                os.lseek(descriptor, position, os.SEEK_SET)
        except (Changed, OSError) as error:
            return Spoiled(str(error), [])
        return self._learn(tidy.modules) if tidy.modules else Imported()

    def _learn(self, modules: list[str]) -> Imported | Spoiled:
        self._inheritance.look()
        with _importing():
            for name in (name for name in modules if name not in sys.modules):
                try:
                    import_module(name)
                except BaseException as error:
                    return Spoiled(f"{name} imports only inside an order: {error!r}", [name])
                if obstacle := self._obstacles.find() and self._obstacle():
                    return Spoiled(f"Importing {name} leaves {obstacle}, so each order imports it.", [name])
            tls.stock_up()
            rehearsal.rehearse()
            self._inheritance.look()
        self._note()
        return Imported()

    def _obstacle(self) -> str | None:
        self._inheritance.look()
        for _ in range(SETTLE_TRIES):  # not a time limit, which a throttled process would use up
            if not self._obstacles.find():
                return None
            self._inheritance.empty_pools()
            time.sleep(0.002)
        gc.collect()  # it may be a client that nothing uses any more
        return self._obstacles.find()

    def _note(self) -> None:
        self._folders.note()
        self._folder, self._positions = os.getcwd(), self._obstacles.open_files()  # noqa: PTH109

    def _download(self, key: str, sink: IO[bytes]) -> None:
        from finch_agent.sandbox.child.archive import from_bucket

        from_bucket(self._load.bucket, self._load.local_endpoint, key, sink)


@contextmanager
def _importing() -> Iterator[None]:
    """Nearly all that an import makes stays, so there is nothing to collect, now or in a fork."""
    gc.freeze()
    gc.disable()
    try:
        with farewell.sparing_what_is_shared():
            yield
    finally:
        gc.freeze()
        gc.enable()
