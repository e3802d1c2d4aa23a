"""Run a turn's or a task's handler once, and say how it ended. The host keeps the time."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

from finch_agent.adapters.filenames import listed
from finch_agent.alarm import ran_out
from finch_agent.durable.folder import own_folder
from finch_agent.durable.handlers import call
from finch_agent.durable.notices import inform, warn
from finch_agent.durable.outcomes import (
    Asked,
    Completed,
    Ended,
    Failed,
    Outcome,
    Pause,
    TimedOut,
    crashed,
    leaves,
    stop_for,
)
from finch_agent.durable.ports import Host
from finch_agent.durable.run import Run
from finch_agent.errors import Busy, Canceled, Fail, Misuse
from finch_agent.events import Event
from finch_agent.protocol.artifacts import Artifact
from finch_agent.protocol.conversation import Conversation
from finch_agent.protocol.dispatch import Dispatch
from finch_agent.protocol.documents import MAX_RESULT_BYTES, MIB, Document, encode, size
from finch_agent.protocol.wire import Mode
from finch_agent.sdk.agent import Agent
from finch_agent.sdk.context import Context
from finch_agent.sdk.questions import Ask
from finch_agent.sdk.task import Task
from finch_agent.sdk.turn import Turn

MAX_ESCAPED_BYTES = 5 * MIB  # Lambda returns at most 6 MiB
# A framework that holds a tool call for approval returns early, with no words or with an object of its own.
APPROVALS = (
    "If a framework has stopped for an approval, pass its question to the buyer: "
    "see docs/frameworks.md#approvals."
)
HELD_CALLS = "DeferredToolRequests"  # or it raises an error that names this


def run_turn(agent: Agent, dispatch: Dispatch, conversation: Conversation, host: Host) -> Outcome:
    run = Run(host, dispatch.deadline)

    def work() -> Outcome:
        if conversation.is_taken_over:  # what the dead copy spent comes out of the same budget
            run.open()
        result = call(agent._handler(dispatch.mode, dispatch.offer_id), turn)
        run.refuse_if_stopping()
        return Asked(result.questions) if isinstance(result, Ask) else _completion(turn, dispatch, result)

    def remember() -> Outcome:
        if data := turn._dump_memory():
            host.remember(data)
        return outcome

    with own_folder() as tmp:
        turn = Turn(dispatch, run, tmp, conversation)
        outcome = _conclude(turn, dispatch, work, conversation.may_ask)
    return _attempt(run, remember) if isinstance(outcome, Completed | Asked) else outcome


def run_task(agent: Agent, dispatch: Dispatch, host: Host, cancel_at: str | None = None) -> Outcome:
    run = Run(host, dispatch.deadline, durable=True)
    run.cancel_at = cancel_at
    skipped, returned_unaware = False, False  # then a Canceled in an upload reaches none of the agent's code

    def work() -> Outcome:
        nonlocal skipped, returned_unaware
        task._files.open()
        if skipped := task._files.is_settled and not run.ended:
            completed = _delivered(task, None)
            return Ended() if run.ended else completed
        try:
            result = call(agent._handler(dispatch.mode, dispatch.offer_id), task)
        except Busy as busy:
            run.reopen(busy)
            run.halt(stop_for(busy) or crashed(busy))
        finally:
            run.wait_for_threads()
        returned_unaware = not run.told
        if run.ended:
            return Ended()
        if run.stop:  # it was swallowed
            run.halt(run.stop)
        if isinstance(result, Ask):
            raise Misuse("Only a conversation returns Ask. In a task, call task.ask(...).")
        for name, _ in run.unawaited.values():  # or the buyer would pay for "<coroutine object>"
            raise Misuse(
                f"The step {name!r} is async but was never awaited. "
                "Make the handler `async def`, and write `await task.step(...)`."
            )
        completed = _completion(task, dispatch, result)
        return Ended() if run.ended else completed

    with own_folder(dispatch.invocation_id) as tmp:
        outcome = _conclude(task := Task(dispatch, run, tmp), dispatch, work)
    unaware = returned_unaware or not run.told
    if isinstance(outcome, Ended) and (skipped or (unaware and run.last and not cancel_at)):
        # The cancel came in the last call or after it, so none raised it. Replay, and raise it there.
        return run_task(agent, dispatch, host, run.last)
    return outcome


def _conclude(
    context: Context, dispatch: Dispatch, work: Callable[[], Outcome], may_ask: bool = True
) -> Outcome:
    run = context._run
    try:
        with run.serving():
            outcome = _attempt(run, work)
        if isinstance(run.stop, Ended):
            return Ended(_clean_up_error(outcome))
        run.divergence.report()
        outcome = run.stop or outcome
        if isinstance(outcome, Asked) and (dispatch.contract_test or not may_ask):
            run.stop = None
            outcome = _attempt(run, partial(_unanswered, context, dispatch, outcome.questions))
        return outcome
    finally:
        if run.spared:
            inform(Event.REPLAYED, calls=len(run.spared))
        for _, coroutine in run.unawaited.values():
            coroutine.close()  # a pause came first, so Python has nothing to warn of
        run.close()


def _clean_up_error(outcome: Outcome) -> BaseException | None:
    cause = outcome.cause if isinstance(outcome, Failed | TimedOut) else None
    if not isinstance(cause, BaseException) or all(
        isinstance(leaf, Canceled | Pause | Fail) for leaf in leaves(cause)
    ):
        return None
    return cause


def _attempt(run: Run, work: Callable[[], Outcome]) -> Outcome:
    try:
        return work()
    except Pause as pause:
        run.note(pause.stop)
        return pause.stop
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        if ran_out(error):
            return TimedOut(error)
        if any(isinstance(each, str) and HELD_CALLS in each for each in error.args):
            _hinted(error)
        return stop_for(error) or crashed(error)


def _unanswered(context: Context, dispatch: Dispatch, questions: dict[str, str]) -> Outcome:
    text = "\n".join(questions.values())
    if dispatch.outputs.min_items > len(context._files.artifacts()):
        raise Fail("input_needed", text)
    return _completion(context, dispatch, text)


def _completion(context: Context, dispatch: Dispatch, result: Any) -> Completed:
    if isinstance(context, Turn) and context._run.files:  # otherwise its journal is not worth a read
        context._files.open()
    artifacts, parts = context._files.artifacts(), _parts(result)
    if len(artifacts) < (wanted := dispatch.outputs.min_items):
        raise Fail(
            "output_rejected", f"This Offer needs {wanted} file(s), but the agent attached {len(artifacts)}."
        )
    if not parts and not artifacts:
        warn(f"The handler returned nothing. {APPROVALS}")  # a test that fails shows this, and not a note
        raise _hinted(Fail("output_rejected", "The agent gave no message and no file."))
    if not parts and dispatch.mode is not Mode.GENERATION:  # only a generation may lack a message
        parts = _parts(", ".join(listed(name, artifact.filename) for name, artifact in artifacts.items()))
    if not artifacts:
        return Completed(parts, [])
    memory = context._dump_memory() if isinstance(context, Turn) else None
    return _delivered(context, {"parts": parts, "artifacts": artifacts, "memory": memory and memory.decode()})


def _delivered(context: Context, reply: Document | None) -> Completed:
    """An earlier try's reply may stand in place of this one, and a turn's memory goes with it."""
    reply = context._files.deliver(reply)
    if isinstance(context, Turn) and reply["memory"]:
        context.memory = json.loads(reply["memory"])
    return Completed(reply["parts"], [Artifact(*each).report() for each in reply["artifacts"].values()])


def _parts(result: Any) -> list[Document]:
    if result is None or (isinstance(result, str) and not result.strip()):
        return []
    if not isinstance(result, str | dict | list):
        kind = type(result).__name__
        raise _hinted(Misuse(f"A handler returns a str, a dict or a list, not {kind}. Attach files."))
    try:
        length = size(result)
    except (TypeError, ValueError, RecursionError) as error:
        raise _hinted(
            Misuse(f"The handler's result is not JSON ({error}). Return only JSON values.")
        ) from None
    if length > MAX_RESULT_BYTES:
        raise Fail("output_rejected", f"The result has {length:,} bytes, but the limit is 2 MiB.")
    # Our ASCII reply is a string in Lambda's own JSON, where two bytes of Cyrillic have become seven.
    if length > MIB and len(encode(encode(result).decode())) > MAX_ESCAPED_BYTES:
        raise Fail("output_rejected", "The result has more than 5 MiB once it is escaped as ASCII.")
    return [
        {"type": "text", "text": result}
        if isinstance(result, str)
        else {"type": "json", "json": json.loads(encode(result))}
    ]


def _hinted(error: BaseException) -> BaseException:
    """A note is for the operator. The buyer does not see it."""
    if APPROVALS not in getattr(error, "__notes__", ()):
        error.add_note(APPROVALS)
    return error
