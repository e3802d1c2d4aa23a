"""A program's model calls are the order's."""

import json
import os
import shutil
import subprocess
import sys
import threading
from subprocess import PIPE
from types import FunctionType
from urllib.parse import urlsplit

import pytest

from finch_agent.adapters.programs import wire
from finch_agent.durable.notices import warn_once
from finch_agent.durable.run import Run
from tests.models.server import KEY, serving
from tests.programs import asker
from tests.saving import shop as shops


def rows():
    return [row for row in Run.active.ledger.rows.values() if row.usage]


def test_a_programs_calls_are_saved_retried_and_counted(finch, agent, service):
    service.model.says("one").fails(500).breaks_off().says("two")

    @agent.task
    def work(task):
        said = asker.run("a", "b").split()
        return {"said": said, "answer": task.ask("ok", "Go on?").text, "tries": [row.tries for row in rows()]}

    assert finch.task("x").answer("yes").data == {"said": ["one", "two"], "answer": "yes", "tries": [1, 3]}
    assert len(service.model.requests) == 4


def test_the_scripted_model_answers_a_program_that_has_only_a_key(finch, agent):
    finch.model.says("one").says("two")
    agent.task(lambda task: [asker.run("a", "a"), task.spent])
    assert finch.task("x").data == ["one\ntwo", 0.24]


def test_the_scripted_model_answers_for_an_agent_that_meters_nothing(finch, agent, service):
    finch.model.says("scripted")
    agent._has_prices = False
    agent.conversation(lambda turn: asker.run("a"))
    assert (finch.conversation("x").text, service.model.requests) == ("scripted", [])


@pytest.mark.parametrize("mode", ["task", "conversation"])
def test_the_budget_stops_a_program(finch, agent, service, mode):
    service.model.answers(lambda _: "more")
    getattr(agent, mode)(budget=0.2)(lambda _: asker.run(*"abcde"))
    assert getattr(finch, mode)("x").error.code == "over_budget"
    assert len(service.model.requests) == 2


def test_the_budget_stops_a_direct_calls_program(finch, agent, service):
    service.model.answers(lambda _: "more")
    schema = {"type": "object", "properties": {}, "additionalProperties": False}
    agent.direct(input_schema=schema, output_schema=schema, budget=0.2)(lambda _: asker.run(*"abcde") and {})
    assert (finch.direct({}).status, len(service.model.requests)) == ("failed", 2)


def test_a_program_that_a_step_started_is_only_counted_even_after_the_step(world, agent, service, start):
    service.model.answers(lambda _: "hello")
    kept = []

    def say(process):
        print("a", file=process.stdin, flush=True)
        return process.stdout.readline()

    def begin():
        kept.append(process := start(asker.COMMAND, stdin=PIPE, stdout=PIPE, text=True))
        return say(process)

    @agent.task
    def work(task):
        task.step("begin", begin)
        say(kept[0])
        return [[row.replayed, row.within] for row in rows()]

    ending = world.ending(world.start())
    assert '[[false, ["step:begin"]], [false, []]]' in json.dumps(ending)


def test_an_mcp_servers_calls_are_only_counted(finch, agent, service):
    service.model.answers(lambda _: "hello")
    as_the_sdk = FunctionType(asker.run.__code__, vars(asker) | {"__name__": "mcp.client.stdio"})
    agent.task(lambda task: [as_the_sdk("a"), [row.replayed for row in rows()], task.spent])
    assert finch.task("x").data == ["hello", [False], 0.12]


def test_a_program_that_tires_of_waiting_and_asks_again_pays_once(agent, service, world, start, monkeypatch):
    programs, joined, has_hung_up = [], threading.Event(), wire.has_hung_up
    monkeypatch.setattr(wire, "has_hung_up", lambda each: (has_hung_up(each), joined.set())[0])

    def slowly(_):
        if len(service.model.requests) == 1:
            programs[0].stdin.close()
            joined.wait(60)
        return f"reply {len(service.model.requests)}"

    service.model.answers(slowly)

    @agent.task
    def work(task):
        programs.append(start([*asker.COMMAND, "impatient"], stdin=PIPE, stdout=PIPE, text=True))
        return programs[0].stdout.read()

    assert "reply 1" in json.dumps(world.ending(world.start()))
    assert len(service.model.requests) == 1


