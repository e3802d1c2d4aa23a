"""Each example's real SDK against the loopback server. test_examples.py runs these with its packages."""

import os
import re
from contextlib import nullcontext
from pathlib import Path

import pytest

from finch_devkit.testing import Finch
from finch_devkit.testing.loading import imported
from tests.slow.examples.models import PNG, serving


@pytest.fixture
def models(monkeypatch):
    with serving() as models:
        for name, value in (models.variables | {"MODEL_ID": "test-model"}).items():
            monkeypatch.setenv(name, value)
        yield models


@pytest.fixture
def finch(models):
    with imported(Path(os.environ["EXAMPLE"], "app.py")) as app:
        yield Finch(lambda: app)


def refuse(models, route, status, times=99):
    left = [status] * times
    models.refusal = lambda each, body: left.pop() if left and each == route else None


def test_a_missing_key_is_explained(monkeypatch):
    """An example that needs no key imports without one."""
    app = Path(os.environ["EXAMPLE"], "app.py")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    for key in ("OPENAI_API_KEY", "REPLICATE_API_TOKEN"):
        monkeypatch.delenv(key, raising=False)
    key = re.search(r"^Set (\w+)", app.read_text("utf-8"), re.MULTILINE)
    refusal = key and pytest.raises(RuntimeError, match=rf"Put {key[1]}=\.\.\. in agent/\.env")
    with refusal or nullcontext(), imported(app) as module:
        assert module.agent


class TestBedrockChat:
    def test_the_history_reaches_converse(self, finch, models):
        assert finch.conversation("雀鸟").answer("Seeds?").text == "About: Seeds?"
        sent = models.served("converse")[-1]
        assert [each["content"][0]["text"] for each in sent["messages"]] == ["雀鸟", "About: 雀鸟", "Seeds?"]
        assert (sent["model"], sent["inferenceConfig"]) == ("test-model", {"maxTokens": 1024})

    def test_throttling_is_waited_out(self, finch, models):
        refuse(models, "converse", 429, times=3)
        assert finch.conversation("Hello").text == "About: Hello"


class TestOpenaiChat:
    def test_the_history_reaches_the_model(self, finch, models):
        assert finch.conversation("雀鸟").answer("Seeds?").text == "About: Seeds?"
        roles = [each["role"] for each in models.served("complete")[-1]["messages"]]
        assert roles == ["system", "user", "assistant", "user"]

    def test_a_rate_limit_is_waited_out_and_a_bad_key_fails_health(self, finch, models):
        refuse(models, "complete", 429, times=3)
        assert (finch.conversation("Hello").text, finch.health()) == ("About: Hello", {})
        refuse(models, "models", 401)
        assert list(finch.health()) == ["model"]


class TestRenderJob:
    def test_a_refused_order_is_placed_again_and_a_failed_look_is_repeated(self, finch, models):
        faults = {"order": 429, "look": 500, "file": 502}
        models.refusal = lambda route, _: faults.pop(route, None)
        assert finch.generation("A finch", quantity=2).files == {"image-1.png": PNG, "image-2.png": PNG}
        assert (len(models.jobs), faults) == (2, {})

    def test_a_cancel_reaches_every_running_job(self, finch, models):
        finch.generation("A finch", quantity=2, until="render-0").cancel()
        assert list(models.jobs.values()) == [["canceled"], ["canceled"]]

    def test_a_failed_render_stops_the_others(self, finch, models):
        models.fate = ["starting", "failed"]
        assert finch.generation("A finch", quantity=2).error.code == "render_failed"
        assert models.jobs["job-1"] == ["canceled"]


class TestPydanticDirect:
    def test_the_schemas_and_the_example_are_sound(self, finch):
        assert finch.health() == {}
        assert finch.direct(finch.agent._direct.example).data["months"] == 37
