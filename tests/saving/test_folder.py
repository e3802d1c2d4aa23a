"""The working folder has the same path in every run, and a replayed call's changes are put back."""

import asyncio
import os
import shutil
import sqlite3
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

from finch_agent import saved
from finch_agent.durable import archives, folder
from finch_agent.durable.branches import out_of_sight
from finch_agent.durable.stopping import Stopping
from tests.world.calls import Died


def append(name, text):
    with Path(name).open("a") as file:
        file.write(text)


def append_by_program(name, text):
    subprocess.run(["sh", "-c", 'printf %s "$1" >>"$0"', name, text], check=True)


def tree():
    def content(path):
        return str(path.readlink()) if path.is_symlink() else path.is_file() and path.read_text()

    return {str(path): [content(path), path.lstat().st_mode] for path in Path().rglob("*")}


def test_a_report_has_every_chapter_whoever_wrote_it(finch, agent):
    ran = []

    @saved
    def write(chapter):
        ran.append(chapter)
        append("report.md", chapter)

    @agent.task
    def job(task):
        append("report.md", "title ")
        write("one ")
        append("report.md", "note ")
        task.ask("more", "More?")
        task.step("two", append_by_program, "report.md", "two")
        return Path("report.md").read_text()

    assert (finch.task("Go").answer("Yes").text, ran) == ("title one note two", ["one "])


def test_every_kind_of_change_is_put_back(finch, agent):
    def change():
        Path("old").unlink()
        shutil.rmtree("was a folder")
        Path("was a folder").symlink_to("深/er")
        Path("was a file").unlink()
        Path("was a file/empty").mkdir(parents=True)
        Path("moved").rename("there")
        Path("same size").write_text("new")
        Path("深/er").mkdir(parents=True)
        Path("深/er/run.sh").write_text("true")
        Path("深/er/run.sh").chmod(0o555)
        Path(os.fsdecode(b"\xff")).write_text("odd")
        seen.append(tree())

    @agent.task
    def job(task):
        Path("was a folder").mkdir()
        for name in ("old", "was a folder/run.sh", "was a file", "moved", "same size"):
            Path(name).write_text("old")
        task.step("change", change)
        seen.append(tree())
        return "Done"

    seen = []
    finch.task("Go")
    assert seen[0] == seen[1]


def test_a_database_in_the_folder_has_a_replayed_tools_rows(finch, agent):
    @saved
    def add(word):
        with closing(sqlite3.connect("notes.db")) as notes, notes:
            notes.execute("create table if not exists notes (word)")
            notes.execute("insert into notes values (?)", [word])
            return [word for (word,) in notes.execute("select word from notes")]

    agent.task(lambda task: add("one") and add("two"))
    assert finch.task("Go").data == ["one", "two"]


def test_a_failed_tools_files_a_checks_and_an_inner_steps_are_put_back(finch, agent):
    @saved
    def fails():
        append("log", "failed ")
        raise ValueError

    def check():
        append("log", "check ")
        return Path("log").read_text().count("check") == 3 or None

    @agent.task
    def job(task):
        with pytest.raises(ValueError):
            fails()
        task.wait_for("poll", check)
        task.step("outer", lambda: task.step("inner", append, "log", "inner ") or append("log", "outer"))
        return Path("log").read_text()

    assert finch.task("Go").text == "failed check check check inner outer"


def test_a_steps_next_try_gets_the_files_of_the_calls_that_it_replays(finch, agent):
    tries = []

    def write(task):
        Path("report.md").write_text("title ")
        task.step("chapter", append, "report.md", "one")
        tries.append(None)
        if len(tries) == 1:
            raise ConnectionError

    @agent.task
    def job(task):
        task.step("in place", lambda: task.step("report", write, task, retries=1))
        return Path("report.md").read_text()

    assert finch.task("Go").text == "title one"


