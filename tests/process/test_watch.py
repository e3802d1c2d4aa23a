"""The watch keeps the time, whatever DynamoDB does."""

import socket
import threading
import time
from types import SimpleNamespace

from finch_agent.clock import Clock
from finch_agent.durable.outcomes import TimedOut
from finch_agent.sandbox.channel import Channel
from finch_agent.sandbox.messages import TIME_UP
from finch_agent.sandbox.parent.watch import Watch
from finch_agent.service.tasks import supervision


def test_a_handler_is_stopped_while_a_look_at_its_task_still_hangs(monkeypatch):
    monkeypatch.setattr(supervision, "WATCH_SECONDS", 0)
    back, events = threading.Event(), []

    def reread(task):
        events.append("looks")
        back.wait(20)
        events.append("gives up")
        raise supervision.Unavailable("DynamoDB did not answer")

    tasks = SimpleNamespace(journal=lambda task: None, reread=reread)
    task = SimpleNamespace(pk="task", run_id="run", ended_at=None, deadline=time.time() + 600)
    backend = SimpleNamespace(tasks=tasks, clock=Clock(), payloads=None, loaded=lambda key: {})
    ports = supervision.TaskPorts(backend, task, task.deadline, cut_short=False, limited=False)
    line, bell = socket.socketpair()
    with line, bell:
        process = SimpleNamespace(line=Channel(line), bell=bell, signal=events.append)
        assert isinstance(Watch(process, time.time() + 1.5, ports).follow(), TimedOut)
    assert events == ["looks", TIME_UP]
    back.set()
