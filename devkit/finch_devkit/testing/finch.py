"""The object behind the `finch` fixture."""

from collections.abc import Callable, Collection
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, Unpack

from finch_agent.durable.folder import own_folder
from finch_agent.durable.handlers import call
from finch_agent.protocol.wire import Mode
from finch_agent.sdk.agent import Agent
from finch_agent.sdk.loading import agent_in
from finch_devkit.project.listing import Listing, read_listing
from finch_devkit.project.listing.front_door import stack_seconds
from finch_devkit.testing.conversations import Chat
from finch_devkit.testing.direct import call_direct
from finch_devkit.testing.orders import Part, Terms, under
from finch_devkit.testing.result import Result
from finch_devkit.testing.tasks import new_job

if TYPE_CHECKING:
    from finch_devkit.testing.model.script import Model


class Finch:
    """Plays the buyer, in this process. There is one method for each of the agent's decorators."""

    def __init__(self, import_app: Callable[[], ModuleType], test: ExitStack | None = None) -> None:
        self._import_app, self._test = import_app, test or ExitStack()

    @cached_property
    def app(self) -> ModuleType:
        """Your app.py, imported on first use in each test. Patch your model calls on it."""
        return self._import_app()

    @cached_property
    def agent(self) -> Agent:
        """The agent under test. Assign to it to test another."""
        return agent_in(self.app)

    @cached_property
    def model(self) -> "Model":
        """From its first use in a test, this answers every model call. Use it before `app` is imported."""
        from finch_devkit.testing.model.script import scripted

        return self._test.enter_context(scripted())

    def conversation(self, *parts: Part, **terms: Unpack[Terms]) -> Result:
        """Send the first message of a conversation."""
        __tracebackhide__ = True
        parts, terms = under(self._listing(), Mode.CONVERSATION, parts, terms)
        return Chat(self.agent, terms).answer(parts)

    def task(self, *parts: Part, until: str | None = None, **terms: Unpack[Terms]) -> Result:
        """Run a task to its end or its first question, or `until` the call, sleep or wait of that name."""
        __tracebackhide__ = True
        parts, terms = under(self._listing(), Mode.TASK, parts, terms)
        return new_job(self.agent, Mode.TASK, parts, terms, until).wait()

    def generation(self, *parts: Part, until: str | None = None, **terms: Unpack[Terms]) -> Result:
        """Like `task`, but exactly `quantity` files are required."""
        __tracebackhide__ = True
        parts, terms = under(self._listing(), Mode.GENERATION, parts, terms)
        return new_job(self.agent, Mode.GENERATION, parts, terms, until).wait()

    def replay(self, folder: Path | str, *, live: bool = False, again: Collection[str] = ()) -> Result:
        """Run an order from `finch-agent tasks export`. Of its saved work, only `again` is redone.

        A model call that it lacks goes to `finch.model`, if the test uses that. Otherwise the call fails the
        test unless `live` is set, as does a `once=True` step, request or MCP call that may change something.
        """
        __tracebackhide__ = True
        from finch_devkit.testing.exports.folder import read_export
        from finch_devkit.testing.exports.likeness import lambdas_surroundings
        from finch_devkit.testing.exports.replay import Replay
        from finch_devkit.testing.model.script import placeholder_keys

        export, names = read_export(folder), [again] if isinstance(again, str) else again
        self._test.enter_context(lambdas_surroundings())
        if not live:
            self._test.enter_context(placeholder_keys())
        return Replay(self.agent, export, live=live, again=names, model=vars(self).get("model")).start()

    def direct(self, data: Any, *, method: str = "POST", seconds: float | None = None) -> Result:
        """Call the Direct API. Its output is the result's `data`."""
        __tracebackhide__ = True
        seconds = stack_seconds(self._listing()) if seconds is None else seconds
        return call_direct(self.agent, data, method, seconds, preflight=False)

    def preflight(self, data: Any, *, method: str = "POST", seconds: float | None = None) -> Result:
        """Ask whether the Direct API would take this input."""
        __tracebackhide__ = True
        seconds = stack_seconds(self._listing()) if seconds is None else seconds
        return call_direct(self.agent, data, method, seconds, preflight=True)

    def health(self) -> dict[str, Exception]:
        """What each failing `@agent.health` check raised, by its name: empty when all is well."""
        if self.agent._direct:
            self.agent._direct.verify()
        faults = {}
        for name, check in self.agent._checks.items():
            try:
                with own_folder():
                    call(check)
            except Exception as error:
                faults[name] = error
        return faults

    def _listing(self) -> Listing:
        """The one beside app.py, which says nothing of an agent that a test has put in its place."""
        __tracebackhide__ = True
        agent, app = self.agent, vars(self).get("app")
        path = getattr(app, "__file__", None) if getattr(app, "agent", None) is agent else None
        return read_listing(Path(path).parent) if path else Listing()
