"""The rules of a rollback, and of the health check that leads to one. tests/deploy has real ones."""

import base64
import io
import json
from types import SimpleNamespace

import pytest

from finch_devkit.cli import rollback as command
from finch_devkit.operate import DeployedStack, read_stack
from finch_devkit.operate.releases import health
from finch_devkit.operate.releases.catalog import Catalog, Release
from finch_devkit.operate.releases.rollback import await_update, choose, previous, roll_back, side_effects
from finch_devkit.problem import Problem


def history(text):
    """Each word is a deploy: `ok`, `bad` if its health check failed, or the number that it went back to."""
    releases = []
    for number, word in enumerate(text.split(), 1):
        restores = int(word) if word.isdigit() else None
        template = str(restores or number)
        releases.append(Release(number, "", "", template, {}, [], restores=restores, healthy=word != "bad"))
    return releases


@pytest.mark.parametrize(
    ("deploys", "wanted"),
    [
        ("ok", None),
        ("ok ok", 1),
        ("ok bad bad", 1),
        ("bad ok", None),
        ("ok ok ok 2", 1),  # a second rollback goes further back, and does not undo the first
        ("ok ok 1", None),
        ("ok ok 1 ok", 3),
        ("ok ok ok 2 ok 2", 1),
    ],
)
def test_the_default_is_the_newest_earlier_release_that_worked(deploys, wanted):
    release = previous(history(deploys))
    assert (release and release.number) == wanted


def test_what_goes_back_with_the_code_is_named():
    old = Release(1, "", "", "", {"SyncFrontDoor": "Gateway", "Packages": "a"}, ["shop/a.template"])
    new = Release(2, "", "", "", {"SyncFrontDoor": "FunctionUrl", "Packages": "b"}, ["shop/b.template"])
    door, resources = side_effects(new, old)
    assert door == "SyncFrontDoor goes back from FunctionUrl to Gateway."
    assert "deletes any resource" in resources
    assert list(side_effects(new, new)) == []


@pytest.mark.parametrize(
    ("resources", "flags", "goes_on"), [("b", [], False), ("b", ["--yes"], True), ("a", [], True)]
)
def test_with_no_terminal_resources_go_back_only_if_told(cli, monkeypatch, resources, flags, goes_on):
    old = Release(1, "", "", "1", {"MemoryMb": "512"}, ["shop/a.template"])
    new = Release(2, "", "", "2", {"MemoryMb": "1024"}, [f"shop/{resources}.template"])
    catalog, restored = SimpleNamespace(stack="shop", releases=[old, new], current=new), []
    monkeypatch.setattr(command, "Catalog", lambda _: catalog)
    monkeypatch.setattr(command, "roll_back", lambda _, release: restored.append(release) or catalog)
    monkeypatch.setattr(command, "check_health", lambda _: "")
    result = cli("rollback", *flags)
    assert (restored, result.exit_code, "--yes" in result.stderr) == ([old] * goes_on, *[not goes_on] * 2)


def bounded(*earlier, nested=b""):
    """A catalog of releases with these parameters, and then the same code as the last under a boundary."""
    everything = [*earlier, earlier[-1] | {"RoleBoundary": "arn"}]
    releases = [Release(n, "", "", "", each, ["shop/a.template"]) for n, each in enumerate(everything, 1)]
    s3 = SimpleNamespace(get_object=lambda **_: {"Body": io.BytesIO(nested)})
    stack = SimpleNamespace(client=lambda _: s3)
    return SimpleNamespace(stack=stack, bucket="", releases=releases, current=releases[-1])


def test_the_boundary_does_not_go_back_and_adding_it_is_no_release_to_undo():
    catalog = bounded({"MemoryMb": "512", "RoleBoundary": ""}, {"MemoryMb": "1024", "RoleBoundary": ""})
    assert choose(catalog, None).parameters == {"MemoryMb": "512", "RoleBoundary": "arn"}


