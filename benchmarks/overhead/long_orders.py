"""How `spent`, `tasks show` and `tasks export` grow from 100 model calls to 1,000, each with the history.

The commands run in this process, since the second that their imports take would hide the growth.
"""

import io
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, redirect_stdout
from functools import partial
from pathlib import Path
from statistics import median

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


def tenfold(bench: Bench) -> Findings:
    with orders(bench.scratch) as (ready_file, made):
        few, many = (_measure(*order, ready_file, min(bench.rounds, 5)) for order in made)
    table = Table("", *(f"{each:,} calls" for each in CALLS), "Growth", title="An order with a history")
    for name in few:
        table.add_row(name, f"{few[name]:,.2f}", f"{many[name]:,.2f}", f"x {many[name] / few[name]:.1f}")
    return Findings({"tenfold_order_growth": max(many[name] / few[name] for name in few)}, table)


@contextmanager
def orders(scratch: Path) -> Iterator[tuple[Path, list[tuple[str, float]]]]:
    """The ready file of a `dev` that has run them, and each one's ID and seconds of reading `spent`."""
    (agent := scratch / "history").mkdir()
    (agent / "app.py").write_bytes((HERE / "history/app.py").read_bytes())
    ready_file, made = scratch / "history.json", []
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
                with Finch(Ready.read(ready_file)) as finch:
                    for calls in CALLS:
                        ended = (task := finch.task(str(calls))).wait("completed", timeout=900)
                        made.append((task.id, ended.data[0]["seconds"]))
                yield ready_file, made
            finally:
                process.terminate()


def _answer(request: Request) -> Reply:
    text = f"Reply {len(request.body['messages'])}: " + "and flew off, " * 15
    return speak(request, Answer("reply", "m", text, [], 100, 20), True)


def _measure(task_id: str, spent: float, ready_file: Path, rounds: int) -> dict[str, float]:
    def run(*arguments: str) -> float:
        """Returns the megabytes that it wrote."""
        with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()) as printed:
            to = [f"--to={folder}"] * ("export" in arguments)
            tasks.main([*arguments, task_id, *to, f"--ready-file={ready_file}"], standalone_mode=False)
            written = sum(path.stat().st_size for path in Path(folder).rglob("*"))
        return (written + len(printed.getvalue())) / 1e6

    figures = {"spent, ms of CPU": spent * 1000}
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
