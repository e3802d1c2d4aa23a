"""docs/tutorial.md, followed as written from an empty folder. Only `make dev` is changed, for a free port."""

import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest

from tests.deploy.projects import commit, git, make_project, run
from tests.docs.tutorial import blocks
from tests.models.server import KEY, serving
from tests.stack.stand_in import eventually
from tests.tools import ROOT

STARTER = ROOT / "agent"


class Reader:
    def __init__(self, home, template):
        self.home, self.template, self.project = home, template, home / "translator"
        self.printed = {}  # by step, what its last commands printed

    def follow(self, *steps):
        with ExitStack() as running:
            for block in blocks(*steps):
                if block.content == "make dev\n":
                    self._serve(running)
                elif block.language == "sh":
                    self.printed[block.step] = self._type(block.content)
                elif block.language == "text":
                    lines = iter(" ".join(line.split()) for line in self.printed[block.step].splitlines())
                    for shown in (" ".join(line.split()) for line in block.content.splitlines()):
                        assert any(shown in line for line in lines), (shown, self.printed[block.step])
                else:
                    block.write(self.project)

    def _type(self, commands):
        commands = commands.replace("TEMPLATE_URL", self.template.as_uri())
        if not self.project.exists():
            return run("bash", "-ec", commands, cwd=self.home, PYTHON=sys.executable, COLUMNS="200")
        return run("bash", "-ec", f". .venv/bin/activate\n{commands}", cwd=self.project, COLUMNS="200")

    def _serve(self, running):
        command = [self.project / ".venv/bin/finch-agent", "dev", "--port", "0"]
        dev = running.enter_context(subprocess.Popen(command, cwd=self.project))
        running.callback(dev.terminate)
        eventually((self.project / ".finch/ready.json").exists, 300)


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    """Has done steps 1 to 5."""
    home = tmp_path_factory.mktemp("tutorial")
    # In a fork, agent/ is somebody's own, and may need their keys.
    untouched = "No model is connected yet" in (STARTER / "app.py").read_text("utf-8")
    template = make_project(home / "template", STARTER if untouched else ROOT / "examples/four-modes")
    git(template, "init")
    commit(template, "Release")
    (reader := Reader(home, template)).follow(1)
    shutil.rmtree(home / "installer")  # as the page allows
    reader.follow(2, 3, 4, 5)
    return reader


def test_it_starts_a_thin_project_that_is_pinned_to_the_repository(reader):
    pin = f"git+{reader.template.as_uri()}@{git(reader.template, 'rev-parse', 'HEAD')}"
    assert pin in (reader.project / "requirements/finch-agent.txt").read_text()
    assert not (reader.project / "devkit").exists()


def test_the_handler_starts_twice_and_pays_for_each_call_once(reader):
    bought = reader.printed[4]
    assert (bought.count("Starting from the top"), bought.count("Paying the model")) == (2, 2)
    assert bought.endswith("ADA KEEPS FINCHES.\n")


def ends_at_a_passing_check_and_a_listing(reader):
    reader.follow(7, 8)
    assert "pass task.result" in reader.printed[7] and "\nwarn " not in reader.printed[7]
    assert "Invocation URL" in reader.printed[8]


@pytest.mark.long
def test_a_reader_with_no_key_can_skip_the_model(reader):
    ends_at_a_passing_check_and_a_listing(reader)


def test_it_ends_at_a_passing_check_and_a_listing_and_its_tests_call_no_model(reader):
    reader.follow(6)
    with serving() as server:
        server.model.answers(lambda request: "Une traduction.")
        path = reader.project / "agent/.env"
        path.write_text(path.read_text().replace("your-key", KEY) + f"OPENAI_BASE_URL={server.url}/v1\n")
        reader.follow(5)
        assert server.model.requests == []
        ends_at_a_passing_check_and_a_listing(reader)
    assert {request["model"] for request in server.model.requests} == {"your-model"}
    assert any("Translate into French" in each["messages"][0]["content"] for each in server.model.requests)
