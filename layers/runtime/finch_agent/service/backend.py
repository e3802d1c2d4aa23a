"""Everything that an operation works with. A process has one; each part is made on first use."""

import os
from collections.abc import Callable
from functools import cache, cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Protocol

from finch_agent.clock import Clock
from finch_agent.protocol.documents import Document
from finch_agent.protocol.wire import Wire
from finch_agent.service.settings import Settings, read_settings
from finch_agent.storage.aws import Clients
from finch_agent.storage.executions import Executions
from finch_agent.storage.keyring import read_keyring
from finch_agent.storage.payloads import Payloads
from finch_agent.storage.secrets import Secret

if TYPE_CHECKING:
    from finch_agent.outbound import Outbound
    from finch_agent.sandbox.parent.process import AgentProcess
    from finch_agent.sandbox.parent.transfers import FinchTransfers
    from finch_agent.service.readiness import Readiness
    from finch_agent.storage.invocations import Invocations
    from finch_agent.storage.permits import Permits
    from finch_agent.storage.table import Table
    from finch_agent.storage.tasks import Tasks


class LambdaContext(Protocol):
    @property
    def aws_request_id(self) -> str: ...

    def get_remaining_time_in_millis(self) -> int: ...


class Backend:
    def __init__(self, settings: Settings, clock: Clock, clients: Clients) -> None:
        self.settings, self.clock, self.clients = settings, clock, clients
        self.keyring = Secret(clients, settings.keyring, clock, read_keyring)
        self.payloads = Payloads(clients, settings.bucket)
        self.executions = Executions(clients, settings.state_machine)
        # By a task's key, the payloads that its replays have read. Another task's run drops them.
        self.loaded: Callable[[str], dict[str, bytes]] = lru_cache(1)(lambda _: {})

    @cached_property
    def table(self) -> "Table":
        from finch_agent.storage.table import Table

        return Table(self.clients, self.settings.table, self.clock)

    @cached_property
    def tasks(self) -> "Tasks":
        from finch_agent.storage.tasks import Tasks

        return Tasks(self.table, self.payloads)

    @cached_property
    def invocations(self) -> "Invocations":
        from finch_agent.storage.invocations import Invocations

        return Invocations(self.table)

    @cached_property
    def permits(self) -> "Permits":
        from finch_agent.storage.permits import Permits

        return Permits(self.table, self.clients)

    @cached_property
    def outbound(self) -> "Outbound":
        from finch_agent.outbound import Outbound

        return Outbound(self.settings.local_host)

    def transfers(self, wire: Wire) -> "FinchTransfers":
        from finch_agent.sandbox.parent.transfers import FinchTransfers

        return FinchTransfers(self.outbound, wire)

    @cached_property
    def agent(self) -> "AgentProcess":
        from finch_agent.sandbox.messages import Load
        from finch_agent.sandbox.parent.process import AgentProcess
        from finch_agent.service.nursery import process_nursery

        settings = self.settings
        load = partial(Load, settings.agent_settings, settings.bucket, settings.local_endpoint)
        return AgentProcess(load, self.agent_secrets, process_nursery())

    @cached_property
    def agent_secrets(self) -> Secret[dict[str, str]] | None:
        name = self.settings.agent_secrets
        return Secret(self.clients, name, self.clock, _values) if name else None

    @cached_property
    def readiness(self) -> "Readiness":
        from finch_agent.service.readiness import Readiness

        return Readiness(self.clock, self.agent)


def _values(document: Document) -> dict[str, str]:
    return {name: str(value) for name, value in document.get("values", {}).items()}


@cache
def process_backend() -> Backend:
    settings = read_settings(os.environ)
    return Backend(settings, Clock(), Clients(settings.local_endpoint))
