"""The clock and chance give a replay what they gave the first run, and then the present."""

# ruff: noqa: DTZ002, DTZ003, DTZ005, DTZ011

import asyncio
import io
import multiprocessing
import pickle
import random
import secrets
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta, timezone
from types import ModuleType
from uuid import uuid4

import httpx
import pydantic
import pytest
import time_machine

from finch_agent import Agent
from finch_agent.adapters import clock, hooks
from finch_agent.durable import readings
from finch_devkit.testing import Finch
from finch_devkit.testing.loading import imported
from tests.world.calls import Died


@pytest.fixture(autouse=True)
def days(monkeypatch):
    """Each reading that is saved is a day later than the last."""
    hooks.install(hooks.SOURCES)
    passed = iter(range(10**6))
    monkeypatch.setattr(clock, "_present", lambda: 2e9 + 86400 * next(passed))


def in_each_run(finch, read, autosave=True):
    finch.agent, seen = Agent(), []

    @finch.agent.task(autosave=autosave)
    def job(task):
        seen.append([read(), read()])
        task.ask("more", "More?")
        seen[-1].append(read())
        return "Done"

    assert finch.task("Go").answer("No").text == "Done"
    return seen


def shuffled():
    random.shuffle(cards := list(range(50)))
    return tuple(cards)


@pytest.mark.parametrize(
    "read",
    [
        lambda: datetime.now(),
        lambda: datetime.now(tz=timezone(timedelta(hours=8))),
        lambda: datetime.today(),
        lambda: datetime.utcnow(),
        lambda: date.today(),
        lambda: time.time(),
        lambda: time.time_ns(),
        lambda: time.strftime("%F"),
        lambda: time.gmtime(),
        lambda: uuid4(),
        lambda: random.random(),
        lambda: random.randint(0, 10**12),
        shuffled,
    ],
)
@pytest.mark.filterwarnings("ignore:.*utcnow")
def test_a_replay_reads_what_the_first_run_read_and_then_something_new(finch, read):
    first, second = in_each_run(finch, read)
    assert (second[:2], len(set(second))) == (first, 3)
    assert {(type(each), getattr(each, "tzinfo", 0)) for each in second} == {
        (type(now := read()), getattr(now, "tzinfo", 0))
    }


@pytest.mark.parametrize(
    "read", [secrets.token_hex, time.monotonic_ns, lambda: random.SystemRandom().random()]
)
def test_secrets_and_monotonic_clocks_are_left_alone(finch, read):
    first, second = in_each_run(finch, read)
    assert not set(first) & set(second)


def test_with_autosave_off_nothing_is_replayed(finch):
    first, second = in_each_run(finch, lambda: (uuid4(), datetime.now(UTC)), autosave=False)
    assert not {*first[0]} & {*second[0]}


def test_two_orders_share_no_chance(finch):
    orders = [in_each_run(finch, lambda: (uuid4(), random.random()))[0][0] for _ in range(2)]
    assert not set(orders[0]) & set(orders[1])
    assert orders[0][0].version == 4


@pytest.mark.parametrize(
    ("module", "source", "is_saved"),
    [
        ("framework.prompts", "datetime.datetime.now()", True),
        ("framework.prompts", "time.time()", False),
        ("framework.authors", "uuid.uuid4()", True),
        ("botocore.compat", "datetime.datetime.now()", False),
        ("google.auth._helpers", "datetime.datetime.now()", False),
        ("cloud.request_signer", "uuid.uuid4()", False),
        ("opentelemetry.sdk.trace", "random.random()", False),
    ],
)
def test_which_of_a_librarys_readings_are_saved(finch, module, source, is_saved):
    exec(
        f"import datetime, random, time, uuid\ndef read(): return {source}",
        vars(library := ModuleType(module)),
    )
    first, second = in_each_run(finch, library.read)
    assert (first == second[:2]) is is_saved


def test_functions_that_the_import_kept_and_a_thread_that_it_started_are_saved_too(tmp_path):
    (tmp_path / "app.py").write_text(APP)
    with imported(tmp_path / "app.py") as app:
        assert Finch(lambda: app).task("Go").answer("No").text == "Done"
        app.jobs.put(None)
        assert app.seen[0] == app.seen[1]


APP = """
from dataclasses import dataclass, field
from datetime import datetime
from queue import Queue
from random import choice
from threading import Thread
from time import time
from uuid import uuid4

from finch_agent import Agent

agent, seen = Agent(), []

@dataclass
class Note:
    made: datetime = field(default_factory=datetime.now)
    stamp: float = field(default_factory=time)
    clock = time

def serve():
    while replies := jobs.get():
        replies.put(uuid4())

jobs = Queue()
Thread(target=serve, daemon=True).start()

@agent.task
def job(task):
    jobs.put(replies := Queue())
    seen.append((Note(), Note().clock(), choice(range(10**9)), replies.get()))
    task.ask("more", "More?")
    return "Done"
"""


def test_an_agent_that_seeds_gets_the_sequence_that_it_asked_for(finch):
    seen = in_each_run(finch, lambda: (random.seed(7), random.random())[1])
    assert set(seen[1]) == {random.Random(7).random()}


