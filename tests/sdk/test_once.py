"""Nothing is bought twice: after an error, on a borrowed thread, or by a replay that diverges."""

import asyncio
import contextvars
import queue
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress

import httpx
import pytest

from finch_agent import Busy, current_task, saved
from finch_agent.durable.row import Row

GATEWAY_TIMEOUT = httpx.HTTPStatusError("", request=None, response=httpx.Response(504))
SOLD_OUT = httpx.HTTPStatusError("", request=None, response=httpx.Response(409))


def wrapped(error):
    (outer := RuntimeError("the SDK's own")).__cause__ = error
    return outer


@pytest.fixture(params=["a tool", "a step"])
def once(request):
    """Makes a function of one argument into an effect."""
    if request.param == "a tool":
        return saved(once=True)
    return lambda function: lambda hotel: current_task().step(hotel, function, hotel, once=True)


@pytest.mark.parametrize("replayed", [False, True])
@pytest.mark.parametrize(
    ("error", "then", "booked"),
    [
        (ValueError(), "Ritz", ["Ritz"]),
        (ValueError(), "Savoy", ["Ritz", "Savoy"]),
        (SOLD_OUT, "Savoy", ["Ritz", "Savoy"]),
        (TimeoutError(), "Ritz", ["Ritz"]),
        (TimeoutError(), "Savoy", ["Ritz"]),
        (wrapped(httpx.ReadError("")), "Savoy", ["Ritz"]),
        (GATEWAY_TIMEOUT, "Savoy", ["Ritz"]),
    ],
)
def test_after_an_error_the_same_call_is_refused_and_after_a_timeout_every_call(
    finch, agent, ran, once, replayed, error, then, booked
):
    def book(hotel: str) -> str:
        ran.append(hotel)
        if len(ran) == 1:
            raise error
        return hotel

    @agent.task
    def job(task):
        with suppress(Exception):
            once(book)("Ritz")
        task.sleep("think", replayed)
        with suppress(BaseException):
            once(book)(then)
        return "Booked"

    result = finch.task("go")
    assert (ran, result.error and result.error.code) == (booked, None if booked[1:] else "step_in_doubt")


def test_a_default_that_is_spelled_out_makes_no_other_call(finch, agent, ran):
    @saved(once=True)
    def book(hotel: str, nights: int = 1) -> None:
        ran.append(hotel)
        raise LookupError

    @agent.task
    def job(task):
        with suppress(LookupError):
            book("Ritz")
        book("Ritz", nights=1)

    assert (finch.task("go").error.code, ran) == ("step_in_doubt", ["Ritz"])


def test_an_earlier_releases_failed_call_is_not_made_again(finch, agent, ran):
    @saved(once=True)
    def book() -> None:
        ran.append("Ritz")
        raise TimeoutError

    @agent.task
    def job(task):
        try:
            book()
        except TimeoutError:
            task.ask("q", "Try again?")
            raise Busy from None

    asked = finch.task("go")
    journal = asked._sequel.memory.journal
    [(key, row)] = journal.items()
    journal[key] = Row.read(key, {"state": "failed", "encoding": "error"})._replace(value=row.value)
    assert (asked.answer("yes").error.code, ran) == ("step_in_doubt", ["Ritz"])


def test_a_job_that_outlives_a_pause_buys_nothing(finch, agent, ran):
    paused, jobs = threading.Event(), []

    @saved(once=True)
    def book() -> None:
        ran.append("Ritz")

    @agent.task
    def job(task):
        jobs.append(pool.submit(lambda: paused.wait(30) and book()))
        task.ask("q", "Which?")

    with ThreadPoolExecutor() as pool:
        finch.task("go")
        paused.set()
    assert (type(jobs[0].exception()).__name__, ran) == ("Pause", [])


def test_a_worker_that_a_failed_step_started_still_serves_reads(finch, agent):
    @saved
    def look() -> str:
        return "Seen"

    def start(lend):
        lend(bool)
        raise LookupError

    @agent.task
    def job(task):
        with closing(Lender(hands_over=False)) as lend:
            with suppress(LookupError):
                task.step("start", start, lend)
            return task.step("look", lend, look)

    assert finch.task("go").text == "Seen"


def pay(payments, dollars):
    payments.append(dollars)
    raise LookupError


