"""The local stack and the simulator, with the means to force an order of events on them."""

import contextlib
import itertools
import threading
from pathlib import Path

import pytest
from boto3.dynamodb.types import TypeDeserializer

from finch_agent.storage.journal import RowRecord
from finch_devkit.simulator import Fault, Finch, Refused
from finch_devkit.stack import LocalStack
from tests.stack.stand_in import ROOT, eventually

PATIENCE = 120


@contextlib.contextmanager
def running(folder, wire="finch_v2", agent="tasks", **parameters):
    agent, variables = Path(__file__).with_name(agent), {"RACE_FOLDER": str(folder)}
    with (
        LocalStack(agent, wire, parameters=parameters, environment=variables, root=ROOT) as stack,
        Finch(stack.ready) as finch,
    ):
        yield Rig(stack, finch, folder)
        finch.verify()


def refusal(call, *arguments, **options):
    with pytest.raises(Refused) as raised:
        call(*arguments, **options)
    return raised.value.status, raised.value.code


def happens(event):
    assert event.wait(PATIENCE), "it never happened"


class Rig:
    def __init__(self, stack, finch, folder):
        self.stack, self.finch, self._folder = stack, finch, folder

    def order(self, story, **terms):
        """A task that is yet to be sent, so that traps can be set for it."""
        return self.finch.follow(self.finch.build("task", story, **terms))

    def fault(self, task, kind, **how):
        return self.finch.inject(Fault(kind, invocation_id=task.invocation_id, **how))

    @contextlib.contextmanager
    def hold(self, task, function, action=None):
        """Keeps the state machine's next such call from starting. Gives the event of its arrival."""
        arrived, released, calls = threading.Event(), threading.Event(), itertools.count()

        def interceptor(event):
            ours = self._record(event["task_id"])["invocation_id"] == task.invocation_id
            if ours and event.get("action") == action and next(calls) == 0:
                arrived.set()
                released.wait()

        with self.stack.intercept(function, interceptor):
            try:
                yield arrived
            finally:
                released.set()

    def marks(self, task, name):
        path = self._folder / task.invocation_id
        return path.read_text().splitlines().count(name) if path.exists() else 0

    def reach(self, task, name, visit=1):
        eventually(lambda: self.marks(task, name) >= visit, PATIENCE)

    def open(self, task, gate, visit=1):
        (self._folder / f"{task.invocation_id}.{gate}-{visit}").touch()

    def pid(self, task):
        """Of its handler's latest process, if the agent notes that."""
        return int((self._folder / f"{task.invocation_id}.pid").read_text())

    def record(self, task):
        """The stored task. Unlike a poll, this read cannot help the task along."""
        return self._record(task.id)

    def parked(self, task):
        """The snapshot, once the work branch has stored its token."""
        eventually(lambda: self.record(task).get("work_token"), PATIENCE)
        return task.poll()

    def journal(self, task):
        return self.stack.client("dynamodb").query(
            TableName=self.stack.output("TableName"),
            KeyConditionExpression="pk = :task AND begins_with(sk, :journal)",
            ExpressionAttributeValues={":task": {"S": f"task#{task.id}"}, ":journal": {"S": "journal#"}},
        )["Items"]

    def rows(self, task):
        rows = (RowRecord.from_raw_data(item).row() for item in self.journal(task))
        return {row.key: row for row in rows}

    def execution(self, task):
        machine = self.stack.variables("invoke")["FINCH_STATE_MACHINE"]
        return f"{machine.replace(':stateMachine:', ':execution:')}:{task.id}-1"

    def settle(self, task):
        """The ending, once it is called back and the execution is over. No wake may have been lost."""
        called_back = task.wait_for_callback(timeout=PATIENCE)
        steps, execution = self.stack.client("stepfunctions"), {"executionArn": self.execution(task)}
        eventually(lambda: steps.describe_execution(**execution)["status"] != "RUNNING", PATIENCE)
        assert steps.describe_execution(**execution)["status"] == "SUCCEEDED"
        if called_back.status != "expired":  # A deadline is the one thing that a timeout should announce.
            history = steps.get_execution_history(**execution)["events"]
            assert "TaskTimedOut" not in [event["type"] for event in history]
        ending = task.poll()
        assert ending.sequence == called_back.sequence
        return ending

    def _record(self, task_id):
        key = {"pk": {"S": f"task#{task_id}"}, "sk": {"S": "task"}}
        found = self.stack.client("dynamodb").get_item(TableName=self.stack.output("TableName"), Key=key)
        return TypeDeserializer().deserialize({"M": found["Item"]})
