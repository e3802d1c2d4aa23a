"""The state machine's Work state: at most one fenced run of the agent. schedule.py has the rules."""

import os
from dataclasses import replace
from functools import partial

from finch_agent import telemetry
from finch_agent.durable.outcomes import (
    Completed,
    Ended,
    Failed,
    Overtaken,
    Postponed,
    TimedOut,
    crashed,
)
from finch_agent.durable.ports import CLEAN_UP_SECONDS
from finch_agent.events import Event
from finch_agent.protocol.dispatch import read_dispatch
from finch_agent.protocol.documents import Document
from finch_agent.protocol.lifecycle import Status
from finch_agent.sandbox.messages import Killed, RunTask, Starting, Unloaded
from finch_agent.service.backend import Backend, LambdaContext, process_backend
from finch_agent.service.endings import Ending, ending
from finch_agent.service.tasks import schedule
from finch_agent.service.tasks.executions import MAX_LAPS, join, start_next
from finch_agent.service.tasks.releases import alias_arn, belongs_elsewhere
from finch_agent.service.tasks.schedule import DONE, RunEnd
from finch_agent.service.tasks.sharing import was_refused
from finch_agent.service.tasks.supervision import TaskPorts
from finch_agent.service.tasks.transitions import advance, announce
from finch_agent.storage.aws import Unavailable, persist
from finch_agent.storage.table import Conflict
from finch_agent.storage.task_record import TaskRecord
from finch_agent.storage.tasks import Change
from finch_agent.telemetry import describe, logger

SAVE_SECONDS = 10  # of the worker's own time, kept for recording how the run ended
UNWIND_SECONDS = 5  # the ports give up this much earlier, so that the run is put off and not killed
PARK_SECONDS = 60  # for a Park that has nothing to wait for, and is answered at once


def work(event: Document, context: LambdaContext, backend: Backend | None = None) -> Document:
    backend = backend or process_backend()
    telemetry.begin(context, "worker")
    task, move = join(backend, event), DONE
    # Refused tries use up an execution's history, as laps do.
    if task and (task.laps > MAX_LAPS or was_refused(event)) and not schedule.finished(task):
        start_next(backend, task)
    elif task:
        move = Worker(backend, context, event, task).work()
    timeout = move["seconds"] if move["next"] == "park" else PARK_SECONDS
    return {"timeout": timeout, "worker": event.get("worker"), **move}


class Worker:
    """One invocation."""

    def __init__(self, backend: Backend, context: LambdaContext, event: Document, task: TaskRecord) -> None:
        self._backend, self._event, self._task, self._generation = backend, event, task, task.generation
        self._now, self._run_id, self._code = backend.clock.now, os.urandom(8).hex(), backend.settings.code
        self._ends_at = self._now() + context.get_remaining_time_in_millis() / 1000
        self._cut_short = False  # the run before this one was killed

    def work(self) -> Document:
        self._task = task = advance(self._backend, self._task, self._take)
        if task.run_id == self._run_id:
            outcome = self._run(task)
            self._leave(outcome, cleaning=task.ended_at is not None)
            announce(self._backend, self._task)
            logger.info(Event.RUN_ENDED, run=task.fence, outcome=type(outcome).__name__.lower())
        if self._task.generation != self._generation:
            return DONE
        if belongs_elsewhere(self._task, self._code, self._event) and not schedule.finished(self._task):
            return self._pass_on(self._task)
        return schedule.next_move(self._task, self._now())

    def _pass_on(self, task: TaskRecord) -> Document:
        if "worker" not in self._event:  # its execution has the first definition, which cannot call an alias
            start_next(self._backend, task)
            return DONE
        return DONE | {"next": "again", "worker": alias_arn(self._event["worker"], str(task.code))}

    def _take(self, task: TaskRecord) -> Change | None:
        if task.generation != self._generation or belongs_elsewhere(task, self._code, self._event):
            return None
        if task.run_id != self._run_id:
            self._cut_short = task.run_id is not None or task.stalls > 0
        change = schedule.take(task, self._run_id, self._now(), self._ends_at)
        if change and change.status is Status.FAILED:
            logger.error(Event.AGENT_FAILED, code="agent_crashed", cause=change.values["cause"])
        elif change and change.status and task.status is Status.INPUT_REQUIRED:  # its question has timed out
            return change._replace(also=[self._backend.tasks.answer(task, None)])
        return change

    def _run(self, task: TaskRecord) -> RunEnd:
        backend, until = self._backend, self._ends_at - SAVE_SECONDS
        try:
            dispatch = replace(read_dispatch(backend.tasks.request(task), task.wire), deadline=task.deadline)
            if not (trouble := backend.agent.ready(until)):
                self._task = task = self._keep(task)
        except Conflict:
            return Overtaken()
        except Unavailable as error:
            return Postponed(str(error))
        if trouble:
            return Postponed("the agent is still starting") if isinstance(trouble, Starting) else trouble
        if task.ended_at is not None:
            until = min(until, self._now() + CLEAN_UP_SECONDS)
        patience = min(until, max(task.deadline, self._now()) + CLEAN_UP_SECONDS) - UNWIND_SECONDS
        ports = TaskPorts(backend, task, patience, self._cut_short, limited=bool(self._event.get("permit")))
        job = RunTask(dispatch, task.ended_at, self._ends_at, task.created_at, backend.settings.wait_seconds)
        outcome: RunEnd = backend.agent.run(job, until, ports)
        self._task = ports.task
        return outcome

    def _keep(self, task: TaskRecord) -> TaskRecord:
        if task.code == self._code:
            return task
        if task.code:
            logger.warning("the task's own code is gone, so it moves to the newest", cause=task.code)
        return self._backend.tasks.keep_on(task, self._code)

    def _leave(self, outcome: RunEnd, cleaning: bool) -> None:
        def write(outcome: RunEnd, result: Ending | None) -> None:
            def decide(task: TaskRecord) -> Change | None:
                if task.run_id != self._run_id:
                    return None
                return schedule.leave(task, outcome, result, cleaning, self._now())

            while self._task.run_id == self._run_id:  # twice, if a question must be closed first
                self._task = advance(self._backend, self._task, decide)

        attempt = partial(write, outcome, self._report(outcome))
        try:
            persist(self._backend.clock, attempt, self._ends_at - SAVE_SECONDS / 2)
        except Unavailable as error:  # if it is S3 that is down, this still works, and counts as no crash
            write(Postponed(str(error)), None)

    def _report(self, outcome: RunEnd) -> Ending | None:
        """Log what went wrong, and return the task's ending if the outcome is one."""
        match outcome:
            case Unloaded(cause) if schedule.waited_enough(self._task, self._now()):
                return ending(crashed(cause), self._now())
            case Unloaded(cause):
                logger.error(Event.IMPORT_FAILED, cause=describe(cause))
            case Postponed(cause):
                logger.warning("the task is put off", cause=describe(cause))
            case Ended(error) if error:
                logger.error(Event.CLEAN_UP_FAILED, cause=describe(error))
            case TimedOut(error):
                logger.error(Event.RUN_TIMED_OUT, cause=describe(error))
            case Killed(cause):
                log = logger.warning if self._task.ended_at else logger.error
                log(Event.RUN_KILLED, cause=describe(cause))
            case Completed() | Failed():
                return ending(outcome, self._now())
        return None
