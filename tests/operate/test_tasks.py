import json
import time

import pytest
from botocore.exceptions import ClientError

from finch_devkit.operate.vault import Vault
from finch_devkit.simulator import Attachment, Fault
from tests.operate import account
from tests.stack.stand_in import eventually

HOSTILE = "ask \x1b]0;title\x07\x1b[2J\u202e\x9b [bold]中文\nCause"


@pytest.fixture(scope="module")
def calls(stack, finch):
    started = time.time()
    done = finch.task(HOSTILE, Attachment(b"one two", "text/plain"))
    done.wait("input_required")
    done.answer("in \x1b[31mwords")
    done.wait_for_callback()
    crashed, refused = finch.task("crash"), finch.build("conversation_turn", "refuse")
    crashed.wait_for_callback()
    finch.turn(refused)
    eventually(lambda: any(ended(record, crashed) for record in stack.logs))
    ship_logs(stack)
    return {"done": done, "crashed": crashed, "refused": refused, "started": started}


def ended(record, task):
    wanted = {"message": "called back", "status": "failed", "task_id": task.id}
    return wanted.items() <= (record.json or {}).items()


def ship_logs(stack):
    client, where = stack.client("logs"), {"logGroupName": stack.output("LogGroupName")}
    client.create_log_group(**where)
    client.create_log_stream(**where, logStreamName="all")
    events = [{"timestamp": int(r.time.timestamp() * 1000), "message": r.text} for r in stack.logs if r.text]
    client.put_log_events(
        **where, logStreamName="all", logEvents=sorted(events, key=lambda e: e["timestamp"])
    )


def listed(cli, *options):
    return [task["task_id"] for task in json.loads(cli("tasks", "list", "--json", *options).stdout)["tasks"]]


def test_tasks_are_listed_newest_first_by_status_and_time(cli, calls):
    done, crashed = calls["done"].id, calls["crashed"].id
    since = (
        "--since",
        time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(calls["started"] + 8 * 3600)) + "+08:00",
    )
    assert listed(cli, *since)[:2] == [crashed, done]
    assert listed(cli, "--status", "FAILED", "--since", " 2h ")[0] == crashed
    assert crashed not in listed(cli, "--status", "completed", "--status", "working")
    assert listed(cli, "--until", "1d") == listed(cli, "--since", "2999-01-01") == []
    newest = cli("tasks", "list", "--limit", 1, "--local")
    assert [row.split()[0] for row in newest.stdout.splitlines()] == ["TASK", crashed]
    assert "There are older ones" in newest.stderr


def test_a_time_that_cannot_be_read_is_refused(cli):
    assert "give an age" in cli("tasks", "list", "--since", "01/02/2027").stderr
    assert "later than --until" in cli("tasks", "list", "--since", "1h", "--until", "2h").stderr


def test_a_task_is_found_by_any_of_its_ids(cli, calls):
    task = calls["done"]
    for typed in (task.id, f' "{task.invocation_id.upper()}",\r\n', task.dispatch["dispatch_id"]):
        assert json.loads(cli("tasks", "show", typed, "--json").stdout)["task_id"] == task.id
    for typed in ("nothing", "", "任务", "x" * 5000):
        assert "No task, invocation or dispatch" in cli("tasks", "show", typed).stderr


def test_a_task_shows_its_steps_answer_files_and_callbacks(cli, calls):
    shown = json.loads(cli("tasks", "show", calls["done"].id, "--json").stdout)
    assert [(step["kind"], step["name"], step["state"]) for step in shown["steps"]] == [
        ("step", "count", "done"),
        ("question", "unit", "answered"),
        ("file", "count.txt", "done"),
    ]
    assert shown["input"] == f"{HOSTILE}\n[text/plain, 7 bytes]"
    assert shown["files"] == [{"filename": "count.txt", "bytes": 1}]
    sent = [int(line["sequence"]) for line in shown["log"]["lines"] if line["message"] == "called back"]
    assert sent == [event.sequence for event in calls["done"].callbacks]


def test_what_a_buyer_or_agent_wrote_stays_text(cli, calls):
    for options in ([], ["--json"]):
        output = cli("tasks", "show", calls["done"].id, *options).stdout
        assert all(character.isprintable() or character == "\n" for character in output)
        assert "[bold]中文" in output and "\nCause" not in output
        assert "https://shop.example/..." in output and "sig=" not in output


def test_a_failed_task_shows_the_real_cause_without_secrets(cli, calls):
    output = cli("tasks", "show", calls["crashed"].id, "--local").stdout
    assert "agent_error: The agent could not finish this request." in output
    assert "KeyError: 'no stock at https://shop.example/... with [secret]'" in output
    assert account.SHOP_API_KEY not in output


def test_a_secret_that_the_agent_gave_the_buyer_is_hidden(cli, finch):
    turn = finch.build("conversation_turn", "hello")
    assert account.SHOP_API_KEY in finch.turn(turn).text
    assert "| 1 words, for [secret]" in cli("tasks", "show", turn["invocation_id"]).stdout


def test_a_failed_conversation_gets_its_cause_from_the_log(cli, calls):
    shown = json.loads(cli("tasks", "show", calls["refused"]["invocation_id"], "--json").stdout)
    assert (shown["status"], shown["rounds"], shown["error"]["code"]) == ("failed", 1, "off_topic")
    assert 'raise Fail("off_topic"' in shown["cause"]


def test_an_ending_that_finch_has_not_taken_is_shown_and_holds_its_key(cli, finch, keyring):
    dispatch = finch.build("task", "a b c")
    fault = finch.inject(Fault("callback", status=503, times=None, invocation_id=dispatch["invocation_id"]))
    task = finch.start(dispatch)
    try:
        task.wait("completed")
        assert "(completed). Failed tries" in cli("tasks", "show", task.id).stdout
        assert "completed (not called back)" in cli("tasks", "list", "--limit", 1).stdout
        assert task.id in cli("keys", "retire", 1).stderr
    finally:
        fault.lift()


def test_steps_values_are_withheld_if_the_secrets_cannot_be_read(cli, calls, monkeypatch):
    def deny(vault):
        raise ClientError({"Error": {"Code": "AccessDeniedException"}}, "GetSecretValue")

    def values():
        steps = json.loads(cli("tasks", "show", calls["done"].id, "--json").stdout)["steps"]
        return ["value" in step for step in steps]

    assert any(shown := values())
    monkeypatch.setattr(Vault, "_get", deny)
    assert values() == [False] * len(shown)
    assert "access to GetSecretValue is denied" in cli("tasks", "show", calls["done"].id).stdout


def test_failures_gives_the_cause_of_a_crash_and_leaves_out_a_deliberate_refusal(cli, calls):
    (failure,) = json.loads(cli("failures", "--json", "--since", "1h").stdout)["failures"]
    assert (failure["id"], failure["code"]) == (calls["crashed"].id, "agent_error")
    shown = cli("failures").stdout
    assert "KeyError" in shown and calls["crashed"].id in shown
    assert account.SHOP_API_KEY not in shown and "capability" not in shown


def test_the_report_finds_a_deployed_stacks_turns_in_its_log_group(cli, calls):
    report = json.loads(cli("report", "--json").stdout)
    (turns,) = [offer for offer in report["offers"] if offer["mode"] == "conversation"]
    assert (turns["failures"], turns["income_usd"]) == ({"off_topic": 1}, None)
    assert report["total"]["failures"]["agent_error"] >= 1
