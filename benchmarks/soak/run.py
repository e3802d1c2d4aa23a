"""Runs the plans side by side, and counts what really happened from the traffic and the stack's log."""

import compileall
import math
import shutil
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing
from pathlib import Path

from benchmarks.model import ModelServer
from benchmarks.soak import audit, memory
from benchmarks.soak.buyer import Buyer
from benchmarks.soak.model import Model
from benchmarks.soak.plans import ROUGH_SHARE, WAIT_SECONDS, Plan
from benchmarks.soak.services import Shop, serving_baskets
from benchmarks.soak.troubles import Troubles
from finch_agent.events import Event
from finch_devkit.simulator import Exchange, Finch, Violation
from finch_devkit.stack import LocalStack, Record, web

HERE = Path(__file__).parent
KILLED = "Runtime exited with status -9"
SETTLED_SHARE = 0.7  # of the tasks, after which memory must stay level
# A run that is long enough to judge memory must have met each of these, or it proves too little.
FAULTS = ["duplicates", "agents killed", "workers killed", "canceled", "held", "model errors", "deploys"]
FAULTS += ["import", "dynamodb", "s3", "states", "lambda", "files", "callback refused", "in place", "paused"]
FAULTS += [
    "resent",
    "in doubt",
    "http basket",
    "stdio basket",
    "streams",
    "streams refused",
    "streams broken",
]
FAULTS += ["once", "before once", "in once", "after once", "looks", "carried", "shared imports"]


def unmet(counts: Counter[str], tasks: int) -> list[str]:
    return [
        f"No task met this: {each}" for each in FAULTS if tasks >= memory.FEWEST_TASKS and not counts[each]
    ]


