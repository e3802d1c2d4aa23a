"""A server that the order has started is new in each run, so a replay must talk to it again.

Where the order has a process of its own, that is any server in the process or its programs. The fixture
shares its process with the test, so there it is only what programs/starts.py saw the agent start.
"""

import os
import re
from contextlib import suppress
from typing import Any

from finch_agent import processes
from finch_agent.adapters import started
from finch_agent.adapters.watching import Watch

LOOPBACK = re.compile(r"(?:.*\.)?localhost\.?|(?:::ffff:)?127(?:\.\d+){3}|0\.0\.0\.0|::1?")
TABLES = ("/proc/net/tcp", "/proc/net/tcp6")
LISTENING = "0A"


def is_the_orders(watch: Watch, host: str, port: int) -> bool:
    if not LOOPBACK.fullmatch(host):
        return False
    if any(_port_of(each) == port for each in started.sockets()):
        return True
    if not (programs := started.processes()) and not watch.run.is_last:
        return False
    return watch.part(_Ports).is_ours(port, programs)


class _Ports:
    def __init__(self, watch: Watch) -> None:
        self._run = watch.run
        self._known: dict[int, bool] = {}  # those that somebody listens on, since a look takes milliseconds

    def is_ours(self, port: int, programs: list[Any]) -> bool:
        if port in self._known:
            return self._known[port]
        if (listeners := _listeners(port)) is None:  # with no /proc, only a program's arguments can show it
            return any(re.search(rf"\b{port}\b", str(each.args)) for each in programs)
        is_alone = self._run.is_last
        pids = (
            {*processes.started()}
            if is_alone
            else processes.with_descendants({each.pid for each in programs})
        )
        if not listeners:  # one of them may be starting up, unless an earlier run found a stranger there
            return bool(pids) and bool(self._run.readings.at(f"port {port}", 0, lambda: True))
        holders = pids | {os.getpid()} if is_alone else pids
        self._known[port] = is_ours = any(listeners & _descriptors(pid) for pid in holders)
        if pids and not is_ours:
            self._run.readings.at(f"port {port}", 0, lambda: False)
        return is_ours


def _port_of(bound: Any) -> object:
    with suppress(OSError):  # it is closed
        address = bound.getsockname()
        return isinstance(address, tuple) and address[1]
    return None


def _listeners(port: int) -> set[str] | None:
    """As a descriptor's link names them. Each table has those that listen first, and may be long."""
    found, is_read = set(), False
    for table in TABLES:
        with suppress(OSError), open(table) as lines:  # noqa: PTH123
            is_read = bool(next(lines, ""))
            for fields in map(str.split, lines):
                if fields[3] != LISTENING:
                    break
                if fields[1].endswith(f":{port:04X}"):
                    found.add(f"socket:[{fields[9]}]")
        if found:
            break
    return found if is_read else None


def _descriptors(pid: int) -> set[str]:
    found = set()
    for name in processes.listed(folder := f"/proc/{pid}/fd"):
        with suppress(OSError):
            found.add(os.readlink(f"{folder}/{name}"))  # noqa: PTH115
    return found
