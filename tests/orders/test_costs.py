"""A cost that has no stored reply is still shown, exported and replayed."""

import httpx

from tests.formats.account import deployed, on_stack, run, stack_of
from tests.formats.orders import CODE
from tests.world import World

APP = """
import httpx
from finch_agent import Agent

agent, transport = Agent(prices={"m": (1000, 0)}), None

@agent.task(budget=5)
def job(task):
    def ask(path):
        request = {"model": "m", "messages": []}
        return httpx.Client(transport=transport).post(f"http://127.0.0.1:1/{path}", json=request).status_code

    task.step("listed", ask, "chat/completions")
    task.step("unlisted", ask, "think")
    return f"Spent {task.spent}"
"""


def test_a_try_that_a_crash_cut_off_and_a_call_that_was_only_counted(tmp_path):
    (tmp_path / "app.py").write_text(APP)
    exec(APP, app := {"__name__": "app"})

    def answer(_):
        for process in () if world.crashes else world.processes:
            process.dead |= process.busy
        return httpx.Response(200, json={"usage": {"prompt_tokens": 100}})

    app["transport"] = httpx.MockTransport(answer)
    with World(app["agent"], eager=False) as world:
        task = world.start()
        assert world.ending(task)["status"] == "completed"
        with deployed(world, stack_of(CODE)):
            assert "3 model calls: about 300 tokens in, 50 out, $0.30" in on_stack("tasks", "show", task)
            on_stack("tasks", "export", task, "--to", tmp_path / "order")
    assert "Spent 0.3" in run("replay", tmp_path / "order", "--agent", tmp_path)