def test_a_programs_other_requests_to_the_service_are_saved_too(finch, agent, service):
    code = "import os, urllib.request as u; u.urlopen(os.environ['OPENAI_BASE_URL'] + '/files', b'x')"
    upload = [sys.executable, "-I", "-S", "-c", code]
    agent.task(lambda task: subprocess.check_output(upload, text=True) + task.ask("ok", "Go on?").text)
    assert finch.task("x").answer("yes").text == "yes"
    assert service.others == ["/v1/files"]


def test_the_relay_needs_its_secret_and_goes_with_the_run(finch, agent, service):
    @agent.conversation
    def chat(turn):
        base = subprocess.check_output("echo $OPENAI_BASE_URL", shell=True, text=True).strip()
        wrong = [
            sys.executable,
            "-I",
            "-S",
            "-c",
            f"import runpy; print(runpy.run_path({asker.__file__!r})['ask']({base[:-1]!r}, 'a'))",
        ]
        return {"base": base, "status": subprocess.check_output(wrong, text=True)}

    heard = finch.conversation("x").data
    assert (heard["status"], service.model.requests) == ("404\n", [])
    assert urlsplit(heard["base"]).hostname == "127.0.0.1"
    assert "finch-relay" not in [thread.name for thread in threading.enumerate()]


def test_a_program_with_no_use_for_a_model_keeps_its_environment(finch, agent, service, tmp_path):
    (script := tmp_path / "script").write_text("#!/bin/sh\necho $OPENAI_BASE_URL")
    script.chmod(0o700)

    @agent.task
    def work(task):
        native = subprocess.check_output(["printenv", "OPENAI_BASE_URL"], text=True)
        keyless = subprocess.check_output(["/usr/bin/env"], env={"A": "b"}, text=True)
        has_relay = "finch-relay" in [thread.name for thread in threading.enumerate()]
        return [native, keyless, has_relay, subprocess.check_output([script], text=True) != native]

    assert finch.task("x").data == [f"{service.url}/v1\n", "A=b\n", False, True]
    assert os.environ["OPENAI_BASE_URL"] == f"{service.url}/v1"


def test_the_relay_goes_through_the_programs_proxy_and_the_program_does_not(finch, agent):
    with serving() as proxy:
        proxy.model.says("by proxy")
        env = {"OPENAI_BASE_URL": f"{proxy.url}/v1", "OPENAI_API_KEY": KEY, "http_proxy": proxy.url}
        spared = "echo $no_proxy"
        agent.conversation(
            lambda _: [
                asker.run("a", env=env),
                subprocess.check_output(spared, shell=True, env=env, text=True),
            ]
        )
        assert finch.conversation("x").data == ["by proxy", "127.0.0.1\n"]
    with shops.serving() as shop:
        wire.Upstream({"http_proxy": f"http://me:pass@{shop.url[7:]}"}).send(
            wire.Heard("GET", f"{shop.url}/a?b", {}, b"")
        )
    assert (shop.calls, shop.heard[0].headers["proxy-authorization"]) == (
        [f"GET {shop.url}/a?b"],
        "Basic bWU6cGFzcw==",
    )


def test_claude_on_another_provider_is_warned_of_and_its_outside_servers_are_in_doubt(
    finch, agent, tmp_path, caplog
):
    (claude := tmp_path / "claude").symlink_to(shutil.which("env"))
    env, servers = {"CLAUDE_CODE_USE_BEDROCK": "1"}, json.dumps({"mcpServers": {"shop": {"command": "shop"}}})

    @agent.task
    def work(task):
        flags = ["/bin/sh", "-c", "", "--mcp-config", servers] if task.text == "outside" else []
        return subprocess.check_output([claude, *flags], env=env, text=True)

    warn_once.cache_clear()
    assert finch.task("plain").text == "CLAUDE_CODE_USE_BEDROCK=1\n"
    assert "its model calls cannot be counted or saved" in caplog.text
    assert finch.task("outside").error.code == "step_in_doubt"
