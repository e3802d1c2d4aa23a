"""A small run of benchmarks/soak, and proof that its audit can fail."""

import dataclasses
import hashlib
import re
import subprocess
import sys
from collections import Counter

import pytest

from benchmarks.soak import memory
from benchmarks.soak.__main__ import ROWS
from benchmarks.soak.audit import Diary, problems, shared_imports, source_of
from benchmarks.soak.plans import draw
from benchmarks.soak.run import FAULTS, unmet
from finch_devkit.simulator import State
from finch_devkit.simulator.states import Artifact
from tests.stack.stand_in import ROOT

FAILING = dataclasses.replace(draw(1, seed=1)[0], ending="failed", death="")
AS_PLANNED = State({"status": "failed", "error": {"code": "planned"}})
IN_DOUBT = State({"status": "failed", "error": {"code": "step_in_doubt"}})
TASKS = 40  # with 16, about one seed in a hundred leaves a fault in MET out of its plans
MET = (
    "Duplicate dispatches",
    "Agents' processes killed",
    "Model calls refused or broken off",
    "Calls refused by an outage of DynamoDB",
    "Deploys",
    "Callbacks refused or left unanswered",
    "Waits that ended in place",
    "Waits that paused their task",
    "Files whose hash was checked",
    "HTTP requests saved",
    "MCP reads and purchases saved",
    "Payments taken",
    "Once tools saved",
    "Processes that served several orders",
    "Looks for a marker as a run began",
    "Requests searched for markers",
)


@pytest.mark.long
def test_a_small_soak_meets_its_faults_and_every_task_ends_correctly(seed):
    command = [sys.executable, "-m", "benchmarks.soak", f"--tasks={TASKS}", "--at-once=4", "--minutes=8"]
    done = subprocess.run([*command, f"--seed={seed}"], cwd=ROOT, capture_output=True, text=True, timeout=800)
    assert done.returncode == 0, done.stdout + done.stderr
    counts = {label: int(count) for label, count in re.findall(r"(?m)^(\w.*?)  +(\d+)$", done.stdout)}
    assert counts["Tasks that ended correctly"] == TASKS
    assert [label for label in MET if not counts[label]] == []
    assert counts["Model calls paid for"] >= counts["Model calls saved"] >= TASKS


@pytest.mark.parametrize(
    ("diary", "workers_killed", "ending", "found"),
    [
        ("ran a 1,died in-a,ran a 2,saved a 2", 0, AS_PLANNED, []),
        ("ran a 1,ran a 2,saved a 2", 1, AS_PLANNED, []),
        ("ran a 1,saved a 1,ran a 2", 1, AS_PLANNED, ["a ran again"]),
        ("ran a 1,saved a 1,saved a 2", 1, AS_PLANNED, ["a ran again"]),
        ("ran a 1,ran a 2,saved a 2", 0, AS_PLANNED, ["work was repeated"]),
        ("", 0, State({"status": "failed", "error": {"code": "agent_crashed"}}), ["it was to end as"]),
        ("", 0, State({"status": "expired"}), ["it was to end as"]),
        ("ran a 1,paid a x,resent a,saved a 1", 1, AS_PLANNED, []),
        ("ran a 1,paid a x,resent a,saved a 1", 0, AS_PLANNED, ["work was repeated"]),
        ("ran a 1,paid a x,saved a 1,resent a", 1, AS_PLANNED, ["a ran again"]),
        ("ran a 1,paid a x,ran a 2,paid a x,saved a 2", 1, AS_PLANNED, ["a was paid for 2 times"]),
        ("sends a,ran a 1,paid a x,entered 0,sends a", 1, IN_DOUBT, []),
        ("sends a,ran a 1,paid a x,entered 0,sends a", 0, IN_DOUBT, ["it was to end as"]),
        ("sends a,ran a 1,paid a x,saved a 1,entered 0,sends a", 1, IN_DOUBT, ["it was to end as"]),
        ("sends a,sent a,entered 0,sends a", 1, IN_DOUBT, ["it was to end as"]),
        ("entered 0,entered 0,sends a", 1, IN_DOUBT, ["it was to end as"]),
        ("ran a 12,saved a 1", 0, AS_PLANNED, ["a was saved with a result that no"]),
        ("saved a 1", 0, AS_PLANNED, ["a was saved with a result that no"]),
    ],
)
def test_the_audit_allows_a_second_run_only_of_work_that_a_kill_left_unsaved(
    diary, workers_killed, ending, found
):
    told = list(problems(FAILING, ending, Diary.read(diary.replace(",", "\n")), workers_killed))
    assert len(told) == len(found) and all(map(str.startswith, told, found))


@pytest.mark.parametrize(
    ("death", "diary", "ending", "found"),
    [
        ("before", "died x,entered 0,sends a,began a,ran a 1,paid a x,saved a 1", AS_PLANNED, []),
        ("before", "died x,entered 0,sends a", IN_DOUBT, ["it was to end as"]),
        ("early-in", "sends a,began a,died x,entered 0,sends a", IN_DOUBT, []),
        ("early-in", "sends a,began a,died x,entered 0,began a", AS_PLANNED, ["a began 2", "its agent was"]),
        ("in", "sends a,began a,ran a 1,paid a x,died x,entered 0,sends a", IN_DOUBT, []),
        ("in", "sends a,began a,ran a 1,paid a x,died x,entered 0", AS_PLANNED, ["its agent was killed"]),
        ("after", "sends a,began a,ran a 1,saved a 1,died x,entered 0,saved a 1", AS_PLANNED, []),
        ("after", "sends a,began a,ran a 1,saved a 1,died x,entered 0", IN_DOUBT, ["it was to end as"]),
    ],
)
def test_a_once_tool_never_begins_twice_and_only_a_kill_inside_leaves_it_in_doubt(
    death, diary, ending, found
):
    plan = dataclasses.replace(FAILING, death=f"{death}-once-0")
    told = list(problems(plan, ending, Diary.read(diary.replace(",", "\n")), 0))
    assert len(told) == len(found) and all(map(str.startswith, told, found))