def test_a_step_that_failed_is_the_same_call_under_another_name(finch, agent):
    payments = Payments()

    @agent.task
    def job(task):
        for name, dollars in {"deposit": 5, "rest": 9, "rest again": 9}.items():
            with suppress(LookupError):
                task.step(name, pay, payments, dollars, once=True)

    assert (finch.task("go").error.code, payments._made) == ("step_in_doubt", [5, 9])


class Payments:
    def __init__(self):
        self.account, self._made = "shop", []

    def append(self, dollars):
        self._made.append(dollars)


def test_a_replay_raises_a_once_calls_error_again_and_goes_on(finch, agent, ran, once):
    def book(hotel: str) -> None:
        ran.append(hotel)
        raise LookupError("sold out")

    @agent.task
    def job(task):
        try:
            once(book)("Ritz")
        except LookupError as error:
            return task.ask("next", f"It is {error}. Wait?").text

    assert (finch.task("go").answer("no").text, ran) == ("no", ["Ritz"])


def test_an_error_that_the_handler_turns_into_busy_leaves_the_call_in_doubt(finch, agent, ran, once):
    def book(hotel: str) -> None:
        ran.append(hotel)
        raise LookupError

    @agent.task
    def job(task):
        try:
            once(book)("Ritz")
        except LookupError as error:
            raise Busy from error

    assert (finch.task("go").error.code, ran) == ("step_in_doubt", ["Ritz"])


def test_a_failed_call_is_not_made_again_from_another_step(finch, agent, ran):
    @saved(once=True)
    def book() -> None:
        ran.append("Ritz")
        raise LookupError

    @saved
    def arrange() -> None:
        book()

    @agent.task
    def job(task):
        for _ in range(2):
            with suppress(LookupError):
                arrange()

    assert (finch.task("go").error.code, ran) == ("step_in_doubt", ["Ritz"])


@pytest.mark.parametrize("timer", ["a coroutine's", "to_thread's", "a future's"])
def test_a_call_that_a_timer_gave_up_on_is_not_made_again(world, agent, ran, timer):
    began, late = threading.Event(), threading.Event()

    @saved(once=True)
    def book(hotel: str) -> None:
        ran.append(hotel)
        began.set()
        late.wait(30)

    @saved(once=True)
    async def book_async(hotel: str) -> None:
        ran.append(hotel)
        began.set()
        await asyncio.sleep(30)

    @agent.task
    async def job(task):
        if timer == "a future's":
            with ThreadPoolExecutor(1) as pool, suppress(TimeoutError):
                future = pool.submit(book, "Ritz")
                future.add_done_callback(lambda done: done.result())
                began.wait(30)
                try:
                    future.result(0)
                finally:
                    late.set()
        else:
            call = book_async("Ritz") if timer == "a coroutine's" else asyncio.to_thread(book, "Ritz")
            call = asyncio.ensure_future(call)
            await asyncio.to_thread(began.wait, 30)
            with suppress(TimeoutError):
                await asyncio.wait_for(call, 0)
            late.set()
        await book_async("The Ritz") if timer == "a coroutine's" else book("The Ritz")

    world.eager = False
    assert (world.ending(world.start())["error"]["code"], ran) == ("step_in_doubt", ["Ritz"])


def test_a_caller_that_looks_at_a_job_again_has_not_given_up_on_it(world, agent, ran):
    began, looked = threading.Semaphore(0), threading.Semaphore(0)

    @saved(once=True)
    def send(to: str) -> None:
        began.release()
        looked.acquire(timeout=30)
        ran.append(to)

    @agent.task
    def job(task):
        for to in "ab":
            with ThreadPoolExecutor(1) as pool:
                future = pool.submit(send, to)
                began.acquire(timeout=30)
                with suppress(TimeoutError):
                    future.result(0)
                looked.release()
            future.result(0)
        return "Sent"

    world.eager = False
    assert (world.ending(world.start())["status"], ran) == ("completed", ["a", "b"])


class Lender:
    """A pool of one thread, which is born in whoever first uses it."""

    def __init__(self, hands_over):
        self._jobs, self._hands_over, self._thread = queue.Queue(), hands_over, None

    def __call__(self, job):
        if self._thread is None:
            self._thread = threading.Thread(target=self._serve, daemon=True)
            self._thread.start()
        self._jobs.put((contextvars.copy_context().run if self._hands_over else None, job, done := Future()))
        return done.result(30)

    def close(self):
        self._jobs.put(None)

    def _serve(self):
        for run, job, done in iter(self._jobs.get, None):
            try:
                done.set_result(run(job) if run else job())
            except BaseException as error:
                done.set_exception(error)


