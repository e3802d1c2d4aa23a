"""The orders of a trial: exports that the seller has, or a stack's, each exported when its turn comes."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice
from pathlib import Path

from finch_agent.clock import Clock
from finch_agent.protocol.lifecycle import Status
from finch_agent.storage.task_record import TaskRecord
from finch_devkit.operate import explained
from finch_devkit.operate.deployment import Deployment
from finch_devkit.operate.orders.export import export_order
from finch_devkit.operate.orders.order import Order
from finch_devkit.operate.records import Records
from finch_devkit.testing.exports.folder import ORDER, Export, read_export

# Given a new folder that it may use.
Source = Callable[[Path], Export]


def exported(paths: Iterable[Path]) -> list[Source]:
    """Each is an export, or a folder of them. All are checked before anything is paid for."""
    folders: dict[Path, None] = {}
    for path in (each.expanduser() for each in paths):
        inner = [] if (path / ORDER).exists() else sorted(path.glob(f"*/{ORDER}"))
        folders |= {read_export(each).folder: None for each in inner or [path]}
    return [partial(_read, folder) for folder in folders]


def on_stack(stack: Deployment, since: float, until: float, limit: int | None) -> list[Source]:
    """Newest first. One that was canceled, or has yet to end, has nothing to compare with."""
    records, endings = Records(stack, Clock()), (Status.COMPLETED, Status.FAILED, Status.EXPIRED)
    with explained("list the orders"):
        tasks = list(islice(records.newest(endings, since, until), limit))
    return [partial(_export, stack, records, task) for task in tasks]


def _read(folder: Path, _: Path) -> Export:
    return read_export(folder)


def _export(stack: Deployment, records: Records, task: TaskRecord, folder: Path) -> Export:
    with explained(f"export the task {task.task_id}"):
        export_order(stack, records, Order(records, task), folder)
    return read_export(folder)
