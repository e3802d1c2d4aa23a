"""A question, a sleep, a `wait_for` or a retry waits in the live process, and pauses only when it must."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import count, takewhile

import pytest

from finch_agent import Agent, Canceled, Fail, saved
from finch_agent.service.tasks import schedule
from tests.long import long_except
from tests.world import Fault, World

WAIT_SECONDS = 600


@pytest.fixture
def world(agent):
    with World(agent, wait_seconds=WAIT_SECONDS) as world:
        yield world


@pytest.fixture
def impatient(agent):
    """Its workers wait for five seconds."""
    with World(agent, wait_seconds=5) as world:
        yield world


def reply(ending):
    assert ending["status"] == "completed", ending
    return ending["message"]["content"][0]["text"]


def is_asking(world, task_id):
    return world.record(task_id).status == "input_required"


def after(world, seconds, act):
    """Once, in the first wait in place that reaches so far from now."""
    due = [world.clock.now() + seconds]

    def meanwhile():
        if due and world.clock.now() >= due[0]:
            due.clear()
            act()

    world.meanwhile = meanwhile


class Trip:
    """An order of ten minutes: two questions, a sleep, a `wait_for` and a retry. `seconds` scales them."""

    REPLY = "plan, to Rome, by train, seat 4, ticket"

    def __init__(self, world, seconds):
        self._world, self._seconds, self.starts, self.runs = world, seconds, 0, Counter()
        self._answers, self._answer_at, self._free_at = ["to Rome", "by train"], None, None
        world.agent = Agent()
        world.agent.task(self._handle)
        self.task_id = world.start(seconds=600)

    def see_through(self):
        world = self._world
        world.meanwhile = self._buyer
        while not world.record(self.task_id).status.terminal:
            world.run(self._seconds)
            self._buyer()
        return reply(world.ending(self.task_id))

    def _handle(self, task):
        self.starts += 1
        said = [task.step("plan", self._did, "plan"), task.ask("where", "Where?").text]
        task.sleep("nap", self._seconds)
        said += [task.ask("how", "How?").text, task.wait_for("seat", self._seat, every=self._seconds / 2)]
        return ", ".join([*said, task.step("buy", self._buy, retries=2)])

    def _buyer(self):
        world, now = self._world, self._world.clock.now()
        if self._answer_at is None and is_asking(world, self.task_id):
            self._answer_at = now + self._seconds / 2
        if self._answer_at and now >= self._answer_at:
            assert world.answer(self.task_id, self._answers.pop(0)).status == 202
            self._answer_at = None

    def _seat(self):
        self._free_at = self._free_at or self._world.clock.now() + self._seconds
        return self._did("seat 4") if self._world.clock.now() >= self._free_at else None

    def _buy(self):
        if not self.runs["refusal"]:
            raise ConnectionError(self._did("refusal"))
        return self._did("ticket")

    def _did(self, what):
        self.runs[what] += 1
        return what


def test_a_ten_minute_order_with_every_kind_of_wait_starts_its_handler_once(world):
    began, trip = world.clock.now(), Trip(world, 50)
    assert trip.see_through() == Trip.REPLY
    assert (trip.starts, world.record(trip.task_id).fence) == (1, 1)
    assert 150 < world.record(trip.task_id).ended_at - began < 155
    assert world.finch.questions() == ["where", "how"]


@pytest.mark.parametrize("share", long_except(range(6), 0))
def test_it_goes_on_from_the_journal_wherever_its_worker_dies(share):
    with World(wait_seconds=WAIT_SECONDS, eager=False) as world:
        Trip(world, 1).see_through()
    points = [index for index, call in enumerate(world.calls) if call.function == "worker"]
    for index in points[share::6]:
        with World(wait_seconds=WAIT_SECONDS, eager=False) as world:
            struck = world.fail(
                lambda call, at=index: call.function == "worker" and len(world.calls) > at, Fault.DEATH
            )
            trip = Trip(world, 1)
            assert trip.see_through() == Trip.REPLY, struck
            assert struck or index >= points[-2]  # a retry's jitter may save a look at the task
            assert set(trip.runs.values()) == {1}, struck  # the first call after each piece of work saves it
            assert world.finch.questions() == ["where", "how"], struck


def test_a_dead_workers_question_stays_open_and_holds_no_worker(world, asking):
    task_id = world.start()
    after(world, 2, lambda: world.fail(lambda call: call.function == "worker", Fault.DEATH))
    world.run(300)
    record = world.record(task_id)
    assert (record.status, record.run_id, record.fence) == ("input_required", None, 1)
    assert world.answer(task_id, "formal").status == 202
    assert reply(world.ending(task_id)) == "formal"
    assert world.finch.statuses() == ["working", "input_required", "working", "completed"]


def test_a_question_that_lands_after_its_run_was_cut_short_stays_open(world, asking):
    task_id = world.start()
    after(world, 2, lambda: world.fail(lambda call: call.function == "worker", Fault.DEATH))
    world.run(300)
    record, now = world.record(task_id), world.clock.now()
    record.due_at = now  # as a killed run leaves it
    change = schedule.take(record, "next", now, now + 900)
    assert (change.status, change.values["due_at"]) == (None, record.answer_by)


def test_workers_that_die_in_four_waits_do_not_fail_the_order(world, agent):
    agent.task(lambda task: " ".join(task.ask(name, "And?").text for name in "abcd"))
    task_id = world.start()
    world.fail(lambda call: call.writes("asked"), Fault.DEATH, times=4)
    for words in "1234":
        world.run(30)
        assert world.answer(task_id, words).status == 202
    assert reply(world.ending(task_id)) == "1 2 3 4"


def test_a_question_times_out_in_place(world, agent):
    def handle(task):
        began, answer = world.clock.now(), task.ask("tone", "Which tone?", timeout=5)
        return f"{answer.timed_out} after {world.clock.now() - began}: {world.answer(task_id, 'late').status}"

    agent.task(handle)
    task_id = world.start()
    assert reply(world.ending(task_id)) == "True after 5.0: 409"
    assert world.record(task_id).fence == 1


def test_a_question_that_outlasts_the_wait_pauses_and_stays_open(impatient, asking):
    task_id = impatient.start()
    impatient.run(1)
    record = impatient.record(task_id)
    assert (record.status, record.run_id) == ("input_required", None)
    assert impatient.clock.now() - record.created_at == 5
    impatient.answer(task_id, "formal")
    assert reply(impatient.ending(task_id)) == "formal"
    assert impatient.finch.questions() == ["tone"]


def answer_at_the_pause(calls):
    """After so many calls of the pause. Returns the seconds until the order ends, or None if it had fewer."""
    with World(Agent(), wait_seconds=2) as world:
        world.agent.task(lambda task: task.ask("tone", "Which tone?").text)
        task_id, pause_at, seen = world.start(), world.clock.now() + 2, []

        def is_the_moment(call):
            seen.extend([call] * (world.clock.now() == pause_at))
            return len(seen) > calls

        struck = world.before(is_the_moment, lambda: world.answer(task_id, "formal"))
        world.run(30)
        if not struck:
            return None
        assert reply(world.ending(task_id)) == "formal"
        assert world.finch.questions() == ["tone"]
        return world.record(task_id).ended_at - pause_at


def test_an_answer_that_races_with_the_pause_is_taken_at_once():
    delays = list(takewhile(lambda delay: delay is not None, map(answer_at_the_pause, count())))
    assert len(delays) >= 3, "the worker's last look, its leaving, and the parking of its branch"
    assert set(delays) == {0}


def test_a_long_sleep_holds_no_worker(world, agent):
    agent.task(lambda task: task.sleep("night", WAIT_SECONDS + 1) or "awake")
    task_id, began = world.start(), world.clock.now()
    world.meanwhile = lambda: pytest.fail("a worker waits")
    assert reply(world.ending(task_id)) == "awake"
    record = world.record(task_id)
    assert (record.fence, record.ended_at - began) == (2, WAIT_SECONDS + 1)


def test_a_sleep_that_would_outlast_its_worker_pauses(world, agent):
    agent.task(lambda task: (task.step("think", world.clock.sleep, 800), task.sleep("nap", 100)) and "awake")
    world.meanwhile = lambda: pytest.fail("a worker waits")
    assert reply(world.ending(world.start())) == "awake"


def test_a_long_wait_for_lets_its_worker_go(impatient, agent):
    world, began, ticks = impatient, impatient.clock.now(), []
    agent.task(
        lambda task: task.wait_for(
            "film", lambda: "ready" if world.clock.now() >= began + 20 else None, every=2
        )
    )
    world.meanwhile = lambda: ticks.append(world.clock.now() - began)
    task_id = world.start()
    assert reply(world.ending(task_id)) == "ready"
    assert 0 < max(ticks) <= 5
    assert world.record(task_id).ended_at - began == 20


class Refusal(Exception):
    headers = {"Retry-After": "9"}  # noqa: RUF012


def refuse():
    raise Refusal


WAITS = {
    "question": lambda task: task.ask("tone", "Which tone?"),
    "sleep": lambda task: task.sleep("nap", 100),
    "wait_for": lambda task: task.wait_for("film", lambda: None, every=50),
    "retry": lambda task: task.step("call", refuse, retries=9),
    "retry in a step": lambda task: task.step("outer", lambda: task.step("call", refuse, retries=9)),
}


def wait_and_clean_up(world, wait):
    """Returns when the handler started, and when it cleaned up."""
    starts, clean_ups = [], []

    @world.agent.task
    def handle(task):
        starts.append(world.clock.now())
        try:
            WAITS[wait](task)
        except Canceled:
            clean_ups.append(world.clock.now())
            raise

    return starts, clean_ups


@pytest.mark.parametrize("wait", WAITS)
def test_a_cancel_reaches_a_waiting_handler_within_three_seconds(world, wait):
    starts, clean_ups = wait_and_clean_up(world, wait)
    task_id = world.start()
    after(world, 2.25, lambda: world.cancel(task_id))
    assert world.ending(task_id)["status"] == "canceled"
    assert (len(starts), len(clean_ups)) == (1, 1)
    assert 0 <= clean_ups[0] - world.record(task_id).ended_at <= 3


@pytest.mark.parametrize("wait", ["question", "sleep", "wait_for"])
def test_the_deadline_reaches_a_waiting_handler_within_three_seconds(world, wait):
    starts, clean_ups = wait_and_clean_up(world, wait)
    assert world.ending(world.start(seconds=10))["status"] == "expired"
    assert (len(starts), len(clean_ups)) == (1, 1)
    assert 10 <= clean_ups[0] - starts[0] <= 13


@pytest.mark.parametrize("wait", ["retry", "retry in a step"])
def test_the_deadline_reaches_a_retry_whose_worker_was_held_up(world, wait):
    """Otherwise no retry waits until the deadline."""
    starts, clean_ups = wait_and_clean_up(world, wait)
    after(world, 1, lambda: world.clock.sleep(19))
    assert world.ending(world.start(seconds=20))["status"] == "expired"
    assert clean_ups == [starts[0] + 20]


def test_a_failure_in_another_thread_closes_an_open_question(world, agent):
    has_begun, is_asked, jobs = threading.Event(), threading.Event(), []

    @saved
    def find_seat():
        has_begun.set()
        is_asked.wait()
        raise Fail("sold_out", "No seats are left.")

    @agent.task
    def handle(task):
        with ThreadPoolExecutor() as pool:
            jobs.append(pool.submit(find_seat))
            has_begun.wait()
            try:
                return task.ask("tone", "Which tone?").text
            finally:
                is_asked.set()

    task_id = world.start()
    after(
        world, 2, lambda: (is_asked.set(), jobs[0].exception())
    )  # the world has room for one thread at a time
    assert world.ending(task_id)["error"]["code"] == "sold_out"
    record = world.record(task_id)
    assert record.ended_at - record.created_at < 3
    assert world.finch.questions() == ["tone"]
    assert world.answer(task_id, "formal").status == 409