@pytest.mark.parametrize("early", ["writer", "bystander"])
def test_a_programs_file_that_two_calls_saw_is_put_back_once_and_in_its_turn(finch, agent, early):
    both, seen = threading.Barrier(2), set()
    ended = {"writer": threading.Event(), "bystander": threading.Event()}

    def work(name):
        both.wait()
        if name == "writer":
            append_by_program("report.md", "one ")
        else:
            ended["writer"].wait()

    def branch(task, name):
        if ended[name].is_set() and name != early:  # in a replay
            time.sleep(0.05)
        if name == "writer":
            append("report.md", "title ")
            seen.add(Path("report.md").read_text())
        if not ended[name].is_set():
            both.wait()
        try:
            task.step(name, work, name)
        finally:
            ended[name].set()
        if name == "writer":
            ended["bystander"].wait()
            append("report.md", "end")

    @agent.task
    def job(task):
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(branch, [task, task], ended))
        task.ask("more", "More?")
        return Path("report.md").read_text()

    assert (finch.task("Go").answer("Yes").text, seen) == ("title one end", {"title "})


def test_a_call_that_changes_nothing_stores_nothing_and_none_does_with_autosave_off(finch, agent):
    def job(task):
        Path("own").write_text("x")
        task.step("read", Path("own").read_text)
        task.step("write", append, "new", "x")
        return sorted(tree())

    agent.task(job)
    agent.task(offer="off", autosave=False)(job)
    on, off = finch.task("Go"), finch.task("Go", offer="off")
    assert (on.data, len(on._sequel.memory.kept)) == (["new", "own"], 1)
    assert (off.data, len(off._sequel.memory.kept)) == (["own"], 0)


def test_the_path_is_the_same_in_every_run_and_another_for_each_order(finch, agent):
    paths = []
    agent.task(lambda task: paths.append((task.tmp, Path.cwd())) or task.ask("more", "More?").text)
    for _ in range(2):
        finch.task("Go").answer("No")
    assert [len(set(each)) for each in (paths[:2], paths[2:], paths)] == [1, 1, 2]
    assert not any(path.exists() for path, _ in paths)


def test_what_the_handler_writes_beside_a_step_is_not_written_twice(finch, agent):
    async def slow(began, noted):
        began.set()
        await noted.wait()
        append("own", "step")

    @agent.task
    async def job(task):
        began, noted = asyncio.Event(), asyncio.Event()
        step = asyncio.ensure_future(task.step("slow", slow, began, noted))
        await asyncio.wait([step, asyncio.ensure_future(began.wait())], return_when="FIRST_COMPLETED")
        append("notes", "once")
        noted.set()
        await step
        return [Path("notes").read_text(), Path("own").read_text()]

    assert finch.task("Go").data == ["once", "step"]


def side_by_side(task, write, names, before_the_second_ends=bool):
    """Two steps overlap, and the first ends first. A replay comes to the second first."""
    both, first_saved = threading.Barrier(2), threading.Event()

    def work(number):
        if not first_saved.is_set():
            both.wait()
            write(names[number], "a")
            both.wait()
        if number:
            first_saved.wait()
            write(names[number], "b")
            before_the_second_ends()

    def step(number):
        try:
            task.step(f"step {number}", work, number)
        finally:
            first_saved.set()

    if "step:step 0" in task._run.ledger.rows:
        first_saved.set()
        return [step(1), step(0)]
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(step, (0, 1)))


@pytest.mark.parametrize("write", [append, append_by_program])
def test_overlapping_calls_that_finished_leave_the_file_as_the_last_did(finch, agent, write):
    agent.task(lambda task: side_by_side(task, write, "ff") and task.ask("a", "?") and Path("f").read_text())
    assert finch.task("Go").answer("Yes").text == "aab"


@pytest.mark.parametrize(
    ("write", "names", "ending"),
    [
        (append, "fg", "completed"),
        (append, "ff", "step_in_doubt"),
        (append_by_program, "fg", "step_in_doubt"),
    ],
)
def test_if_one_never_finished_the_replay_fails_unless_it_is_known_who_wrote_what(
    world, agent, write, names, ending
):
    crash = partial(crash_once, world)
    agent.task(lambda task: side_by_side(task, write, names, crash) and Path("f").read_text())
    snapshot = world.ending(world.start())
    assert snapshot.get("error", {}).get("code", snapshot["status"]) == ending
    assert len(world.crashes) == 1


def crash_once(world):
    def die(*_):
        raise Died

    if not world.crashes:
        world.on(lambda call: call.function == "worker", die)