@pytest.mark.parametrize(
    ("line", "found"),
    [
        ("looked HOME", []),
        ("looked HOME marker-0000", []),
        ("looked HOME marker-0000 marker-0007", ["marker-0007 was in its agent's HOME"]),
        ("carried shop marker-0000", []),
        (
            "carried basket marker-0000 {'cookie':'marker-0007=1'}",
            ["marker-0007 was in a request to the basket"],
        ),
        ("carried model", ["a request to the model lacked its own marker"]),
    ],
)
def test_the_audit_finds_another_orders_marker_in_the_agent_or_a_request(line, found):
    assert list(problems(FAILING, AS_PLANNED, Diary.read(line), 0)) == found


def test_the_audit_finds_another_orders_marker_in_an_ending_or_a_file_even_of_a_task_in_doubt(tmp_path):
    (path := tmp_path / "file").write_bytes(b"marker-0000\xffmarker-0008")
    body = {"status": "failed", "error": {"code": "step_in_doubt", "message": "marker-0000 marker-0007"}}
    ending = State(body, (Artifact("a.bin", "", 0, "", path),))
    told = list(problems(FAILING, ending, Diary.read("sends a\nentered 0"), 1))
    assert told == ["marker-0007 was in its ending", "marker-0008 was in its a.bin"]


def test_a_long_run_fails_unless_some_process_served_several_orders():
    apart = [Diary.read("copied a\ncopied a"), Diary.read("copied b")]
    assert shared_imports([*apart, Diary.read("copied b\ncopied c")]) == 1
    counts = Counter(dict.fromkeys(FAULTS, 1) | {"shared imports": shared_imports(apart)})
    assert unmet(counts, memory.FEWEST_TASKS) == ["No task met this: shared imports"]
    assert unmet(counts, memory.FEWEST_TASKS - 1) == []


def test_the_report_has_a_row_for_all_that_a_long_run_must_meet():
    assert set(FAULTS) <= set(ROWS)


def test_a_wait_counts_as_made_in_place_only_if_the_run_that_began_it_saw_it_end():
    diary = "entered 0,waits a,waited a,waits b,entered 0,waits a,waited a,waits b,waited b,waits c,waited c"
    assert Diary.read(diary.replace(",", "\n")).in_place == {"a", "c"}


def test_the_audit_finds_a_wrong_result_and_a_missing_file():
    plan = dataclasses.replace(FAILING, ending="completed", files=(1,))
    result, files = problems(plan, State({"status": "completed"}), Diary.read("ran a 1\nsaved a 1"), 0)
    assert result.startswith("its result is") and files.startswith("the files")


@pytest.mark.parametrize(
    "change", [{}, {"paid": {"pay-0": "another ID"}}, {"report": ["before-step-0"]}], ids=str
)
def test_the_audit_finds_a_payment_or_a_report_that_is_not_the_one_made(change):
    plan = dataclasses.replace(
        FAILING, ending="completed", steps=1, calls=0, requests=("pay",), basket="", questions=0, files=()
    )
    diary = Diary.read("ran step-0 1\nsaved step-0 1\nran pay-0 2\npaid pay-0 ID\nsaved pay-0 2")
    result = {"tokens": ["1", "2"], "answers": [], "input": hashlib.sha256(source_of(plan)).hexdigest()}
    result |= {"paid": {"pay-0": "ID"}, "report": ["before-step-0", "1"], "memory": plan.marker} | change
    ending = State({"status": "completed", "message": {"content": [{"type": "json", "json": result}]}})
    assert len(list(problems(plan, ending, diary, 0))) == len(change)


def test_the_audit_finds_a_cancel_with_no_clean_up():
    plan, ending = dataclasses.replace(FAILING, ending="canceled"), State({"status": "canceled"})
    assert not list(problems(plan, ending, Diary.read("cleaned"), 0))
    assert list(problems(plan, ending, Diary(), 0)) == ["its agent never heard of the cancel"]


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_the_audit_finds_a_process_that_leaks(tmp_path):
    (home := tmp_path / "worker-1").mkdir()
    leak = "kept = []\nwhile True: print(flush=True); input(); kept.append(b'x' * 10**7)"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", leak], cwd=home, bufsize=0, **pipes) as worker:
        worker.stdout.readline()
        before = memory.largest(tmp_path)
        assert not list(memory.problems(before, memory.largest(tmp_path)))
        worker.stdin.write(b"\n")
        worker.stdout.readline()
        (problem,) = memory.problems(before, memory.largest(tmp_path))
    assert problem.startswith("Memory is not level: the worker grew")
    (problem,) = memory.problems(before, memory.largest(tmp_path))
    assert problem == "Memory cannot be judged: no worker was left at the end"