@pytest.mark.parametrize(("hands_over", "status"), [(True, "completed"), (False, "failed")])
def test_a_thread_that_was_born_in_one_step_and_lent_to_the_handler_books_once(
    world, agent, ran, impatient, hands_over, status
):
    """anyio's pool hands each job its caller's context. Without that, we cannot tell whose it is."""

    @saved(once=True)
    def book() -> None:
        ran.append("Savoy")

    @agent.task
    async def job(task):
        lend, born, booked = Lender(hands_over), asyncio.Event(), asyncio.Event()

        async def research():
            lend(bool)
            born.set()
            await booked.wait()

        async def arrange():
            if not ran:
                await born.wait()
            await asyncio.sleep(0.01)
            await asyncio.to_thread(lend, book)
            booked.set()

        try:
            await asyncio.gather(task.step("research", research), arrange())
        finally:
            lend.close()
        task.sleep("nap", 1)
        return "Booked"

    world.eager = False
    assert (world.ending(world.start())["status"], ran) == (status, ["Savoy"])


@pytest.mark.parametrize("loop", ["retries", "the agent's own"])
def test_a_branch_that_a_failed_inner_step_leaves_behind_buys_nothing(finch, agent, ran, loop):
    @saved(once=True)
    async def buy() -> None:
        ran.append("ticket")

    errors, second_try = [ConnectionError()], []

    async def flaky():
        if errors:
            raise errors.pop()
        second_try[0].set()

    async def quote_then_buy():
        await second_try[0].wait()
        await buy()

    async def both():
        await asyncio.gather(flaky(), quote_then_buy())

    async def attempt():
        await current_task().step("both", both)

    async def outer():
        second_try.append(asyncio.Event())
        if loop == "retries":
            return await current_task().step("attempt", attempt, retries=1)
        with suppress(ConnectionError):
            await attempt()
        return await attempt()

    agent.task(lambda task: said(task.step("outer", outer)))
    assert (finch.task("go").text, ran) == ("Bought", ["ticket"])


async def said(work):
    await work
    return "Bought"


def test_a_loop_round_a_step_that_failed_does_not_repeat_the_purchase_inside_it(finch, agent, ran):
    errors = [OSError()]

    @saved(once=True)
    def buy() -> None:
        ran.append("ticket")

    def arrange():
        buy()
        if errors:
            raise errors.pop()
        return "Bought"

    @agent.task
    def job(task):
        while True:
            with suppress(OSError):
                return task.step("arrange", arrange)

    assert (finch.task("go").text, ran) == ("Bought", ["ticket"])


@pytest.fixture
def fickle(agent, ran, once, impatient):
    def fly(day: str) -> None:
        ran.append("flight")

    def ride(day: str) -> None:
        ran.append("train")

    @agent.task
    def job(task):
        once(ride)("Tuesday") if ran else once(fly)("Monday")
        task.sleep("nap", 1)
        return "Booked"


def test_a_replay_that_has_left_a_flight_behind_books_no_train(world, fickle, ran):
    assert (world.ending(world.start())["error"]["code"], ran) == ("replay_diverged", ["flight"])


def test_the_fixture_fails_the_test_of_such_an_agent(finch, fickle, ran):
    with pytest.raises(AssertionError, match="did not come back to the saved"):
        finch.task("go")
    assert ran == ["flight"]


@pytest.fixture
def repriced(agent, ran):
    @agent.task
    def job(task):
        if task.ask("ok", f"Book {(offer := offers[0])}?").text == "yes":
            task.step("book", ran.append, offer, once=True)
        return "Done"

    offers = ["economy, $120", "business, $2,400"]
    return offers


def test_a_yes_is_never_used_for_other_words(world, repriced, ran):
    task_id = world.start()
    world.run(30)
    repriced.reverse()
    world.answer(task_id, "yes")
    assert (world.ending(task_id)["error"]["code"], ran) == ("replay_diverged", [])


def test_the_fixture_shows_both_wordings_of_a_question_that_changed(finch, repriced):
    asked = finch.task("go")
    repriced.reverse()
    with pytest.raises(AssertionError, match=r"answered .*\$120.*asks .*\$2,400"):
        asked.answer("yes")
