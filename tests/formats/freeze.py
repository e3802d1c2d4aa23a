"""Stops calls in every state, and writes down all that the release has stored by then.

A release's own code must do this, once, and the files never change afterwards:

    git archive COMMIT | tar -x -C OLD && cp -r tests/formats OLD/tests && cd OLD
    PYTHONPATH=layers/runtime:devkit python -m tests.formats.freeze NEW/tests/formats/COMMIT

Bytes are written as Latin-1 text, which keeps them exact and mostly readable.
"""

import copy
import json
import shutil
import sys
from pathlib import Path

import tests.conftest  # noqa: F401 (dummy credentials)
from finch_devkit.operate import keyring
from finch_devkit.operate.vault import Vault
from tests.formats.agent import PADDING, Writer
from tests.formats.ending import see_through
from tests.world import Fault, World
from tests.world.finch import text
from tests.world.machine import StateError
from tests.world.world import CALLBACK_SECRET, KEY_ID, SECRET

SECRETS = ("keyring", "secrets")


class Scene:
    def __init__(self, world):
        self.world, self.task_id, self.requests = world, None, []

    def order(self, words="Hello", kind="task", seconds=1800):
        self.requests = [self.world.finch.order(kind, seconds, text(words))]
        self.task_id = self.world.dispatch(self.requests[0]).json["merchant_task_id"]
        return self

    def wait(self, seconds):
        self.world.run(seconds)
        return self

    def die_after(self, *words):
        struck = self.world.fail(
            lambda call: call.operation == "TransactWriteItems" and all(map(call.mentions, words)),
            Fault.DEATH,
        )
        if self.task_id:
            self.world.run(until=lambda: struck)
        return self

    def crash(self):
        self.world.fail(lambda call: call.function == "worker" and call.operation == "Query", Fault.DEATH, 3)
        return self.wait(60)

    def answer(self, padding=""):
        content = [*text("answered then" + padding), self.world.finch.file(b"a buyer's file")]
        assert self.world.answer(self.task_id, content, key="first answer").status == 202
        return self

    def cancel(self):
        assert self.world.cancel(self.task_id, key="first cancel").status == 200
        return self

    def refuse_callbacks(self):
        self.world.finch.callback_status = lambda event: 500
        return self

    def replace_execution(self):
        self.world.machine.stop_all()
        self.world.clock.sleep(400)
        self.world.poll(self.task_id)
        return self.wait(1)

    def say(self, words, send=True):
        first = self.requests[0] if self.requests else self.world.finch.order("conversation", 90)
        request = copy.deepcopy(first)
        request["conversation"]["turn_id"], request["input"]["content"] = words, text(words)
        self.requests.append(request)
        if send:
            self.world.dispatch(request)
        return self


SCENES = {
    "queued": lambda s: s.order(),
    "put-off": lambda s: s.order("busy").wait(20),
    "dead-worker": lambda s: s.order().die_after("step:plan"),
    "once-in-doubt": lambda s: s.order().die_after("step:book"),
    "sleeping": lambda s: s.order().wait(10),
    "waiting-for": lambda s: s.order("slow").wait(160),
    "asking": lambda s: s.order().wait(130),
    "answered": lambda s: s.order().wait(130).answer(),
    "asking-with-timeout": lambda s: s.order().wait(130).answer().wait(10),
    "file-pinned": lambda s: s.order().wait(130).answer().die_after("file:report.md"),
    "second-execution": lambda s: s.order().wait(10).replace_execution(),
    "async-steps": lambda s: s.order(kind="generation").wait(10),
    "large-asking": lambda s: s.order("large" + PADDING).wait(130),
    "large-completed": lambda s: s.order("large").wait(130).answer(PADDING).wait(200),
    "canceled-before-clean-up": lambda s: s.order().wait(130).cancel(),
    "canceled": lambda s: s.order().wait(130).cancel().wait(10),
    "completed": lambda s: s.order().wait(130).answer().wait(200),
    "failed": lambda s: s.order("fail").wait(10),
    "crashed": lambda s: s.order().crash(),
    "about-to-expire": lambda s: s.order(seconds=100).wait(99),
    "expired": lambda s: s.order(seconds=100).wait(110),
    "callbacks-unsent": lambda s: s.refuse_callbacks().order().wait(130).answer().wait(200),
    "turn-replied": lambda s: s.say("Hello"),
    "turn-large": lambda s: s.say("large"),
    "turn-put-off": lambda s: s.say("busy"),
    "turn-dead": lambda s: s.die_after("file:copy.txt").say("Hello"),
    "turn-rounds": lambda s: s.say("ask one").say("ask two").say("the end", send=False),
    "legacy-asking": lambda s: s.order().wait(130),
    "legacy-file-pinned": lambda s: s.order().wait(130).answer().die_after("file:report.md"),
    "legacy-turn-rounds": lambda s: s.say("ask one").say("ask two").say("the end", send=False),
}


