"""What the agent prints never shares a line with the runtime's log."""

import json

import pytest

from tests.process.function import function

APP = """
import logging, subprocess, sys, threading

def unfinished(how):
    if how == "program":
        subprocess.run(["printf", "50%%"])
    else:
        print("50%", end="", flush=True, file=getattr(sys, how))
    logging.error("it failed")

def together():
    threading.Thread(target=subprocess.run, args=[["sh", "-c", "while :; do printf .; done"]]).start()
    for number in range(30):
        logging.error(f"{number} " + "é" * 20_000)

def in_order():
    print("one")
    logging.error("two")
    print("three", file=sys.stderr)

def dies():
    print("last words", end="", flush=True)
    os._exit(1)
"""


@pytest.fixture
def agent(tmp_path):
    with function(tmp_path, APP) as running:
        yield running


def said(agent):
    return [json.loads(line)["message"] if "{" in line else line for line in agent.lines]


@pytest.mark.parametrize("how", ["stdout", "stderr", "program"])
def test_a_line_with_no_end_swallows_neither_a_log_line_nor_the_next_orders_words(agent, how):
    agent.call("unfinished", how=how)
    agent.call("in_order")
    assert said(agent) == ["it failed", "50%", "one", "two", "three"]


def test_long_log_lines_stay_whole_beside_a_program_that_prints(agent):
    agent.call("together")
    assert [line for line in said(agent) if line.strip(".")] == [f"{n} " + "é" * 20_000 for n in range(30)]


def test_what_a_process_printed_before_it_died_is_in_the_log(agent):
    assert "exit code 1" in str(agent.call("dies"))
    assert said(agent) == ["last words"]
