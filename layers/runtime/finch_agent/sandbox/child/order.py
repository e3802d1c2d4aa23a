"""The inside of an order's process: one job, and then its libraries' traces. Health's does job after job."""

import os
import signal
import socket
import time
from typing import Any

from finch_agent import telemetry
from finch_agent.alarm import TimeUp, ran_out
from finch_agent.durable.outcomes import TimedOut
from finch_agent.durable.run import Run
from finch_agent.sandbox.channel import Channel
from finch_agent.sandbox.child import farewell
from finch_agent.sandbox.child.lessons import Lesson
from finch_agent.sandbox.child.performing import perform
from finch_agent.sandbox.child.remote import Lines, Remote
from finch_agent.sandbox.forks import flush_streams
from finch_agent.sandbox.messages import TASK_ENDED, TIME_UP, CheckHealth, Job, Killed
from finch_agent.sdk.agent import Agent


def connect(line: int, bell: int) -> tuple[Channel, socket.socket]:
    streams = [socket.socket(fileno=each) for each in (line, bell)]
    for stream in streams:
        stream.settimeout(None)  # the agent may have set a default
    channel = Channel(streams[0])
    # A fork of this process must not hold them open, or this one's death would go unseen.
    os.register_at_fork(after_in_child=channel.close)
    os.register_at_fork(after_in_child=streams[1].close)
    return channel, streams[1]


def serve(agent: Agent, channel: Channel, bell: socket.socket) -> None:
    lines, lesson, Run.is_last = Lines(bell), Lesson(), True
    os.register_at_fork(after_in_child=lines.hang_up)
    while True:
        job, ids = channel.receive()
        telemetry.tag(**ids)
        outcome = _perform(agent, job, Remote(lines.ask, time.time))
        flush_streams()
        channel.send((outcome, lesson.modules()))
        if not isinstance(job, CheckHealth):
            break
    farewell.flush()
    flush_streams()
    channel.stream.shutdown(socket.SHUT_WR)  # which tells the function that this is done
    channel.receive()  # until it is killed, so that its programs can still be traced to it


def ignore_signals() -> None:
    """Outside a job. One that comes just before a job has set its handlers must not kill the process."""
    for number in (TIME_UP, TASK_ENDED):
        signal.signal(number, lambda *_: None)


def _perform(agent: Agent, job: Job, remote: Remote) -> Any:
    def time_up(*_: object) -> None:
        raise TimeUp

    def task_ended(*_: object) -> None:
        remote.ended_at = remote.ended_at or time.time()
        if Run.active:
            Run.active.interrupt()

    try:
        try:
            signal.signal(TIME_UP, time_up)
            signal.signal(TASK_ENDED, task_ended)
            return perform(agent, job, remote)
        finally:
            ignore_signals()
    except BaseException as error:
        return (TimedOut if ran_out(error) else Killed)(telemetry.describe(error))