def test_a_library_that_seeds_and_puts_the_state_back_changes_nothing(finch):
    def read():
        state = random.getstate()
        random.seed(1)
        random.setstate(state)
        return random.random()

    first, second = in_each_run(finch, read)
    assert (second[:2], len(set(second))) == (first, 3)


def test_each_fork_has_chance_of_its_own(finch, agent):
    def forked():
        ours, theirs = multiprocessing.Pipe()
        child = multiprocessing.get_context("fork").Process(target=lambda: theirs.send(uuid4().hex))
        child.start()
        child.join()
        return ours.recv()

    agent.task(lambda task: [uuid4().hex, forked(), forked()])
    assert len(set(finch.task("Go").data)) == 3


def test_a_token_is_signed_with_the_present(finch):
    def make_jwt():
        return time.time()

    assert max(in_each_run(finch, make_jwt)[1]) < 2e9


def test_a_default_of_pydantics_and_an_archive_are_the_same_in_a_replay(finch):
    class Note(pydantic.BaseModel):
        made: float = pydantic.Field(default_factory=time.time)

    def read():
        with zipfile.ZipFile(io.BytesIO(), "w") as archive:
            archive.writestr("a", "text")
        return Note().made, archive.getinfo("a").date_time[0]

    first, second = in_each_run(finch, read)
    assert (first, first[0][1]) == (second[:2], 2033)


def test_time_machine_still_works(finch, monkeypatch):
    monkeypatch.undo()
    with time_machine.travel(86400 * 366, tick=False):
        seen = in_each_run(finch, lambda: (datetime.now(UTC).year, time.time()))
    assert set(seen[1]) == {(1971, 86400 * 366)}
    assert datetime.now(UTC).year > 2000


def test_what_a_step_reads_is_the_present_and_shifts_nothing(finch, agent):
    def read():
        return [str(uuid4()), time.time()]

    seen = []

    @agent.task
    def job(task):
        inside = task.step("read", read)
        seen.append(read())
        task.ask("more", "More?")
        return inside

    assert finch.task("Go").answer("No").data[1] < 2e9
    assert seen == seen[:1] * 2


def test_each_branch_keeps_its_own_readings_in_whatever_order_they_come(finch, agent):
    seen, order = [], [0, 1, 2]

    async def branch(number, turns):
        await turns[order.index(number)].wait()
        found = uuid4(), datetime.now(UTC), random.random()
        turns[order.index(number) + 1].set()
        return found

    @agent.task
    async def job(task):
        (turns := [asyncio.Event() for _ in range(4)])[0].set()
        seen.append(await asyncio.gather(*(branch(number, turns) for number in range(3))))
        with ThreadPoolExecutor(2) as pool:
            seen[-1] += pool.map(lambda _: uuid4(), range(4))
        order.reverse()
        task.ask("more", "More?")
        return "Done"

    finch.task("Go").answer("No")
    assert seen[0] == seen[1]
    assert len(set(seen[0])) == 7


def test_a_tests_own_server_is_no_part_of_the_order(finch, shop):
    shop.routes["/id"] = lambda handler, _: handler.reply(str(uuid4()))
    agent = finch.agent = Agent(unsaved=[shop.url])
    seen = []
    agent.task(lambda task: seen.append(httpx.get(f"{shop.url}/id").text) or task.ask("a", "More?").text)
    finch.task("Go").answer("No")
    assert len(set(seen)) == 2


def test_a_step_keeps_its_key_over_a_crash(world, agent):
    charged = []

    def charge(key, moment):
        charged.append((key, moment))
        if len(charged) == 1:
            world.on(lambda call: call.function == "worker", die)

    def die(*_):
        raise Died

    agent.task(lambda task: task.step("pay", charge, uuid4(), time.time()) or "Done")
    assert world.ending(world.start())["status"] == "completed"
    assert charged == charged[:1] * 2


def test_a_question_that_names_the_time_is_asked_once(finch, agent):
    agent.task(lambda task: task.ask("when", f"Is {datetime.now(UTC)} right?").text)
    assert finch.task("Go").answer("Yes").text == "Yes"


def test_readings_go_in_a_row_that_is_written_anyway_and_draws_in_none(finch, agent):
    @agent.task
    def job(task):
        total = time.time() + sum(random.random() for _ in range(20_000))
        task.step("pay", str, once=True)
        return str(total)

    (row,) = finch.task("Go")._sequel.memory.rows()
    assert (row.key, len(row.readings)) == ("step:pay", 2)


def test_many_readings_are_spread_over_rows_and_past_the_limit_the_log_says_so(finch, monkeypatch, caplog):
    monkeypatch.setattr(readings, "MAX_AT_A_PLACE", 5_000)
    first, second = in_each_run(finch, lambda: [time.time() for _ in range(3_000)])
    assert (first[0], first[1][:2_000]) == (second[0], second[1][:2_000])
    assert first[1][2_000] != second[1][2_000]
    assert "Further readings are not saved" in caplog.text


@pytest.mark.parametrize("function", ["time.time", "random.choice", "datetime.now", "uuid4"])
def test_the_functions_can_still_be_sent_to_another_process(function):
    copy = pickle.loads(pickle.dumps(original := eval(function)))
    assert copy.__name__ == original.__name__ == function.rpartition(".")[2]
