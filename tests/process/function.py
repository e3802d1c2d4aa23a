"""A function with no AWS behind it: a real AgentProcess, in a process of its own, that takes Direct calls."""

import json
import os
import subprocess
import sys
import textwrap
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

ROOT = Path(__file__).parents[2]
SECONDS = 120
HEAD = """
import os
from pathlib import Path
from finch_agent import Agent

with open(os.environ["IMPORTS"], "a") as imports:
    print(os.getpid(), file=imports)
agent, anything = Agent(), {"type": "object"}

@agent.direct(input_schema=anything, output_schema=anything, example={"a": 1})
def direct(data):
    return {"result": globals()[data.pop("name")](**data)}
"""


@contextmanager
def function(folder, source, **variables):
    """`source` is the rest of app.py."""
    for name in ("agent", "tmp"):
        (folder / name).mkdir(exist_ok=True)
    (folder / "agent/app.py").write_text(HEAD + textwrap.dedent(source))
    path = [str(folder / "agent"), str(ROOT), *filter(None, [variables.pop("PYTHONPATH", "")])]
    variables |= {"PYTHONPATH": os.pathsep.join(path), "TMPDIR": str(folder / "tmp")}
    variables |= {"IMPORTS": str(folder / "imports"), "PATH": os.defpath, "no_proxy": "127.0.0.1"}
    variables |= {"AWS_EC2_METADATA_DISABLED": "true"}
    command, pipe = [sys.executable, "-u", "-m", __name__], subprocess.PIPE
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, stdin=pipe, stdout=log, stderr=pipe, env=variables, text=True) as process,
    ):
        try:
            yield Function(process, folder)
        finally:
            process.kill()


class Function:
    def __init__(self, process, folder):
        self.process, self.folder = process, folder

    def call(self, name, **arguments):
        """What app.py's function of that name returns, or the text of any other outcome."""
        return self._ask({"name": name, **arguments})

    def health(self):
        return self._ask(None)

    @property
    def imports(self):
        return len((self.folder / "imports").read_text().split())

    @property
    def lines(self):
        return (self.folder / "log").read_text().splitlines()

    @property
    def warnings(self):
        """The runtime's own."""
        lines = (json.loads(line) for line in self.lines if line.startswith('{"level":"WARNING"'))
        return [line.get("cause", line["message"]) for line in lines if "logger" not in line]

    def _ask(self, data):
        print(json.dumps(data), file=self.process.stdin, flush=True)
        line = self.process.stderr.readline()
        assert line.startswith("["), line + self.process.stderr.read()
        return json.loads(line)[0]


def main():
    from finch_agent.sandbox.messages import CheckHealth, Load, RunDirect
    from finch_agent.sandbox.parent.process import AgentProcess
    from finch_agent.service.nursery import process_nursery

    agent = AgentProcess(partial(Load, "", "", None), None, process_nursery())
    for line in sys.stdin:
        until = time.time() + SECONDS
        job = RunDirect(False, line.encode(), until) if json.loads(line) else CheckHealth(direct=False)
        outcome = agent.ready(until) or agent.run(job, until)
        result = json.loads(outcome.body)["result"] if hasattr(outcome, "body") else outcome
        print(json.dumps([result], default=repr), file=sys.stderr)


if __name__ == "__main__":
    main()
