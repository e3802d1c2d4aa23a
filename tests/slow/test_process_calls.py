"""Whatever a turn or a Direct call does to its process, it gets a reply and the next buyer is served."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from finch_agent.sandbox.parent.process import STALE_SECONDS
from finch_agent.service.readiness import DOWN_SECONDS
from finch_devkit.simulator import Refused
from tests.process.rig import running


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with running(tmp_path_factory.mktemp("marks"), SyncTimeoutSeconds=5) as rig:
        yield rig


@pytest.fixture
def rig(shared):
    for function in ("invoke", "direct"):
        shared.stack.invoke(function, {})  # Starts its one process, so that the start is not under the limit.
    shared.reset()
    return shared


def both(rig, way):
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda call: call(way), (rig.turn, rig.direct)))


def processes(rig):
    return {reply["process"] for reply in both(rig, "fine")}


@pytest.mark.parametrize(
    "way", ["lock", "no_alarm", "query", "read", "swallow", "thread", "program", "coroutines"]
)
def test_a_blocked_handler_is_stopped_before_the_front_door_hangs_up(rig, way):
    processes(rig)
    imports = rig.marks("import")
    assert both(rig, way) == ["deadline_exceeded"] * 2
    assert not rig.is_spending()
    assert (len(processes(rig)), rig.marks("import")) == (2, imports)


def test_the_log_shows_where_a_turn_was_when_its_time_ran_out(rig):
    rig.turn("read")
    rig.logged("deadline_exceeded", "ours.recv(1)")


def test_a_turn_that_was_stopped_is_not_run_again_by_its_duplicate(rig):
    chat = rig.finch.conversation()
    assert chat.say("swallow").error["code"] == "deadline_exceeded"
    spent = rig.marks("spent")
    assert (chat.repeat().error["code"], rig.marks("spent")) == ("deadline_exceeded", spent)


@pytest.mark.parametrize("what", ["pool", "thread", "timer", "program", "coroutine"])
def test_work_that_a_handler_leaves_running_is_ended(rig, what):
    assert both(rig, f"leave_{what}") == ["gave_up"] * 2
    assert not rig.is_spending(1.2 if what == "timer" else 0.3)
    assert len(processes(rig)) == 2


@pytest.mark.parametrize(
    ("way", "cause"),
    [
        ("exits", "exit code 3"),
        ("segfaults", "Segmentation fault"),
        ("runs_out_of_memory", "out of memory"),
        ("takes_its_parent", "was killed"),
        ("quits", "SystemExit"),
    ],
)
def test_a_process_that_dies_gives_a_reply_and_its_cause_is_logged(rig, way, cause):
    assert both(rig, way) == ["agent_error"] * 2
    rig.logged("the agent failed", cause)
    assert len(processes(rig)) == 2


def test_the_agent_dies_with_its_function(rig):
    with ThreadPoolExecutor() as pool:
        call = pool.submit(rig.direct, "program")
        rig.reach("spent")
        assert rig.stack.kill("direct") == 1
        call.exception()
    rig.is_spending()
    assert not rig.is_spending()


def test_each_call_has_its_own_working_directory_and_a_home_that_is_not_the_developers(rig):
    replies = [*both(rig, "write_files"), *both(rig, "write_files")]
    assert [reply["found"] for reply in replies] == [[]] * 4
    assert not any(Path(reply["folder"]).exists() for reply in replies)
    assert all(Path(reply["home"], ".cache").is_relative_to(rig.stack.folder) for reply in replies)


def test_a_value_of_the_agents_own_type_reaches_the_buyer(rig):
    assert rig.finch.conversation().say("own_types").questions == {"tone": "tone"}


def test_the_agents_logging_carries_the_orders_id_and_no_signed_url(rig):
    (chat := rig.finch.conversation()).say("log")
    line = rig.logged("fetched").json
    assert (line["level"], line["message"]) == ("INFO", "fetched https://model.example/...")
    assert line["invocation_id"] == chat.dispatch["invocation_id"]


def test_the_agent_is_imported_while_the_function_starts(rig):
    rig.stack.restart()
    rig.stack.invoke("invoke", {})
    rig.reach("import")
    assert "process" in rig.turn("fine")
    assert rig.marks("import") == 1


@pytest.mark.parametrize(("flag", "cause"), [("break-import", "KeyError"), ("crash-import", "exit code 9")])
def test_an_import_that_fails_is_reported_and_tried_again(rig, flag, cause):
    with rig.flag(flag):
        rig.stack.restart()
        assert both(rig, "fine") == ["agent_error"] * 2
        rig.logged("the agent failed", cause)
        with pytest.raises(Refused, match="not_ready"):
            rig.finch.health()
    assert len(processes(rig)) == 2


def test_an_import_that_failed_long_before_a_turn_does_not_fail_it(rig):
    with rig.flag("break-import"):
        rig.stack.restart()
        rig.stack.invoke("invoke", {})
        rig.reach("import")
        time.sleep(STALE_SECONDS + 0.5)
    assert "process" in rig.turn("fine")


def test_a_slow_import_is_no_fault_in_health_and_goes_on_after_a_turn_has_given_up(rig):
    with rig.flag("slow-import"):
        rig.stack.restart()
        for function in ("invoke", "health"):
            rig.stack.invoke(function, {})
        rig.finch.health()
        assert rig.turn("fine") == "deadline_exceeded"
        rig.logged("still being imported")
    assert "process" in rig.turn("fine")
    assert rig.marks("import") == 2  # once in each of the two functions


def test_health_stays_down_while_a_slow_import_that_failed_is_tried_again(rig):
    with rig.flag("break-import"):
        rig.stack.restart()
        with pytest.raises(Refused, match="not_ready"):
            rig.finch.health()
        with rig.flag("slow-import"):
            time.sleep(DOWN_SECONDS)
            with pytest.raises(Refused, match="not_ready"):
                rig.finch.health()
            assert rig.marks("import") == 2
