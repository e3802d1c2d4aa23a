"""What the seller has allowed, and the stop for whatever else would leave the process."""

import json
import shlex
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from finch_agent.adapters.options import Address, read_addresses
from finch_agent.durable.branches import here
from finch_agent.durable.outcomes import Pause, crashed
from finch_agent.durable.row import Kind
from finch_agent.durable.run import Run
from finch_agent.errors import Misuse
from finch_devkit.trial.news import BUDGET_SPENT, NEWS, How, News, Setup


class Guard:
    def __init__(self, setup: Setup) -> None:
        self._names, self._addresses = set(setup.allowed), list[Address]()
        for name in self._names:
            with suppress(Misuse):  # a step's name may be any text
                self._addresses += read_addresses([name], "--allow")
        self._file, self._lock = Path(setup.folder, NEWS).open("ab", buffering=0), threading.RLock()  # noqa: SIM115
        self.is_importing, self.has_stopped = True, False
        self.has_acted = self.has_stood_in = False  # an effect was made for real; the export answered a call
        self.may_have_paid = False  # something has gone out whose cost only the agent's `spend` can tell
        self.budget, self.paid = setup.budget, dict[str, float]()

    def tell(self, news: News, **fields: Any) -> None:
        with self._lock:
            self.has_stood_in |= news in (News.READ, News.EFFECT) and fields["key"] is not None
            self._file.write(json.dumps({"news": news, **fields}).encode() + b"\n")

    def allows(self, *names: str) -> bool:
        """One of these, or a step or tool that the caller is inside."""
        inside = (each.row.name for each in here().tries() if each.row.kind in (Kind.STEP, Kind.TOOL))
        return not self.has_stopped and not self._names.isdisjoint([*names, *inside])

    def allows_host(self, host: str, port: int | None = None, path: str = "") -> bool:
        is_named = any(each.covers(host, port, path) for each in self._addresses)
        return self.allows() or (is_named and not self.has_stopped)

    def let_through(self, is_allowed: bool, name: str, what: str, flag: str, arguments: str = "") -> None:
        """Returns only if the effect may be made for real. `flag` is the value of --allow for it."""
        if not is_allowed:
            who = "The agent's import" if self.is_importing else "The agent"
            step = here().step
            place = f" in {step.row.name!r}" if step and step.row.kind in (Kind.STEP, Kind.TOOL) else ""
            self.stop(f"{who} would {what}{place}. To let it, for real, pass --allow {shlex.quote(flag)}.")
        self.go_out()
        self.tell(News.EFFECT, name=name, how=How.LIVE, arguments=arguments, key=None)
        self.has_acted = True

    def read(self, key: str | None) -> None:
        """`key` is that of the row that answers it. With none it is about to be sent."""
        if key is None:
            self.go_out()
        self.tell(News.READ, key=key)

    def go_out(self) -> None:
        """The engine holds only model calls to a budget."""
        self.may_have_paid |= not self.is_importing
        if round(sum(list(self.paid.values())), 9) >= self.budget:
            self.stop(BUDGET_SPENT, ends_trial=True)

    def stop(self, why: str, ends_trial: bool = False) -> NoReturn:
        """It holds even if the agent swallows the exception. Calls under way finish, and are counted."""
        self.has_stopped = True
        self.tell(News.STOPPED, why=why, ends_trial=ends_trial or self.is_importing)
        if Run.active:
            Run.active.halt(crashed(why))
        raise Pause(crashed(why))
