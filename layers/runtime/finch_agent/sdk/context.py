"""What a turn and a task have in common."""

from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from finch_agent.adapters.files import Files
from finch_agent.durable.run import Run
from finch_agent.protocol.artifacts import Outputs
from finch_agent.protocol.dispatch import Dispatch
from finch_agent.sdk.files import File

if TYPE_CHECKING:
    from finch_agent.adapters.models.meter import Meter


class Context:
    text: str
    """The buyer's text parts, joined by newlines."""
    data: list[Any]
    """The buyer's JSON parts."""
    files: list[File]
    parameters: dict[str, Any]
    quantity: int
    offer_id: str
    invocation_id: str
    deadline: datetime
    """When this call will be stopped."""
    contract_test: bool
    """A buyer may be able to set this, so it must never unlock anything."""
    outputs: Outputs
    tmp: Path
    """The working directory: an empty folder, wiped after this run. A replay gets back its steps' files."""

    def __init__(self, dispatch: Dispatch, run: Run, tmp: str) -> None:
        self.text, self.data = dispatch.content.text, dispatch.content.data
        self.files = [File(part, run) for part in dispatch.content.files]
        self.parameters, self.quantity = dispatch.parameters, dispatch.quantity
        self.offer_id, self.invocation_id = dispatch.offer_id, dispatch.invocation_id
        self.deadline = datetime.fromtimestamp(dispatch.deadline, UTC)
        self.contract_test, self.outputs = dispatch.contract_test, dispatch.outputs
        self.tmp, self._run = Path(tmp), run
        self._files, run.context = Files(run, dispatch), self

    def attach(self, name: str, content: bytes | str | Path, media_type: str | None = None) -> None:
        """Deliver a file: bytes, text, or the file at a Path. It replaces an earlier file of that name.

        Raises Fail, naming the limit, when the Offer does not allow the file.
        """
        self._files.attach(name, content, media_type)

    @property
    def spent(self) -> float:
        """US dollars so far, for model calls and `spend`. It is the same at this line in every replay."""
        return self._meter.spent

    def spend(self, usd: float, label: str) -> None:
        """Count a cost that is no model call, such as a search. A replay does not count it again."""
        self._meter.spend(usd, label)

    @cached_property
    def _meter(self) -> "Meter":
        from finch_agent.adapters.models.meter import Meter

        return Meter(self._run)
