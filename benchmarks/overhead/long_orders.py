"""How `spent`, `tasks show` and `tasks export` grow from 100 model calls to 1,000, each with the history.

The commands run in this process, since the second that their imports take would hide the growth.
"""

import io
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, redirect_stdout
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

from rich.table import Table

from benchmarks.model import ModelServer
from benchmarks.overhead.contenders import Bench
from benchmarks.overhead.layers import HERE
from benchmarks.overhead.report import Findings
from finch_agent.adapters.models.exchange import Reply, Request
from finch_devkit.cli.tasks import command as tasks
from finch_devkit.ready import Ready
from finch_devkit.simulator import Finch
from finch_devkit.testing.model.dialects import Answer, speak

CALLS = (100, 1000)


class Order(NamedTuple):
    id: str
    seconds: float  # of reading `spent`


def tenfold(bench: Bench) -> Findings:
    rounds = min(bench.rounds, 5)
    with _serving(bench.scratch) as ready_file:
        with Finch(Ready.read(ready_file)) as finch:  # whose thread would count in this process's time
            made = [[_order(finch, calls) for calls in CALLS] for _ in range(min(rounds, 3))]
        few, many = (_measure(orders, ready_file, rounds) for orders in zip(*made, strict=True))
    table = Table("", *(f"{each:,} calls" for each in CALLS), "Growth", title="An order with a history")
    for name in few:
        table.add_row(name, f"{few[name]:,.2f}", f"{many[name]:,.2f}", f"x {many[name] / few[name]:.1f}")
    return Findings({"tenfold_order_growth": max(many[name] / few[name] for name in few)}, table)


@contextmanager
def _serving(scratch: Path) -> Iterator[Path]:
    """The ready file of a `dev` that has the agent."""
    (agent := scratch / "history").mkdir()
    (agent / "app.py").write_bytes((HERE / "history/app.py").read_bytes())
    ready_file = scratch / "history.json"
    dev = [
        str(Path(sys.executable).with_name("finch-agent")),
        "dev",
        "--port=0",
        f"--ready-file={ready_file}",
    ]
    with closing(ModelServer(_answer)) as model:
        (agent / ".env").write_text(f"OPENAI_BASE_URL={model.variables['OPENAI_BASE_URL']}\n")
        with subprocess.Popen([*dev, f"--agent={agent}"], stdout=subprocess.DEVNULL) as process:
            try:
                while not ready_file.exists() and process.poll() is None:
                    time.sleep(0.1)
                yield ready_file
            finally:
                process.terminate()


def _order(finch: Finch, calls: int) -> Order:
    ended = (task := finch.task(str(calls))).wait("completed", timeout=900)
    return Order(task.id, ended.data[0]["seconds"])


def _answer(request: Request) -> Reply:
    text = f"Reply {len(request.body['messages'])}: " + "and flew off, " * 15
    return speak(request, Answer("reply", "m", text, [], 100, 20), True)


def _measure(orders: Sequence[Order], ready_file: Path, rounds: int) -> dict[str, float]:
    def run(*arguments: str) -> float:
        """Returns the megabytes that it wrote."""
        with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()) as printed:
            to = [f"--to={folder}"] * ("export" in arguments)
            tasks.main([*arguments, orders[0].id, *to, f"--ready-file={ready_file}"], standalone_mode=False)
            written = sum(path.stat().st_size for path in Path(folder).rglob("*"))
        return (written + len(printed.getvalue())) / 1e6

    figures = {"spent, ms of CPU": median(each.seconds for each in orders) * 1000}
    for name, work in (("show", partial(run, "show", "--json")), ("export", partial(run, "export"))):
        figures[f"{name}, MB written"] = work()
        figures[f"{name}, ms of CPU"] = median(_seconds(work) for _ in range(rounds)) * 1000
        tracemalloc.start()
        work()
        figures[f"{name}, peak MB"] = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
    return figures


def _seconds(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began
