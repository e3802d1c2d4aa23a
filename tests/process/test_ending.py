"""A request's time may run out while the function waits for the nursery to end a child."""

import subprocess
import sys

# In a process of its own, since the nursery must be forked before any thread starts.
FUNCTION = """
import os, signal
from types import SimpleNamespace
from finch_agent.alarm import TimeUp, within
from finch_agent.sandbox.parent.process import AgentProcess

agent = AgentProcess(SimpleNamespace(agent_settings="", agent_secrets=""), None, None)
agent.fork()
agent._nursery.signal(0)  # waits for the fork
os.kill(nursery := agent._nursery._pid, signal.SIGSTOP)  # as slow as one that has many files to remove
try:
    within(0.05, agent._discard)
except TimeUp:
    print("interrupted")
finally:
    os.kill(nursery, signal.SIGCONT)
agent.fork()
print(agent._nursery._child_pid() > 1, agent._discard())
"""


def test_the_exit_code_that_nobody_read_is_not_taken_for_the_next_childs_process_id():
    said = subprocess.run([sys.executable, "-c", FUNCTION], capture_output=True, text=True, timeout=60)
    assert said.stdout.split() == ["interrupted", "True", "-9"], said.stderr
