"""Takes one call from its claim to its result: decide, wait, work, settle, write.

`Driver` holds all the logic and never sleeps. Its two faces, perform.py and awaiting.py, only sleep and run
the work.
"""

import math
from collections.abc import Generator, Iterator
from functools import partial
from typing import Any

from finch_agent.durable import costs, divergence, effects, rules
from finch_agent.durable.branches import Branch, Try, follow_asyncio, here, running_loop
from finch_agent.durable.call import Call, Result
from finch_agent.durable.notices import inform, mention, warn
from finch_agent.durable.outcomes import Ended, Overtaken, Paused, failed, unwrapped
from finch_agent.durable.progress import FRESH_SECONDS, LOOK_SECONDS
from finch_agent.durable.row import Kind, Row, State
from finch_agent.durable.rules import Move
from finch_agent.durable.run import Run
from finch_agent.durable.stopping import GLANCE_SECONDS
from finch_agent.durable.waiting import Wait, go_on, refuse_if_stranded
from finch_agent.errors import Busy, Canceled, Fail, Misuse
from finch_agent.events import Event

ERROR = "error"  # the encoding of a saved exception
# The others have a log line of their own, or need none.
NARRATED = (Kind.STEP, Kind.TOOL, Kind.HTTP, Kind.MCP)
RESUMED = (*NARRATED, Kind.MODEL, Kind.SLEEP, Kind.QUESTION)  # Canceled can be raised at these
ENDED = ("state", "started_at", "seconds", "tries", "error")
ENOUGH_ERRORS = 500  # characters. Only the start of them is stored


