"""`finch-agent dev`, started as a user starts it."""

import os
import subprocess
import sys
from pathlib import Path

import httpx

from finch_devkit.ready import Ready
from tests.stack.stand_in import eventually

COMMAND = [str(Path(sys.executable).with_name("finch-agent")), "dev"]


class Dev:
    """Its files are saved as Windows saves them, with a BOM and CRLF."""

    def __init__(self, folder, app, env="", wire="finch_v2", port=0, ready_file=None, flags=()):
        self.agent, self.tmp = folder / "我的 agent", folder / "tmp"
        self.ready_file = ready_file or folder / "ready.json"
        self.agent.mkdir(parents=True, exist_ok=True)
        self.tmp.mkdir(exist_ok=True)
        (self.agent / "app.py").write_text(app, "utf-8-sig", newline="\r\n")
        (self.agent / ".env").write_text(env, "utf-8-sig", newline="\r\n")
        self._output = folder / "output"
        options = ["--agent", self.agent, "--port", str(port), "--ready-file", self.ready_file]
        with self._output.open("w") as output:
            self.process = subprocess.Popen(
                [*COMMAND, *options, "--wire", wire, *flags],
                cwd=folder,
                stdout=output,
                stderr=output,
                env=os.environ | {"TMPDIR": str(self.tmp)},
            )

    def close(self):
        self.process.terminate()
        self.process.wait(60)

    def ready(self):
        eventually(lambda: self.ready_file.exists() or self.process.poll() is not None, 120)
        assert self.ready_file.exists(), self.output()
        return Ready.read(self.ready_file)

    def output(self):
        return self._output.read_text("utf-8", "replace")

    def call(self, **data):
        ready = self.ready()
        url = f"{ready.direct_url}/invoke"
        return httpx.post(url, json=data, headers=ready.direct_headers, timeout=60, trust_env=False)

    def save(self, name, text, until="Reloaded"):
        """Saves as editors do, by renaming. Returns what was printed in response."""
        self.ready()
        before = len(self.output())
        (draft := self.agent / "draft~").write_text(text, "utf-8")
        draft.replace(self.agent / name)
        eventually(lambda: until in self.output()[before:])
        return self.output()[before:]