def write_secrets(world):
    """As `finch-agent keys` and `finch-agent secrets` do, with a revision that has been retired."""

    def add_keys(document):
        keys = {"wire": world.settings.wire, "request_secret": SECRET, "callback_secret": CALLBACK_SECRET}
        for key_id in ("finch.agenton.retired", KEY_ID):
            keyring.add(document, keyring.KEYS, {"key_id": key_id, **keys}, world.clock.now())
        keyring.add(document, keyring.TOKENS, {"token": "frozen-token"}, world.clock.now())
        keyring.retire(document, 1, world.settings.wire, force=False)

    world.put_secret("keyring", {"format": 1})
    keys, values = (Vault(world.aws["secretsmanager"], name, name) for name in SECRETS)
    keys.change(add_keys)
    values.change(lambda document: document.update(values={"FROZEN_MODEL_KEY": "钥匙"}))


def place(branch):
    """Where a running branch stands, read from the interpreter's own frame."""
    frame = branch._states.gi_frame.f_locals
    states, name = frame["definition"]["States"], frame.get("name", frame["definition"]["StartAt"])
    if branch.token:  # inside a state, and `name` is already the next
        name = next(each for each in states if states[each] is frame["state"])
    facts = {each: getattr(branch, each) for each in ("execution", "ready_at", "token", "output")}
    if isinstance(branch.output, StateError):  # its token has been answered with Again or Wait
        facts |= {"output": None, "error": branch.output.args}
    return {"state": name, "data": frame["data"], **facts}


def stored(world):
    s3, secrets, finch = world.aws["s3"], world.aws["secretsmanager"], world.finch
    keys = [each["Key"] for each in s3.list_objects_v2(Bucket="bucket").get("Contents", [])]
    items = world.aws["dynamodb"].scan(TableName="table")["Items"]
    return {
        "now": world.clock.now(),
        "items": sorted(items, key=lambda item: (item["pk"]["S"], item["sk"]["S"])),
        "objects": {key: s3.get_object(Bucket="bucket", Key=key)["Body"].read() for key in keys},
        "secrets": {name: secrets.get_secret_value(SecretId=name)["SecretString"] for name in SECRETS},
        "executions": list(world.machine.executions),
        "branches": [place(branch) for branch in world.machine.live],
        "finch_files": finch.files,
        "finch_uploads": {asset: bodies[-1] for asset, bodies in finch.puts.items()},
        "finch_callbacks": [event["body"] for event in finch.taken],
    }


def freeze(name):
    wire = "agenton_v0" if name.startswith("legacy") else "finch_v2"
    writer, events = Writer("then"), []
    with World(writer.agent, wire) as world:
        write_secrets(world)
        invoke = world.invoke
        world.invoke = lambda function, event: (events.append(event), invoke(function, event))[1]
        scene = SCENES[name](Scene(world))
        call = {"task_id": scene.task_id, "requests": scene.requests}
        frozen = copy.deepcopy({"wire": wire, **call, **stored(world)})
        if name == "queued":
            frozen["signed_event"] = events[0]
        world.mend()
        world.finch.callback_status = lambda event: 204
        writer.release, writer.worked = "now", []
        return frozen | {"ending": see_through(world, writer, call)}


def as_json(frozen):
    """One line for each item."""

    def line(value):
        written = json.dumps(value, default=lambda data: data.decode("latin-1"))
        return written.replace(str(Path.cwd()), "/var/task")  # in a traceback

    def lines(value):
        return (
            "[\n  " + ",\n  ".join(map(line, value)) + "]" if value and type(value) is list else line(value)
        )

    return "{" + ",\n".join(f'"{name}": {lines(value)}' for name, value in frozen.items()) + "}\n"


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    (folder / "calls").mkdir(parents=True)
    shutil.copy("statemachine/task.asl.json", folder)
    for name in SCENES:
        (folder / "calls" / f"{name}.json").write_text(as_json(freeze(name)))
