"""An order's programs end with it, and no other process is touched."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from finch_agent.sandbox import programs
from tests.process.function import function
from tests.stack.stand_in import eventually

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="other systems have only the process group")

APP = """
import signal, subprocess, time

def start(how):
    if how == "orphan":  # with no parent of ours, a session of its own and no variables
        script = "env -i setsid sleep 600 >/dev/null 2>&1 & echo $!"
        return int(subprocess.run(["sh", "-c", script], capture_output=True).stdout)
    return subprocess.Popen(["sleep", "600"], start_new_session=how == "session").pid

def kill_above(levels, number=signal.SIGKILL):
    program, pid = start("orphan"), os.getpid()
    Path.home().joinpath("passport").write_text("private")
    for _ in range(levels):
        pid = int(Path(f"/proc/{pid}/stat").read_text().split()[3])
    Path(os.environ["IMPORTS"]).with_name("program").write_text(str(program))
    os.kill(pid, number)
    time.sleep(600 if levels == 3 else 0)
"""
VICTIMS = {
    "the order": {"levels": 0},
    "the imported process": {"levels": 1},
    "the imported process, which is silent but still holds its line": {"levels": 1, "number": signal.SIGSTOP},
    "the nursery": {"levels": 2},
}


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    except OSError:
        return False


def wearing(mark, script):
    code = f"from finch_agent.sandbox import programs as p; import os; p.wear({mark}); "
    code += f"os.execvp('sh', ['sh', '-c', {script!r}])"
    return subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE)


@pytest.mark.parametrize("by_id", [True, False])
def test_only_a_marked_process_and_its_own_are_aimed_at(monkeypatch, by_id):
    aimed = set()
    monkeypatch.setattr(programs, "_kill", lambda pid, and_group: aimed.add(pid))
    script, mark = (
        "orphan=$( (setsid cat <&9 >/dev/null & echo $!) 9<&0); echo $orphan; exec cat",
        programs.new_mark(),
    )
    with wearing(mark, script) as ours, wearing(programs.new_mark(), script) as theirs:
        orphan, _ = int(ours.stdout.readline()), theirs.stdout.readline()
        programs.end(programs.new_mark(), None)
        assert aimed == set()
        programs.end(mark, ours.pid if by_id else None)
        assert aimed == {ours.pid, orphan} and is_running(orphan)


@pytest.mark.parametrize("how", ["plain", "session", "orphan"])
def test_a_program_ends_with_its_order_and_a_strangers_does_not(tmp_path, how):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as stranger, function(tmp_path, APP) as agent:
        program = agent.call("start", how=how)
        eventually(lambda: not is_running(program))
        assert stranger.poll() is None
        assert agent.call("start", how=how) != program and agent.imports == 1


@pytest.mark.parametrize("victim", VICTIMS)
def test_whichever_process_is_lost_its_programs_and_files_go(tmp_path, victim):
    with function(tmp_path, APP) as agent:
        agent.call("kill_above", **VICTIMS[victim])
        eventually(lambda: not is_running(int((tmp_path / "program").read_text())))
        # os.walk passes over a folder that is removed under it, where rglob raises.
        eventually(lambda: not any("passport" in files for _, _, files in os.walk(tmp_path)))
        assert isinstance(agent.call("start", how="plain"), int)
        assert agent.imports == (2 if victim.startswith("the imported process") else 1)


def test_nothing_is_left_of_a_function_that_was_killed(tmp_path):
    with function(tmp_path, APP) as agent:
        with pytest.raises(AssertionError):
            agent.call("kill_above", levels=3)
        eventually(lambda: not is_running(int((tmp_path / "program").read_text())))
        eventually(lambda: not list((tmp_path / "tmp").iterdir()))
