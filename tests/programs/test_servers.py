"""Which servers on loopback are the order's own."""

import socket
import sys
from contextlib import ExitStack
from subprocess import PIPE

import pytest

from finch_agent import processes
from finch_agent.adapters import servers
from finch_agent.adapters.watching import current
from finch_agent.durable.run import Run
from finch_devkit.simulator import Finch as Simulator
from finch_devkit.stack import LocalStack
from finch_devkit.testing.finch import Finch
from finch_devkit.testing.loading import imported
from tests.saving.shop import serving
from tests.tools import ROOT, free_port

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="a program's sockets are found in /proc")

LISTEN = "import socket; s = socket.create_server(('127.0.0.1', 0)); print(s.getsockname()[1]); input()"
LISTENER = [sys.executable, "-I", "-S", "-u", "-c", LISTEN]
APP = f"""
import socket, subprocess
from finch_agent import Agent
from finch_agent.adapters.servers import is_the_orders
from finch_agent.adapters.watching import current

agent = Agent()
own = socket.create_server(("127.0.0.1", 0))
program = subprocess.Popen({LISTENER!r}, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
ports = [own.getsockname()[1], int(program.stdout.readline())]
agent.task(lambda task: [is_the_orders(current(), "localhost", n) for n in ports + task.data[0]["ports"]])
"""


def is_ours(port, host="127.0.0.1"):
    return servers.is_the_orders(current(), host, port)


def listening(start, command=LISTENER):
    return int(start(command, stdin=PIPE, stdout=PIPE).stdout.readline())


def test_only_its_own_descendants_are_looked_into(finch, agent, start, monkeypatch):
    stranger, listed, real = listening(start), set(), processes.listed
    monkeypatch.setattr(processes, "listed", lambda folder: listed.add(folder) or real(folder))
    agent.task(lambda task: [start(["sleep", "600"]).pid, is_ours(stranger)])
    pid, verdict = finch.task("x").data
    assert (listed, verdict) == ({f"/proc/{pid}/task", f"/proc/{pid}/fd"}, False)


def test_its_threads_and_programs_count_and_the_tests_do_not(finch, agent, start):
    @agent.task
    def work(task):
        with serving() as own:
            ports = (
                own.server_port,
                listening(start),
                listening(start, ["sh", "-c", '"$@"; true', "sh", *LISTENER]),
            )
            return [*map(is_ours, [*ports, shop.server_port, child]), is_ours(ports[0], "example.com")]

    with serving() as shop:
        child = listening(start)
        assert finch.task("x").data == [True, True, True, False, False, False]


def test_what_the_import_started_counts(tmp_path):
    (tmp_path / "app.py").write_text(APP)
    with ExitStack() as stack, serving() as before:
        app = stack.enter_context(imported(tmp_path / "app.py"))
        stack.enter_context(app.own)
        stack.enter_context(app.program)
        stack.callback(app.program.kill)
        with serving() as after:
            result = Finch(lambda: app).task({"ports": [before.server_port, after.server_port]})
    assert result.data == [True, True, False, False]


def test_a_silent_port_counts_only_while_a_program_may_be_starting(finch, agent, start):
    port = free_port()
    agent.task(lambda task: [is_ours(port), bool(start(["sleep", "600"])), is_ours(port)])
    assert finch.task("x").data == [False, True, True]


def test_a_strangers_port_stays_a_strangers_when_it_falls_silent(finch, agent, start):
    @agent.task
    def work(task):
        start(["sleep", "600"])
        verdict = is_ours(port)
        task.step("saved", int)
        return [verdict, task.ask("ok", "Go on?").text]

    with socket.create_server(("127.0.0.1", 0)) as stranger:
        port = stranger.getsockname()[1]
        asked = finch.task("x")
    assert asked.answer("yes").data == [False, "yes"]


def test_in_a_process_of_its_own_whatever_listens_there_counts(finch, agent, start, monkeypatch):
    @agent.task
    def work(task):
        with monkeypatch.context() as patched:
            patched.setattr(Run, "is_last", True)
            return [is_ours(shop.server_port), is_ours(child)]

    with serving() as shop:
        child = listening(start)
        assert finch.task("x").data == [True, True]


DAEMON = """
import subprocess, sys, urllib.request
from pathlib import Path
from finch_agent import Agent

agent = Agent()
SERVE = '"$0" -I -S -u -m http.server -b 127.0.0.1 0 2>/dev/null &'


@agent.task
def work(task):
    Path("page").write_text(task.ask("first", "What?").text)
    shell = subprocess.Popen(["sh", "-c", SERVE, sys.executable], stdout=subprocess.PIPE, text=True)
    url = shell.stdout.readline().partition("(")[2].partition(")")[0]
    shell.wait()
    page = urllib.request.urlopen(url + "page", timeout=60).read().decode()
    return [page, [row.kind for row in task._run.ledger.rows.values() if row.kind == "http"]]
"""


@pytest.mark.long
def test_on_the_stack_a_server_that_has_left_its_parent_is_still_the_orders(tmp_path):
    (tmp_path / "app.py").write_text(DAEMON)
    with LocalStack(tmp_path, root=ROOT) as stack, Simulator(stack.ready) as buyer:
        task = buyer.task("x")
        task.wait("input_required", timeout=120)
        task.answer("Hello")
        assert task.wait("completed", "failed", timeout=120).data == [["Hello", []]]
