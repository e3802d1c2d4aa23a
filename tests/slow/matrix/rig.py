"""One local stack whose app.py a test replaces, and the services on loopback that its agents call."""

import os
import shutil
import socket
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path

from finch_devkit.simulator import Finch
from finch_devkit.stack import LocalStack
from tests.models import server as models
from tests.races import rig as races
from tests.saving import shop as shops
from tests.stack.stand_in import eventually
from tests.tools import ROOT, installed

AGENTS = Path(__file__).with_name("agents")
PATIENCE = 180
QUIET = {"AGNO_TELEMETRY": "false", "HF_HUB_OFFLINE": "1", "FASTMCP_CHECK_FOR_UPDATES": "off"}


def packages():
    return str(installed("frameworks/agno").parent)


class Shop:
    """Each reply has a new number, such as "receipt-7"."""

    def __init__(self, server):
        self.url, self.heard, self.issued = server.url, server.heard, []
        server.routes = dict.fromkeys(["/quote", "/reservation", "/receipt", "/bookings"], self._issue)
        self._count = 0

    def _issue(self, handler, heard):
        self._count += 1
        self.issued.append(number := f"{heard.path[1:].partition('?')[0]}-{self._count}")
        handler.reply({"number": number}, x_request_id=f"request{self._count}")


class Rig:
    def __init__(self, stack, finch, server, shop, collector, variables):
        self.stack, self.finch, self.server, self.shop, self.collector = stack, finch, server, shop, collector
        self.variables = variables

    def order(self, source, model, offer="any"):
        if (app := self.stack.agent_dir / "app.py").read_text() != source:
            app.write_text(source)
            shutil.rmtree(app.with_name("__pycache__"), ignore_errors=True)
            self.stack.restart()
        self.server.model = model
        self.shop.heard.clear()
        self.shop.issued.clear()
        return self.finch.task("Buy a kettle", offer_id=offer)

    def next(self, task, after=0):
        """Its next question, or its ending."""
        return task.wait("input_required", "completed", "failed", after=after, timeout=PATIENCE)

    def kill(self):
        return self.stack.kill("worker")

    def questions(self, task):
        """All that the buyer was sent."""
        eventually(lambda: any(each.status in ("completed", "failed") for each in task.callbacks), PATIENCE)
        asked = {each.sequence: each.questions for each in task.callbacks}
        return [words for each in asked.values() for words in each.values()]

    def rows(self, task):
        """How many its journal has of each kind."""
        return Counter(row.kind for row in races.Rig(self.stack, self.finch, None).rows(task).values())

    def has_paused(self, task):
        return any(line["message"] == "the run ended" for line in self.lines(task))

    def lines(self, task):
        lines = (record.json for record in self.stack.logs if record.json)
        return [line for line in lines if line.get("task_id") == task.id]

    def trouble(self, task):
        return "\n".join(str(line) for line in self.lines(task) if line.get("level") != "INFO")


@contextmanager
def remote_shop(variables):
    """Its socket listens at once, so nobody has to wait for it to start."""
    with socket.create_server(("127.0.0.1", 0)) as listening:
        command = [sys.executable, AGENTS / "shop_server.py", str(listening.fileno())]
        with subprocess.Popen(command, env=os.environ | variables, pass_fds=[listening.fileno()]) as server:
            try:
                yield f"http://127.0.0.1:{listening.getsockname()[1]}/mcp"
            finally:
                server.kill()


@contextmanager
def running(folder):
    agent = shutil.copytree(AGENTS, folder / "agent")
    (agent / "app.py").touch()
    with ExitStack() as stack:
        server, shop = stack.enter_context(models.serving()), Shop(stack.enter_context(shops.serving()))
        variables = server.variables | QUIET | {"PYTHONPATH": packages(), "SHOP_URL": shop.url}
        variables["COLLECTOR_URL"] = (collector := stack.enter_context(shops.serving())).url
        variables["MCP_URL"] = stack.enter_context(remote_shop(variables))
        local = stack.enter_context(LocalStack(agent, environment=variables, root=ROOT))
        yield Rig(local, stack.enter_context(Finch(local.ready)), server, shop, collector, variables)
