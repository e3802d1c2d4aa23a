"""Puts what freeze.py wrote down into a World that runs today's code."""

import json
from contextlib import contextmanager
from pathlib import Path

from tests.world import World
from tests.world.machine import Branch, StateError

CALLS = {
    f"{path.parts[-3]}/{path.stem}": path for path in sorted(Path(__file__).parent.glob("*/calls/*.json"))
}


def read_call(name):
    return read_frozen(CALLS[name])


def read_frozen(path):
    def with_bytes(value):
        return {"B": value["B"].encode("latin-1")} if value.keys() == {"B"} else value

    definition = json.loads((path.parents[1] / "task.asl.json").read_text())
    return json.loads(path.read_text(), object_hook=with_bytes) | {"definition": definition}


@contextmanager
def thawed(call, agent):
    """The executions that were running go on from where they stood, under the definition that they had."""
    with World(agent, call["wire"]) as world:
        world.clock._now = call["now"]
        for item in call["items"]:
            world.aws["dynamodb"].put_item(TableName="table", Item=item)
        for key, data in call["objects"].items():
            world.aws["s3"].put_object(Bucket="bucket", Key=key, Body=data.encode("latin-1"))
        for name, secret in call["secrets"].items():
            world.aws["secretsmanager"].put_secret_value(SecretId=name, SecretString=secret)
        _remind(world.finch, call)
        world.machine.executions |= {name: [] for name in call["executions"]}
        for place in call["branches"]:
            world.machine.executions[place["execution"]].append(_resume(world.machine, call, place))
        yield world


def _remind(finch, call):
    finch.files |= {asset: data.encode("latin-1") for asset, data in call["finch_files"].items()}
    finch.puts |= {asset: [data.encode("latin-1")] for asset, data in call["finch_uploads"].items()}
    for body in call["finch_callbacks"]:
        finch.receive("POST", "/callbacks", {}, body.encode("latin-1"))


def _resume(machine, call, place):
    branches = call["definition"]["States"]["Task"]["Branches"]
    (definition,) = [each for each in branches if place["state"] in each["States"]]
    branch = Branch(machine, place["execution"], definition, place["data"])
    branch._states = branch._run(definition | {"StartAt": place["state"]}, place["data"])
    if place["token"]:  # its function has been called already
        invoke, machine.invoke = machine.invoke, lambda *_: None
        branch.step()
        machine.invoke = invoke
    branch.ready_at, branch.token, branch.output = place["ready_at"], place["token"], place["output"]
    if "error" in place:
        branch.output = StateError(*place["error"])
    return branch