class Driver:
    def __init__(self, run: Run, call: Call) -> None:
        follow_asyncio()
        self._run, self._branch, self.cleaning = run, here(), run.cleaning
        self._began = math.inf  # when this run first worked or waited for it
        if self.cleaning and not call.cleans_up:
            warn("a clean-up ends here, since it may call tools and models, but no step", step=call.key)
            run.halt(Ended())
        # A library's lasting worker may have been started in a step that failed, and must still be served.
        is_loose = self._branch.stranded and run.divergence.unsettled.isdisjoint(self._branch.stranded)
        call.saved &= call.effect or call.passive or not (call.cleans_up and (self.cleaning or is_loose))
        place = self._branch.within, self._branch.name
        self.call, self.row = call, Row(call.key, call.kind, call.name, State.WAITING, *place, call.saved)
        self.attempt: Try | None = None
        self.inside = self._branch  # where its work stands
        self.is_over = self._claimed = self._stored = False
        self._result: Result | None = None  # of the last try, if this run made it
        self._edits: Any = None  # of the working folder
        self._is_owed = False  # a try that costs money has begun, and is not counted yet

    def prepare(self, blocking: bool) -> Generator[Any, None, None]:
        """Seconds to sleep, or an async call's `ready` to await, until it is over or a try has begun."""
        run, call = self._run, self.call
        if call.saved and not self._claimed:
            yield from self._claim(blocking)
        while not self.is_over:
            now = (run.ended and run.host.ended_at) or run.host.now()
            move = rules.decide(self.row if self._stored or self._result else None, call, now)
            self.is_over = move in (Move.RETURN, Move.RAISE)
            # A clean-up run passes a step that raised as any replay does, on its way to what it must undo.
            is_passed = run.progress.late and self.row.state is State.RAISED
            run.replaying &= self.is_over or is_passed or call.passive or not call.saved
            self._began = self._began if self.is_over else min(self._began, now)
            if move is Move.WAIT:
                yield from Wait(run, call, self.row).last(blocking)
                self.row = self.row._replace(until=0)
            elif move is Move.IN_DOUBT:
                self._admit()
                effects.refuse(run, self.row)
            elif move is Move.EXECUTE:
                yield from self._hold(blocking)
                if call.ready:
                    yield call.ready()
                if not call.asks:
                    self._begin()
                    costs.store_as_begun(run, call, self.row)
                    self._is_owed = True
                    return None
                run.divergence.mark(call, ())
                run.readings.flush(run.write)
                self.row, self._stored = (yield from Wait(run, call, self.row).last(blocking)), True
                run.ledger.put(self.row)
        return None

    def suspend(self) -> None:
        """The try goes on once it is awaited, which may be never."""
        self.row = self.row._replace(awaited=True)
        if self.attempt:
            self._run.land(self.attempt)

    def settle(self, result: Result) -> None:
        run, call, attempt, self._is_owed = self._run, self.call, self.attempt, False
        if attempt:
            attempt.working, attempt.failed = False, result.error is not None
            if attempt.halted and run.stop:  # what a step gives after it has swallowed a pause is not real
                run.halt(run.stop)
        result = _examined(result.error) if result.error else call.judge(result.value, self.row)
        seconds_left = run.seconds_left(on_this_worker=bool(self.row.within) or not call.saved)
        row, move = rules.settle(self.row, call, result, run.host.now(), seconds_left)
        try:
            row = self._filled(row, result)
        except Misuse as misuse:
            run.note(failed(misuse))
            return self.settle(Result(error=misuse))
        if result.error and row.state is State.WAITING:
            run.reopen(result.error)
        has_same_files = (row.files, row.changes) == (self.row.files, self.row.changes)
        is_news = not (call.every and self._stored and move is Move.WAIT and has_same_files)
        self.row, self._result, self.is_over = row, result, move is not Move.WAIT and not row.until
        run.busy |= self.is_over and isinstance(result.error, Busy)
        if is_news and call.kind in NARRATED and (call.saved or (call.kind is Kind.TOOL and row.error)):
            ended = {name: getattr(row, name) for name in ENDED}
            inform(Event.STEP_ENDED, step=row.key, label=row.name, **ended)
        if is_news and (call.saved or row.usage):
            self._write(row)
        self.land()
        return run.progress.look()

    def land(self) -> None:
        """The try is over, whether it was settled or cut off."""
        self._run.ledger.slow.pop(self, None)
        if cost := self.call.cost:
            if self._is_owed:
                self._is_owed = False
                costs.count_cut_off(self._run, self.call, cost, self.row)
            cost.release()
        if attempt := self.attempt:
            attempt.failed, attempt.working = attempt.failed or attempt.working, False
            self._run.failed |= {attempt.row.key} if attempt.failed else set()
            self._run.land(attempt)
        if self._edits and self.row.finished:
            self._run.changes.end(self._edits)

    def outcome(self) -> Any:
        """Returns the call's result, or raises its error."""
        run, call, row, result = self._run, self.call, self.row, self._result
        run.attached.update({file.name: file for file in row.files if row.state is not State.WAITING})
        if row.finished and call.saved:
            run.count_as_saved(self._began)
            if not (self.attempt or row.within) and call.kind in (*NARRATED, Kind.MODEL):
                run.spared.add(row.key)
        error = result.error if result else None
        if row.encoding == ERROR and (error is None or (call.raises_copy and not isinstance(error, Fail))):
            from finch_agent.durable.codecs import raised

            error, error.__cause__ = raised.load(run.load(row.value)), error
        if error:
            run.errors += [(error, row.key)] * call.saved
            raise error
        if result and not call.saved:
            return result.value
        with run.strictly():
            return call.codec.load(row, run.load(row.value))

    def close(self) -> None:
        if self.call.cost and self.attempt not in self._run.tries:
            self.call.cost.release()
        if self._edits and self.attempt not in self._run.tries:
            self._run.changes.end(self._edits)
        if self._claimed and self.attempt not in self._run.tries:
            self._run.divergence.unsettled.discard(self.row.key)
            self._run.ledger.release(self.call, self._branch.name, self.row.key)

    def _claim(self, blocking: bool) -> Iterator[float]:
        run, call, branch, ledger = self._run, self.call, self._branch, self._run.ledger
        if isinstance(run.stop, Overtaken):  # at any other stop, a branch still gets what it has saved
            run.halt(run.stop)
        if call.name not in run.sharing and (rivals := partial(ledger.rivals, call, branch.name))():
            yield from divergence.catching_up(ledger, rivals, divergence.RIVAL_SECONDS, blocking)
            if rivals() and run.stop and not run.ended:  # their branch has been stopped on its way
                run.halt(run.stop)
            run.sharing |= {call.name} if rivals() else set()
        with run.strictly(), ledger.lock:
            if not call.passive:
                refuse_if_stranded(run, branch)
            is_repeat = call.key in ledger.unsure and call.key not in ledger.unreached
            key, self._claimed = ledger.claim(call, branch.name), True
            self.row = ledger.rows.get(key, self.row)._replace(key=key, within=self.row.within)
            self._stored = key in ledger.rows
            run.divergence.unsettled.add(key)
            if self._stored:
                mention("a call is replayed", step=key)
                run.reach(self.row, branch)
                call.reached(self.row)
        if self.row.changes and run.changes:
            self._edits = (
                None if self.row.finished else run.changes.begin(self.row)
            )  # a wait_for adds to them
            yield from run.changes.put_back(self.row, blocking)
        if key == run.cancel_at:
            run.halt(Ended())
        if is_repeat:
            effects.refuse(run, self.row)
        if call.kind in RESUMED and not self.row.within:
            run.last = key

    def _admit(self) -> None:
        self._run.refuse_if_stopping()
        if not self._run.replaying:  # a clean-up must first reach its steps
            self._run.progress.check(every=FRESH_SECONDS if self.call.writes else LOOK_SECONDS)

    def _hold(self, blocking: bool) -> Generator[float, None, None]:
        """Before a try: whatever must come first, or may forbid it."""
        run, call, key, within = self._run, self.call, self.row.key, self.row.within
        if call.passive:
            return None
        if not (within or self._stored or self._result):
            go_on(run, call)
        self._admit()
        if not (call.saved and run.durable) or self.cleaning:
            return (yield from costs.reserve(run, call))
        # What a failed try left running finishes first, so that the next finds it saved.
        while key in run.failed and any(
            key in each.row.within and not (blocking and each.loop) for each in list(run.tries)
        ):
            yield GLANCE_SECONDS
        if call.effect:
            effects.refuse_if_in_doubt(run, call, key)
        obstacles = partial(run.divergence.obstacles, call, within)
        for seconds in divergence.catching_up(run.ledger, obstacles, divergence.STILL_SECONDS, blocking):
            yield seconds
            self._admit()
        if rows := obstacles():
            run.halt(run.stop or failed(divergence.refusal(call, rows[0])))  # a pause may have cut it off
        yield from costs.reserve(run, call)
        if not within and rules.hands_over(call, run.times()):
            run.halt(Paused(run.host.now()))

    def _begin(self) -> None:
        run, call, row, now = self._run, self.call, self.row, self._run.host.now()
        if row.error and len(row.earlier_errors) < ENOUGH_ERRORS:
            failure = f"Try {row.tries}: {row.error}" if row.tries else row.error
            row = row._replace(earlier_errors=f"{row.earlier_errors}\n{failure}".lstrip())
        tries = None if call.is_wait or call.passive else (row.tries or 0) + 1
        row = row._replace(started_at=row.started_at or now, tries=tries, artifact=call.artifact, error="")
        if call.effect:
            row = row._replace(effect=True, repeatable=call.repeatable, tool=call.tool, content=call.content)
        if call.saved and run.durable and not self._stored:
            lead = now - self._branch.saved_at
            row = row._replace(begun=next(run.ledger.numbers), lead=round(lead) if lead > 1 else 0)
        row = row._replace(token=row.token or call.token, server=call.server)
        self.row = row = row._replace(arguments=call.arguments)
        call.admit(row)
        if call.costly:
            run.ledger.slow[self] = running_loop() if call.is_async else self
        if not call.saved or call.passive:
            return
        with run.strictly():
            run.ledger.make_room(row.key)
        run.divergence.mark(call, row.within)
        run.rewind(row)
        if call.writes and not call.effect:  # its arguments may hold readings, which a crash must not change
            run.readings.flush(run.write)
        if call.writes and run.changes:
            self._edits = self._edits or run.changes.begin(row)
        self.attempt = Try(row, self._branch, call.effect or self._branch.sheltered)
        self.attempt.files = {file.name: file for file in row.files if call.every}  # of earlier checks
        self.inside = Branch(run=run, inside=self.attempt, cleaning=self.cleaning, saved_at=now)
        run.begin(self.attempt)
        # Only now, so that a pause or a failed try in another thread either stops this or waits for it.
        refuse_if_stranded(run, self._branch)
        run.refuse_if_stopping()
        if call.effect:
            self._start_effect()
        if call.kind in NARRATED and not (call.every and self._stored):
            shown = {"kind": row.kind, "label": row.name, "tries": tries, "within": row.within}
            inform(Event.STEP_STARTED, step=row.key, **shown)

    def _start_effect(self) -> None:
        run, branch = self._run, self._branch
        effects.refuse_if_in_doubt(run, self.call, self.row.key)
        self._write(self.row._replace(state=State.STARTED))
        try:
            run.refuse_if_ended()  # that write was a look at the task
        except Canceled:
            self._write(self.row._replace(state=State.WAITING))  # so that a clean-up may call its tool
            raise
        if branch.given_up:  # before it came this far
            branch.give_up()
        for each in self._branch.tries():
            each.effects[self.row.key], branch = branch, each.caller

    def _filled(self, row: Row, result: Result) -> Row:
        """With the result, and all else that a replay needs to know of the try."""
        encoding, value, error, attempt = "", b"", result.fault, self.attempt
        if result.error:
            from finch_agent.durable.codecs import raised

            error = raised.summary(result.error)
            if row.finished and self.call.saved:
                encoding, value = ERROR, raised.dump(result.error)
        elif result.usage or (row.finished and self.call.saved):
            encoding, value = self.call.codec.dump(result)
        if attempt and not ((result.error or result.unfinished) and row.state is State.WAITING):
            finish = next(self._run.ledger.numbers) if attempt.loop and row.finished else 0
            files = tuple(attempt.files.values())
            row = row._replace(files=files, leaked=effects.leaked(attempt), finish=finish)
            if self._edits and row.state is not State.RAISED:
                row = self._run.changes.store(self._edits, row)
        lost, usage = row.effect and result.lost, result.usage or row.usage
        return row._replace(encoding=encoding, value=value, error=error, lost=lost, usage=usage)

    def _write(self, row: Row) -> None:
        with self._run.strictly():
            self._run.ledger.make_room(row.key)
        self.call.written(row)
        self.row, self._stored = self._run.write(row, self.call.fenced), True
        if self.row is not row:  # another run finished the call first, and its result stands
            self._result, self.is_over = None, False
            if self.row.changes and self._run.changes:
                self._run.changes.adopt(self.row)


def _examined(error: Exception) -> Result:
    from finch_agent.durable.symptoms import asked_wait, is_lost

    return Result(error=(error := unwrapped(error)), wait=asked_wait(error), lost=is_lost(error))
