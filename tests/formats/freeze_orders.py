"""Stops orders that call models and tools, and writes down what the release has stored and shows of them.

It also writes an export and the records of three releases. As with freeze.py, a release's own code must do
this, once. In a checkout of that release, with its agent in tests/formats/COMMIT/agent:

    .venv/bin/python -m tests.formats.freeze_orders tests/formats/COMMIT
"""

import copy
import json
import shutil
import sys
from pathlib import Path

import tests.conftest  # noqa: F401 (dummy credentials)
from finch_devkit.operate import read_stack
from finch_devkit.operate.releases.catalog import Catalog
from finch_devkit.operate.releases.rollback import roll_back
from tests.formats.account import STACK, UPLOADS, deployed, on_stack, read, stack_of
from tests.formats.freeze import Scene, as_json, stored, write_secrets
from tests.formats.orders import CODE, agent_of, ending, shown
from tests.world import Fault, World
from tests.world.finch import text


class OrderScene(Scene):
    def reply(self, words="the Ritz"):
        assert self.world.answer(self.task_id, words).status == 202
        return self

    def tell(self, words, send=True):
        """A new turn of the same conversation."""
        request = self.world.finch.order("conversation", 90, text(words))
        self.requests.append(request)
        if send:
            self.world.dispatch(request)
        return self

    def die_holding_the_memory(self):
        self.world.fail(lambda call: call.operation == "UpdateItem" and call.writes("owner"), Fault.DEATH)
        return self


SCENES = {
    "queued": lambda s: s.order("call book"),
    "put-off": lambda s: s.order("call busy").wait(20),
    "dead-worker": lambda s: s.order("call nested book").die_after("tool:tools.weather"),
    "sleeping": lambda s: s.order("steps file nap call").wait(10),
    "step-raised": lambda s: s.order("flaky ask").wait(10),
    "waiting-for": lambda s: s.order("call render").wait(70),
    "asking-with-timeout": lambda s: s.order("call notes").wait(10),
    "answered": lambda s: s.order("call papers").wait(10).answer(),
    "asked-twice": lambda s: s.order("ask call papers").wait(10).reply().wait(10),
    "file-pinned": lambda s: s.order("call file").die_after("file:plan.md"),
    "second-execution": lambda s: s.order("call ask papers").wait(10).reply().replace_execution(),
    "model-calls": lambda s: s.order("models ask call").wait(10),
    "model-large": lambda s: s.order("large ask").wait(10),
    "model-refused": lambda s: s.order("refusals ask").wait(30),
    "model-rate-limited": lambda s: s.order("call limited").wait(10),
    "model-diverged": lambda s: s.order("drift").wait(130),
    "budget": lambda s: s.order("spend ask splurge").wait(10),
    "tools-typed": lambda s: s.order("typed ask").wait(10),
    "tools-objects": lambda s: s.order("objects ask").wait(10),
    "tools-nested": lambda s: s.order("nested ask").wait(10),
    "tools-async": lambda s: s.order(kind="generation").wait(10),
    "tool-retrying": lambda s: s.order("visa").wait(10),
    "tool-out-of-tries": lambda s: s.order("insure ask").wait(30),
    "once-done": lambda s: s.order("book ask rebook").wait(10),
    "once-in-doubt": lambda s: s.order("call book").die_after("tool:tools.book"),
    "completed": lambda s: s.order("models typed nested book ask file").wait(10).reply().wait(10),
    "callbacks-unsent": lambda s: s.refuse_callbacks().order("call").wait(10),
    "failed": lambda s: s.order("call refuse").wait(10),
    "failed-in-a-tool": lambda s: s.order("call crash").wait(10),
    "canceled-before-clean-up": lambda s: s.order("call book ask").wait(10).cancel(),
    "canceled": lambda s: s.order("call ask").wait(10).cancel().wait(10),
    "expired": lambda s: s.order("call ask", seconds=100).wait(110),
    "memory": lambda s: s.tell("one").tell("ask").tell("three", send=False),
    "memory-large": lambda s: s.tell("long").tell("two", send=False),
    "memory-leased": lambda s: s.tell("one").die_holding_the_memory().tell("two"),
}


def keep_ticking(clock):
    """So that no two pieces of work begin at once, and `tasks show` has one right order for them."""
    now = clock.now
    clock.now = lambda: (clock.sleep(2**-9), now())[1]


def freeze_order(folder, name):
    with agent_of(folder) as (agent, effects), World(agent) as world, deployed(world, stack_of(CODE)):
        effects.release, world.settings = "then", world.settings._replace(code=CODE)
        write_secrets(world)
        keep_ticking(world.clock)
        scene = SCENES[name](OrderScene(world))
        order = {"task_id": scene.task_id, "requests": scene.requests}
        frozen = copy.deepcopy({"wire": "finch_v2", **order, **stored(world), "shown": shown(order)})
        if name == "completed":
            freeze_export(folder, scene.task_id)
        world.mend()
        world.finch.callback_status = lambda event: 204
        effects.release, effects.worked = "now", []
        frozen["ending"] = ending(world, effects, order)
    for key, data in frozen["objects"].items():
        (path := folder / "objects" / key).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    (folder / "orders" / f"{name}.json").write_text(as_json(frozen | {"objects": list(frozen["objects"])}))


def freeze_export(folder, task_id):
    on_stack("tasks", "export", task_id, "--to", folder / "export")
    (folder / "export" / ".gitignore").unlink()


def freeze_releases(folder):
    """A good release, one that fails its health check, and a rollback, recorded as `make deploy` does."""

    def record(**news):
        catalog = Catalog(read_stack(STACK))
        for key in catalog.current.uploads:
            s3.put_object(Bucket=UPLOADS, Key=key, Body=b"")
        catalog.record(**news)
        return catalog

    with World() as world, deployed(world, stack_of(CODE)) as stack_id:
        s3 = world.aws["s3"]
        record(source="0a52b3a", healthy=True)
        read_stack(STACK).client("cloudformation").update_stack(**stack_of("code-7-13", days="2"))
        catalog = record(source="91c2d41 with changes", healthy=False)
        roll_back(catalog, catalog.releases[0])
        keys = [each["Key"] for each in s3.list_objects_v2(Bucket=UPLOADS)["Contents"]]
        objects = {key: s3.get_object(Bucket=UPLOADS, Key=key)["Body"].read().decode() for key in keys}
        frozen = {"stack": stack_of(CODE), "stack_id": stack_id, "objects": objects}
        frozen["listed"] = read("releases")["releases"]
    (folder / "releases.json").write_text(json.dumps(frozen, indent=1) + "\n")


if __name__ == "__main__":
    folder = Path(sys.argv[1]).resolve()
    (folder / "orders").mkdir()
    shutil.copy("statemachine/task.asl.json", folder)
    freeze_releases(folder)
    for name in SCENES:
        freeze_order(folder, name)
