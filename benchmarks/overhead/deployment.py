"""A contender behind the local gateway, on an emulator of its own, with the simulator as its client."""

import json
import os
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path

from benchmarks.overhead.contenders import Contender
from benchmarks.overhead.meter import Meter
from benchmarks.overhead.process import Invocation, Process
from benchmarks.overhead.units import Scales
from finch_devkit.project.build.archive import Archive
from finch_devkit.project.paths import project_root
from finch_devkit.ready import Ready
from finch_devkit.simulator import Finch
from finch_devkit.stack import blueprint
from finch_devkit.stack.aws import Clients, LocalAws
from finch_devkit.stack.bootstrap import Outcome
from finch_devkit.stack.environment import for_function, inherited
from finch_devkit.stack.gateway import Gateway
from finch_devkit.stack.keys import Keys
from finch_devkit.stack.provision import provision
from finch_devkit.stack.template import Template
from finch_devkit.stack.web import Server

ENDS_AT_ONCE = json.dumps({"StartAt": "End", "States": {"End": {"Type": "Succeed"}}})
AGENT = Path("agent")


class Deployment:
    """Without `tasks`, the state machine does nothing, so that an accepted task disturbs no measurement.

    With `replays`, every wait pauses the task.
    """

    def __init__(
        self,
        contender: Contender,
        running: ExitStack,
        tasks: bool,
        weigh: bool = False,
        replays: bool = False,
    ) -> None:
        self._contender, self._lock = contender, threading.Lock()
        self._idle: defaultdict[str, list[Process]] = defaultdict(list)
        self._invocations: list[Invocation] = []
        self._busy = 0
        self._latest: dict[str, Process] = {}
        aws = LocalAws(inherited(os.environ, real_aws=False), None, self._invoke)
        self._emulator = running.enter_context(closing(aws)).endpoint
        running.callback(self.go_cold)
        self._client = Clients(self._emulator)
        self._scales = Scales(self._client("dynamodb")) if weigh else None
        parameters = {"SmallAccount": False} | ({"WaitSeconds": 0} if replays else {})
        self.template = Template(project_root() / "template.yaml", parameters)
        keys = Keys.generate("finch_v2")
        self._create(keys, tasks)
        self.finch = running.enter_context(
            Finch(self._serve(running.enter_context(closing(Server(0))), keys))
        )

    def go_cold(self, only: str = "") -> None:
        for name, processes in self._idle.items():
            while processes and only in ("", name):
                processes.pop().close()

    @contextmanager
    def recording(self) -> Iterator[list[Invocation]]:
        """Gives the invocations that the block causes, up to the end of its executions."""
        self._invocations = []
        yield self._invocations
        deadline = time.monotonic() + 300
        while self._busy or self._executions(statusFilter="RUNNING"):
            if time.monotonic() > deadline:
                raise TimeoutError("an execution did not end")
            time.sleep(0.02)
        self._invocations = []

    def await_rest(self) -> None:
        """Until no function has run for a moment, as when a task has parked."""
        quiet = 0
        while quiet < 10:
            quiet = 0 if self._busy else quiet + 1
            time.sleep(0.02)

    def peak_mb(self, name: str) -> float:
        """So far, of the process that last began to serve that function, with all below it."""
        return self._latest[name].peak_mb()

    def states_entered(self, task_id: str) -> int:
        (arn,) = [each["executionArn"] for each in self._executions() if each["name"].startswith(task_id)]
        pages = self._client("stepfunctions").get_paginator("get_execution_history")
        history = pages.paginate(executionArn=arn).search("events")
        return sum(event["type"].endswith("StateEntered") for event in history)

    def _executions(self, **only: str) -> list[dict[str, str]]:
        machine = self.template.made["StateMachine"]
        return list(
            self._client("stepfunctions").list_executions(stateMachineArn=machine, **only)["executions"]
        )

    def _create(self, keys: Keys, tasks: bool) -> None:
        template = self.template
        blueprint.name_functions(template)
        provision(template, self._client)
        for secret, value in (("Keyring", keys.keyring()), ("AgentSecrets", '{"format": 1}')):
            self._client("secretsmanager").put_secret_value(
                SecretId=template.made[secret], SecretString=value
            )
        if not tasks:
            self._client("stepfunctions").update_state_machine(
                stateMachineArn=template.made["StateMachine"], definition=ENDS_AT_ONCE
            )
        for archive in map(Archive, self._contender.agent_layer.parent.glob("*.zip")):
            bucket = template.made["Bucket"]
            self._client("s3").put_object(Bucket=bucket, Key=archive.key, Body=archive.path.read_bytes())
        template.made["AgentResources.Outputs.Settings"] = "{}"
        self._functions = {
            function.name: self._contender.build(
                replace(function, variables=for_function(function, "", real_aws=False)),
                runs_agent=AGENT in function.import_path,
            )
            for function in blueprint.functions(template, AGENT)
        }

    def _serve(self, server: Server, keys: Keys) -> Ready:
        stage = self.template.get("Api", "StageName")
        server.serve(Gateway(stage, blueprint.routes(self.template), self._invoke).rest)
        return Ready(
            health_url=f"{server.url}/{stage}/health",
            invocation_url=f"{server.url}/{stage}/invoke",
            task_url=f"{server.url}/{stage}/tasks",
            direct_url=f"{server.url}/{stage}/direct",
            direct_headers=keys.direct_headers("Bearer", ""),
            wire=keys.wire,
            key_id=keys.key_id,
            request_secret=keys.request_secret,
            callback_secret=keys.callback_secret,
        )

    def _invoke(self, name: str, event: str) -> Outcome:
        with self._lock:
            self._busy += 1
            process = self._idle[name].pop() if self._idle[name] else None
        function = self._functions[name]
        process = process or Process(self._contender.python, function, Meter(self._emulator, self._scales))
        self._latest[name] = process
        invocation = process.invoke(event)
        with self._lock:
            self._invocations.append(invocation)
            self._idle[name].append(process)
            self._busy -= 1
        return Outcome(invocation.result, failed=False)