class Soak:
    def __init__(self, plans: list[Plan], at_once: int, seconds: float) -> None:
        self.counts: Counter[str] = Counter()
        self.problems: list[str] = []
        self.memory_before: memory.Sizes = {}
        self.memory_after: memory.Sizes = {}
        self._plans, self._at_once, self._give_up_at = plans, at_once, time.monotonic() + seconds
        # The first tasks start together, before there is any work to disturb.
        rough = math.ceil(len(plans) * ROUGH_SHARE)
        self._rough = range(min(at_once, rough - 1), rough)
        self._ended: list[tuple[Plan, Buyer]] = []
        self._live: set[int] = set()
        self._struck: set[int] = set()
        self._kills: Counter[str] = Counter()  # of workers, by task
        self._lock = threading.Lock()

    @property
    def judges_memory(self) -> bool:
        return bool(self.memory_before) and len(self._plans) >= memory.FEWEST_TASKS

    def run(self, wire: str, on_task: Callable[[], None]) -> None:
        with ExitStack() as running:
            self._start(wire, running)
            self._schedule = list(self._troubles.schedule(self._rough))
            self._befallen: list[Future[None]] = []
            self._beside = running.enter_context(ThreadPoolExecutor(len(self._schedule)))
            pool = ThreadPoolExecutor(self._at_once)
            running.callback(pool.shutdown, wait=False, cancel_futures=True)
            for bought in as_completed(pool.submit(self._buy, plan) for plan in self._plans):
                bought.result()
                on_task()
            for trouble in self._befallen:
                trouble.result()
            # Only now has everything run that is ever going to, such as a late duplicate.
            self._audit_executions()
            diaries = [self._audit(plan, buyer) for plan, buyer in self._ended]
            self.counts["shared imports"] = audit.shared_imports(diaries)
            self.problems += [f"Finch saw a fault: {violation}" for violation in self._finch.violations]
            self.counts.update(self._model.counts + self._troubles.harm)
            self.problems += unmet(self.counts, len(self._plans))
            self.memory_after = memory.largest(self._stack.folder)
            if self.judges_memory:
                self.problems += memory.problems(self.memory_before, self.memory_after)

    def _start(self, wire: str, running: ExitStack) -> None:
        self._diaries = folder = Path(
            running.enter_context(tempfile.TemporaryDirectory(prefix="finch-soak-"))
        )
        # A function writes no .pyc, and hundreds of them are about to start.
        compileall.compile_dir(HERE.parents[1] / "layers/runtime", quiet=1)
        agent = Path(shutil.copytree(HERE / "agent", folder / "agent"))
        self._model, self._troubles = Model(folder), Troubles(agent)
        model = running.enter_context(closing(ModelServer(self._model)))
        relay = running.enter_context(closing(web.Server(0)))
        relay.serve(self._troubles.relay)
        variables = model.variables | {"SOAK_FOLDER": str(folder), "FINCH_LOCAL_AWS_ENDPOINT": relay.url}
        variables["SOAK_SHOP"] = running.enter_context(closing(Shop(folder))).url
        variables["SOAK_BASKET"] = running.enter_context(serving_baskets(folder))
        stack = LocalStack(
            agent,
            wire,
            parameters={"WaitSeconds": WAIT_SECONDS},
            environment=variables,
            on_record=self._count_record,
            root=HERE.parents[1],
        )
        self._stack = self._troubles.stack = running.enter_context(stack)
        stack.log.listen(self._troubles.notice)
        # Left alone, each waiting buyer would wake 50 times a second.
        finch = Finch(stack.ready, on_exchange=self._count_exchange, sleep=lambda s: time.sleep(max(s, 0.2)))
        self._finch = self._troubles.finch = running.enter_context(finch)

    def _buy(self, plan: Plan) -> None:
        if time.monotonic() > self._give_up_at:
            self.problems.append(f"Task {plan.number}: the time was up before it began")
            return
        self._enter(plan)
        buyer = Buyer(self._finch, plan, self._diaries, self._give_up_at)
        self._model.expect(buyer.task.invocation_id, plan)
        try:
            buyer.buy()
            self._ended.append((plan, buyer))
        except Violation as violation:
            self.problems.append(f"Task {plan.number}: {violation}")
        with self._lock:
            self._live.remove(plan.number)

    def _enter(self, plan: Plan) -> None:
        """Now and then every busy worker is killed, wherever it is, which is mostly in the runtime's code.

        No task meets that twice: with its planned death, that would be the three that rightly fail a task.
        """
        with self._lock:
            self._live.add(plan.number)
            self.counts["most at once"] = max(self.counts["most at once"], len(self._live))
            self._befallen += [self._beside.submit(each) for at, each in self._schedule if at == plan.number]
            if plan.number == int(len(self._plans) * SETTLED_SHARE):
                self.memory_before = memory.largest(self._stack.folder)
            if plan.number in self._rough and not self._struck & self._live and self._stack.kill("worker"):
                self._struck = set(self._live)

    def _audit_executions(self) -> None:
        stack, tasks = self._stack, len(self._plans)
        machine = stack.variables("invoke")["FINCH_STATE_MACHINE"]
        listing = stack.client("stepfunctions").get_paginator("list_executions")
        give_up_at = time.monotonic() + 150  # an outage may have cost a branch its wake
        while True:
            found = Counter(listing.paginate(stateMachineArn=machine).search("executions[].status"))
            if not found["RUNNING"] or time.monotonic() > give_up_at:
                break
            time.sleep(2)
        self.counts["executions"] = found["SUCCEEDED"]
        if found != {"SUCCEEDED": tasks}:
            self.problems.append(f"{tasks} executions should have succeeded, but there are {dict(found)}")

    def _audit(self, plan: Plan, buyer: Buyer) -> audit.Diary:
        task, diary = buyer.task, audit.Diary.read(buyer.diary.read_text())
        assert task.latest
        found = audit.problems(plan, task.latest, diary, self._kills[task.id])
        problems = [f"Task {plan.number}: {each}" for each in found]
        self.problems += problems
        self.counts.update(
            {
                "correct": not problems,
                "in doubt" if audit.is_in_doubt(task.latest) else task.latest.status: 1,
                "files checked": len(task.latest.files),
                "held": plan.holds and task.latest.status == "canceled",
                "in place": len(diary.in_place),
                "agents killed": diary.died,
                "across releases": len(diary.releases) > 1,
                "steps": sum(name.startswith("step") for name in diary.saved),
                "calls": sum(name.startswith("call") for name in diary.saved),
                "requests": sum(name.startswith(("read", "pay", "keyed")) for name in diary.saved),
                "mcp": sum(name.startswith(("look", "buy")) for name in diary.saved),
                "once": sum(name.startswith("once") for name in diary.saved),
                f"{audit.once_kill(plan, diary)} once": 1,
                "once twice": sum(times > 1 for times in diary.began.values()),
                "looks": len(diary.looks),
                "carried": len(diary.carried),
                "sightings": len(audit.sightings(plan, task.latest, diary)),
                "payments": len(diary.paid),
                "paid twice": len(diary.paid) - len(dict(diary.paid)),
                "resent": diary.resent,
                f"{plan.basket} basket": "buy" in diary.saved and diary.runs > 1,
                "retried": diary.retried,
                "run again": len(diary.ran_again),
            }
        )
        return diary

    def _count_exchange(self, exchange: Exchange) -> None:
        with self._lock:
            self.counts[f"{exchange.kind} {'taken' if 200 <= exchange.status < 300 else 'refused'}"] += 1

    def _count_record(self, record: Record) -> None:
        with self._lock:
            if (record.function, record.text) == ("worker", KILLED):
                self.counts["workers killed"] += 1
                self._kills.update(record.ids)
            line = record.json or {}
            self.counts["duplicates"] += record.function == "invoke" and bool(line.get("duplicate"))
            if Event.of(line) is Event.RUN_ENDED:
                self.counts["paused"] += line["outcome"] in ("paused", "asked")
