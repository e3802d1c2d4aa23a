"""When a run stops its programs, and which it leaves alone."""

import asyncio
import os
import signal
import subprocess
import threading
from subprocess import PIPE

import pytest

from finch_agent import Canceled
from finch_agent.adapters.programs import running
from finch_agent.durable.run import Run
from finch_agent.processes import is_running
from tests.programs import asker

FAMILY = "setsid sleep 600 & echo $!; wait"


def is_killed(process):
    """It would answer if it were alive."""
    try:
        os.write(process.stdin.fileno(), b"?\n")
    except BrokenPipeError:
        return True
    return not process.stdout.readline()


def test_only_the_runs_own_programs_and_their_descendants_are_signaled(finch, agent, start, monkeypatch):
    aimed, ours = set(), []
    monkeypatch.setattr(running, "_signal", lambda pids, _: aimed.update(pids))
    start(["sleep", "600"])
    asked = threading.Event()
    tests_own = threading.Thread(target=lambda: asked.wait() and start(["sleep", "600"]))
    tests_own.start()

    @agent.task
    def work(task):
        subprocess.run(["true"], check=True)  # its ID may be another's by the pause
        process = start(FAMILY, shell=True, stdout=PIPE)
        ours.extend([process.pid, int(process.stdout.readline())])
        asked.set()
        tests_own.join()
        task.ask("ok", "Go on?")

    finch.task("x")
    os.kill(ours[1], signal.SIGKILL)
    assert aimed == set(ours)


def test_a_pause_kills_a_program_and_its_children_before_the_handler_unwinds(finch, agent, start):
    left = []

    @agent.task
    def work(task):
        process = start("exec 3<&0; setsid cat <&3 & echo; wait", shell=True, stdin=PIPE, stdout=PIPE)
        process.stdout.readline()
        try:
            task.ask("ok", "Go on?")
        finally:
            left.append(is_killed(process))

    assert (finch.task("x").status, left) == ("input_required", [True])


def test_a_pausing_run_starts_no_program(finch, agent, tmp_path):
    @agent.task
    def work(task):
        try:
            return task.ask("ok", "Go on?").text
        finally:
            subprocess.run(["touch", tmp_path / "ran"], check=True)

    asked = finch.task("x")
    assert not (tmp_path / "ran").exists()
    assert asked.answer("yes").text == "yes" and (tmp_path / "ran").exists()


def test_a_step_under_way_keeps_the_programs_that_it_may_need(finch, agent, service, start):
    service.model.answers(lambda _: "hello")
    seen = []

    @agent.task
    def work(task):
        helper, begun, paused = start(["cat"], stdin=PIPE, stdout=PIPE), threading.Event(), threading.Event()

        def step():
            own = start(asker.COMMAND, stdin=PIPE, stdout=PIPE)
            seen.append(is_killed(own))
            begun.set()
            paused.wait()
            seen.extend([is_killed(helper), is_killed(own)])

        (thread := threading.Thread(target=lambda: quietly(task.step, "long", step))).start()
        begun.wait()
        try:
            task.ask("ok", "Go on?")
        finally:
            paused.set()
            thread.join()
            seen.append(is_killed(helper))

    finch.task("x")
    assert seen == [False, False, False, True]


def quietly(function, *arguments):
    try:
        function(*arguments)
    except BaseException:
        return


def test_whoever_waits_for_a_killed_program_never_sees_its_half_result(finch, agent, service):
    service.model.says("one").says("two")
    seen = []
    agent.task(lambda task: seen.append(asker.run("a", "b")) or "done")
    finch.task("x")
    assert seen == ["one\ntwo"]


def test_a_clean_up_keeps_a_helper_and_may_start_an_agent(finch, agent, service, start):
    service.model.says("undone")
    seen, helpers = [], []

    @agent.task
    def work(task):
        helpers.append(start(["cat"], stdin=PIPE, stdout=PIPE))
        try:
            task.ask("ok", "Go on?")
        except Canceled:
            seen.extend([is_killed(helpers[-1]), asker.run("undo")])
            raise

    finch.task("x").cancel()
    assert (seen, is_killed(helpers[-1])) == ([False, "undone"], True)


async def awaiting():
    process = await asyncio.create_subprocess_exec(*asker.COMMAND, "a", "b", "c", stdout=PIPE)
    try:
        await process.communicate()
    finally:
        await process.wait()


@pytest.mark.parametrize("how", ["sync", "async", "its own loop"])
def test_a_cancel_that_only_the_relay_hears_reaches_the_handler(agent, service, world, how):
    seen = []

    def cancels(_):
        Run.active.host.ended_at = world.clock.now()
        return "hello"

    service.model.answers(cancels)

    def work(task):
        try:
            asker.run(*"abc") if how == "sync" else asyncio.run(awaiting())
        except Canceled:
            seen.append("Canceled")
            raise

    async def work_async(task):
        try:
            await awaiting()
        except Canceled:
            await asyncio.sleep(0)
            seen.append("Canceled")
            raise

    agent.task(work_async if how == "async" else work)
    world.start()
    world.run(until=lambda: seen or len(service.model.requests))
    assert (seen, len(service.model.requests)) == (["Canceled"], 1)


def test_a_whole_order_leaves_a_helper_that_the_agent_may_have_kept(finch, agent, start):
    kept = []
    agent.task(lambda task: kept.append(start(["sleep", "600"])) or "done")
    finch.task("x")
    assert is_running(kept[0])