@pytest.mark.parametrize(
    ("parameters", "nested"), [({}, b""), ({"RoleBoundary": ""}, b"Type: AWS::IAM::Role\n")]
)
def test_a_release_whose_roles_would_lose_the_boundary_is_refused(parameters, nested):
    with pytest.raises(Problem, match="cannot take the stack's permissions boundary"):
        choose(bounded(parameters, nested=nested), 1)


def test_a_release_whose_packages_are_gone_is_refused_before_anything_changes(cli):
    stack = read_stack()
    catalog = SimpleNamespace(stack=stack, record=lambda: None)
    with pytest.raises(Problem, match=r"needs s3://\S+/packages/abc, which has been deleted"):
        roll_back(catalog, Release(1, "", "", "", {"Packages": "abc"}, []))
    assert stack.describe()["StackStatus"] == "CREATE_COMPLETE"


@pytest.mark.parametrize(
    ("status", "advice"), [("UPDATE_IN_PROGRESS", "Try again"), ("UPDATE_ROLLBACK_FAILED", "It stays so")]
)
def test_one_is_told_to_wait_only_for_a_stack_that_is_still_changing(status, advice):
    stack = SimpleNamespace(outputs={"WorkerAlias": ""}, client=str, describe=lambda: {"StackStatus": status})
    with pytest.raises(Problem, match=f"is {status}. {advice}"):
        Catalog(stack)


def test_a_rollback_is_waited_for_through_lost_replies_but_not_for_ever():
    def answering(*statuses):
        left = iter(statuses)

        def describe():
            if (status := next(left, None)) is None:
                raise Problem("AWS did not answer.")
            return {"StackStatus": status}

        return await_update(SimpleNamespace(describe=describe, command=str), sleep=lambda _: None)

    blips = [*[None] * 9, "UPDATE_IN_PROGRESS"] * 2
    assert answering(*blips, "UPDATE_COMPLETE_CLEANUP_IN_PROGRESS", "UPDATE_COMPLETE") == "UPDATE_COMPLETE"
    with pytest.raises(Problem, match="The rollback goes on"):
        answering("UPDATE_IN_PROGRESS")


@pytest.fixture
def verdicts(cli, stack, monkeypatch):
    """Checks the local stack's health function, each call of which first has the next of these troubles."""

    def check(*troubles):
        waiting, recorded, deployed = list(troubles), [], read_stack()

        def invoke(Payload, **_):
            trouble = waiting.pop(0) if waiting else ""
            crash = {"errorType": "Runtime.OutOfMemory"}
            reply = crash if trouble == "crash" else stack.invoke("health", json.loads(Payload))
            log = base64.b64encode(trouble.encode())
            return {"Payload": io.BytesIO(json.dumps(reply).encode()), "LogResult": log}

        deployed._clients["lambda"] = SimpleNamespace(invoke=invoke)
        monkeypatch.setattr(DeployedStack, "resource", lambda *_: "health")
        releases = history("ok ok")
        catalog = SimpleNamespace(stack=deployed, releases=releases, current=releases[-1])
        catalog.record = lambda healthy: recorded.append(healthy)
        try:
            return health.check_health(catalog, sleep=lambda _: None), recorded
        except Problem as problem:
            return str(problem), recorded

    return check


STARTING = json.dumps({"event": "agent_starting", "message": "in any words"})


def test_a_fault_that_passes_does_not_fail_a_release(verdicts):
    assert verdicts("crash", "crash") == ("Release 2 passed a signed health check.", [True])


def test_a_slow_start_is_waited_for_and_what_follows_it_is_the_verdict(verdicts):
    message, recorded = verdicts(STARTING, STARTING, "crash", "crash", "crash")
    assert "Runtime.OutOfMemory" in message and message.endswith("finch-agent rollback 1")
    assert recorded == [False]


def test_a_start_that_never_ends_is_not_called_a_pass(verdicts):
    message, recorded = verdicts(*[STARTING] * health.MAX_CALLS)
    assert ("no verdict" in message, recorded) == (True, [])