@pytest.mark.parametrize("early", ["program", "tool"])
def test_a_step_that_runs_again_does_not_double_what_its_program_wrote_beside_a_tool(world, agent, early):
    def work():
        program = subprocess.Popen(["sh", "-c", "read _; printf a >>f"], stdin=subprocess.PIPE)
        if world.crashes and early == "program":
            program.communicate(b"\n")

        @saved
        def tool():
            append_by_program("own", "x")
            program.communicate(b"\n")

        try:
            tool()
        finally:
            if program.returncode is None:
                program.communicate(b"\n")
        crash_once(world)

    agent.task(lambda task: task.step("work", work) or Path("f").read_text())
    assert world.ending(world.start())["error"]["code"] == "step_in_doubt"


def test_tools_that_write_beside_a_steps_idle_program_survive_a_crash(world, agent):
    @saved
    def tool(text):
        append("f", text)

    def work():
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE):
            tool("1")
            crash_once(world)
            tool("2")
        texts.append(Path("f").read_text())

    texts = []
    agent.task(lambda task: task.step("work", work) or "Done")
    assert (world.ending(world.start())["status"], texts, len(world.crashes)) == ("completed", ["12"], 1)


def append_in_c(name, text):
    with out_of_sight():
        append(name, text)


@pytest.mark.parametrize(("write", "last"), [(append_by_program, "a"), (append, "a"), (append_in_c, "c")])
def test_a_step_with_parallel_tools_and_a_background_thread_survives_a_crash(world, agent, write, last):
    @saved
    def tool(name, text):
        write(name, text)

    def work():
        over = threading.Event()
        with ThreadPoolExecutor(3) as pool:
            pool.submit(over.wait)
            try:
                list(pool.map(tool, "ab", "12"))
                crash_once(world)
                tool(last, "3")
            finally:
                over.set()

    def job(task):
        task.step("work", work)
        texts.append("".join(sorted("".join(path.read_text() for path in Path().iterdir()))))
        return "Done"

    texts = []
    agent.task(job)
    assert (world.ending(world.start())["status"], texts, len(world.crashes)) == ("completed", ["123"], 1)


@pytest.mark.parametrize(
    ("use", "ending"),
    [
        (lambda: Path("small").read_text(), "completed"),
        (lambda: Path("large").write_text("again") and list(Path().iterdir()), "completed"),
        (lambda: Path("large").read_text(), "step_in_doubt"),
        (lambda: append("large", "more"), "step_in_doubt"),
        (lambda: list(Path().glob("*")), "step_in_doubt"),
    ],
)
def test_a_file_past_the_limit_is_never_missing_in_silence(finch, agent, monkeypatch, caplog, use, ending):
    monkeypatch.setattr(archives, "MAX_BYTES", 100)

    @agent.task
    def job(task):
        task.step("write", lambda: [Path("large").write_text("x" * 101), Path("small").write_text("x")])
        return str(use())

    result = finch.task("Go")
    assert (result.error.code if result.error else result.status) == ending
    assert "a replay lacks files" in caplog.text


def test_only_the_folders_of_dead_runs_count_as_abandoned(tmp_path, monkeypatch):
    monkeypatch.setenv(folder.PLACE, str(tmp_path))
    for name in ("finch-task-dead", "the user's own"):
        (tmp_path / name).mkdir()
    (tmp_path / "finch-task-link").symlink_to("the user's own")
    with folder.own_folder("live"):
        assert list(folder.abandoned()) == [str(tmp_path / "finch-task-dead")]


@pytest.mark.parametrize("is_worker", [True, False])
def test_a_second_run_of_a_task_starts_empty_and_the_first_does_not_wipe_its_folder(monkeypatch, is_worker):
    monkeypatch.setattr(Stopping, "is_last", is_worker)
    monkeypatch.chdir(Path.cwd())
    first, second = (folder.own_folder(task := os.urandom(8).hex()), folder.own_folder(task))
    path = first.__enter__()
    Path("old").touch()
    os.chdir("/")
    with second as other:
        assert (tree(), other == path) == ({}, is_worker)
        first.__exit__(None, None, None)
        assert Path(other).is_dir()
