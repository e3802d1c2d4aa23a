"""An agent that misbehaves in the way that the buyer names. It leaves marks in files, which outlive it."""

import asyncio
import enum
import logging
import os
import queue
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from finch_agent import Agent, Ask, Canceled, Fail

MARKS = Path(os.environ["MARKS"])
OBJECT = {"type": "object"}
FOR_EVER = 9999
POOL, LOCK, JOBS, helpers, kept = ThreadPoolExecutor(1), threading.Lock(), queue.Queue(), [], []


def mark(name):
    with (MARKS / name).open("a") as file:
        print(os.getpid(), file=file)


def wait_while(flag):
    while (MARKS / flag).exists():
        time.sleep(0.02)


mark("import")
wait_while("slow-import")
if (MARKS / "break-import").exists():
    raise KeyError("MODEL")
if (MARKS / "crash-import").exists():
    os._exit(9)
agent = Agent()


def spend():
    while True:
        mark("spent")
        time.sleep(0.02)


async def spend_async():
    while True:
        mark("spent")
        await asyncio.sleep(0.02)


def client_call():
    """As a client does: the first call starts a helper thread, which every call then needs."""

    def serve():
        while True:
            JOBS.get().set()

    if not helpers:
        helpers.append(threading.Thread(target=serve, daemon=True))
        helpers[0].start()
    JOBS.put(done := threading.Event())
    done.wait()


# Ways to answer


def fine():
    with LOCK:
        client_call()
        POOL.submit(bool).result()
    return {"process": os.getpid()}


def write_files():
    found = [path.name for path in Path().iterdir()]
    Path("draft.txt").write_text("private")
    (Path.home() / ".cache").mkdir(exist_ok=True)
    return {"found": found, "folder": str(Path.cwd()), "home": str(Path.home())}


def own_types():
    class Word(enum.StrEnum):
        TONE = "tone"

    return Ask(Word.TONE, Word.TONE)


def log():
    logging.getLogger(__name__).info("fetched https://model.example/v1?key=signed")
    return fine()


# Ways to block


def lock():
    with LOCK:
        client_call()
        try:
            time.sleep(FOR_EVER)
        finally:
            time.sleep(0.5)


def no_alarm():
    signal.alarm(0)
    for number in (signal.SIGALRM, signal.SIGUSR1, signal.SIGUSR2, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    spend()


def query():
    endless = "WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM n) SELECT count(*) FROM n"
    sqlite3.connect(":memory:").execute(endless).fetchall()


def read():
    ours, _theirs = socket.socketpair()
    ours.recv(1)


def swallow():
    while True:
        with suppress(BaseException):
            spend()


def thread():
    (each := threading.Thread(target=spend)).start()
    each.join()


def program():
    subprocess.run(spender(), check=False)


def spender():
    return ["sh", "-c", 'while :; do echo 0 >> "$MARKS/spent"; sleep 0.02; done']


async def coroutines():
    await asyncio.gather(spend_async(), asyncio.to_thread(spend))


# Ways to leave work behind


def leave_pool():
    POOL.submit(spend)
    raise Fail("gave_up")


def leave_thread():
    threading.Thread(target=spend, daemon=True).start()
    raise Fail("gave_up")


def leave_timer():
    threading.Timer(1, spend).start()
    raise Fail("gave_up")


def leave_program():
    subprocess.Popen(spender(), start_new_session=True)
    raise Fail("gave_up")


async def leave_coroutine():
    async def stubborn():
        while True:
            with suppress(asyncio.CancelledError):
                await spend_async()

    kept.append(asyncio.create_task(stubborn()))
    await asyncio.sleep(0)
    raise Fail("gave_up")


# Ways to die


def exits():
    os._exit(3)


def segfaults():
    os.kill(os.getpid(), signal.SIGSEGV)


def runs_out_of_memory():
    if os.fork() == 0:  # which holds a copy of every descriptor
        time.sleep(FOR_EVER)
    os.kill(os.getpid(), signal.SIGKILL)


def takes_its_parent():
    os.kill(os.getppid(), signal.SIGKILL)
    os.kill(os.getpid(), signal.SIGKILL)


def quits():
    sys.exit(1)


@agent.conversation
def turn(turn):
    return globals()[turn.text]()


@agent.direct(input_schema=OBJECT, output_schema=OBJECT, example={"way": "fine"})
def direct(data):
    return globals()[data["way"]]()


# Tasks


def in_step(task):
    task.step("work", spend)


def between_steps(task):
    spend()


def in_c(task):
    task.step("work", lambda: mark("spent") or query())


def in_c_between_steps(task):
    if (MARKS / "spent").exists():  # the clean-up run
        time.sleep(FOR_EVER)
    mark("spent")
    query()


def swallowing(task):
    task.step("work", swallow)


def in_threads(task):
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda n: task.step(f"work-{n}", spend), range(4)))


async def gathered(task):
    limit = asyncio.Semaphore(2)

    async def model():
        async with limit:
            mark("began")
            await spend_async()

    await asyncio.gather(*(task.step(f"work-{n}", model) for n in range(40)))


async def awaiting(task):
    await spend_async()


async def blocking_its_loop(task):
    async def work():
        spend()

    await task.step("work", work)


def once(task):
    def order():
        mark("spent")
        wait_while("hold")
        task.progress("Ordering")
        return task.step("inner", str, "job-7")

    job = task.step("order", order, once=True)
    try:
        task.wait_for("render", lambda: None)
    except Canceled:
        mark(f"undid-{job}")
        raise


def dies_once(task):
    task.step("work", lambda: mark("worked") or len((MARKS / "worked").read_text().split()) > 1 or exits())


def always_dies(task):
    segfaults()


def in_own_session(task):
    task.step("work", lambda: subprocess.Popen(spender(), start_new_session=True).wait())


def half_prints(task):
    def work():
        print("50%", end="", flush=True)
        raise ValueError("the press jammed")

    task.step("work", work)


def served(task):
    return fine()


def asks(task):
    return task.ask("tone\ud800", "Which tone?").text


def films(task):
    def render():
        mark("spent")
        wait_while("hold")
        task.progress("Rendered")
        task.attach("film.txt", take := os.urandom(4).hex())
        return take

    take = task.step("render", render, once=True)
    mark("rendered")
    wait_while("hold-ending")
    return take + " " * task.parameters.get("padding", 0)


def chapters(task):
    def chapter():
        mark("spent")
        with ThreadPoolExecutor(2) as pool:
            return list(pool.map(lambda n: task.step(f"page-{n}", str, n), range(4)))

    return task.step("chapter", chapter, once=True)


async def cleaning_up(story):
    try:
        return await story
    except Canceled:
        await asyncio.sleep(0.01)
        mark("cleaned")
        raise


@agent.task
def work(task):
    task.step("rent", mark, "rented")
    try:
        result = globals()[task.text](task)
    except Canceled:
        mark("cleaned")
        raise
    return cleaning_up(result) if asyncio.iscoroutine(result) else result or "done"
