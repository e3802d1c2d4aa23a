"""What is shown of a traceback."""

import pytest

from finch_devkit.check.targets import logged_error
from finch_devkit.stack import Record
from finch_devkit.stack.display import agents_part

HEAD = "Traceback (most recent call last):\n"
OURS = ("sdk/task", "durable/driver", "durable/codecs/values", "adapters/models/calls", "errors")
RUNTIME = "".join(f'  File "/opt/finch_agent/{name}.py", line 1, in f\n    g()\n' for name in OURS)
AGENT = '  File "/opt/app.py", line 7, in work\n    1 / 0\n'


def test_only_the_agents_frames_are_shown():
    cause = f"{HEAD}{RUNTIME}{AGENT}{RUNTIME}KeyError: 1"
    record = Record("worker", None, "", {"level": "ERROR", "cause": cause})
    assert agents_part(cause) == logged_error(record) == f"{HEAD}{AGENT}KeyError: 1"


@pytest.mark.parametrize("module", ["finch_agent.errors", "finch_agent.sdk.errors"])
def test_the_runtimes_own_verdict_needs_no_frames(module):
    assert agents_part(f"{HEAD}{RUNTIME}{module}.Misuse: Give it a name.\n") == "Give it a name."
