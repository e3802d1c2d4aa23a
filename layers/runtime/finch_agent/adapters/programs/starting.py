"""A program's start inside a run: whether it may, and with what environment."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from finch_agent.adapters.options import Options
from finch_agent.adapters.programs import variables
from finch_agent.adapters.programs.running import Program, Programs
from finch_agent.adapters.watching import Watch, is_importing
from finch_agent.durable.outcomes import Asked, Paused, Postponed
from finch_agent.durable.run import Run


@contextmanager
def starting(run: Run, process: Any, given: Mapping[str, Any]) -> Iterator[dict[str, str] | None]:
    """Round a start with Popen's arguments. Gives the program's environment, if that is to change."""
    is_scripted = getattr(sys.modules.get("finch_agent.adapters.models.watch"), "stand_in", None)
    watch = run.watch or (Watch(run, Options(), starting) if is_scripted else None)
    if watch is None or is_importing() or (programs := watch.part(Programs)).is_closed:
        yield None
        return
    if run.durable and isinstance(run.stop, Paused | Postponed | Asked):
        run.refuse_if_stopping()
    program, env = Program(watch, process), None
    if (command := variables.Command(given)).may_call_a_model():
        from finch_agent.adapters.programs.relay import Relay

        env = watch.part(Relay).admit(program, command)
    if run.changes:
        run.changes.editors.hear_of_program(process)
    yield env
    programs.add(program)
